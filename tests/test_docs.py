import re

import pytest

from studio.domain.agent_spec import AgentSpec
from studio.features.manual.command import read_manual
from studio.loading.documents import Document
from studio.ui import themes
from studio.ui.app import COMMAND_GROUPS
from studio.ui.keys import Keys
from studio.ui.preferences import config_folder
from tests import manual
from tests.support.project import REPOSITORY

PAGES = {
    path.name: path.read_text("utf-8")
    for path in [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])


EXAMPLES = [
    pytest.param(text, id=f"{page}-{number}") for page in PAGES for number, text in enumerate(blocks(page, "yaml"))
]
APP = """
from pydantic import BaseModel

MODEL_CONFIG = {"model": "ollama:small"}

class Query(BaseModel):
    city: str

class Forecast(BaseModel):
    temp: int

def add_defaults(tool_name, response):
    return response
"""


@pytest.mark.parametrize("text", EXAMPLES)
def test_every_yaml_example_loads(project, text):
    data = Document("example.yaml", text).data()
    if named := re.match(r"# (\S+\.yaml)\n", text):
        project.write(config_folder() / named[1], text)
        keys = Keys(COMMAND_GROUPS)
        keys.load_users()
        assert keys.of != Keys(COMMAND_GROUPS).of if named[1] == "keys.yaml" else themes.load_palette("sea").colours
        return
    project.configure(judge="ollama:judge", tiers={"fast": "ollama:small"})
    project.suite(agent={"model": "scripted" if "script" in data else "ollama:small"})
    project.fixture("{input: Hello, script: [{text: Hi}]}")
    for name in ("agents/weather.md", "agents/user-42.md", "schemas/weather.json"):
        project.write(name, "{}")
    project.write("pictures/sky.png", b"\x89PNG")
    project.write("reports/oslo.pdf", b"%PDF")
    project.write("data/cities.csv", blocks("tables.md", "csv")[0])
    project.write("myapp/weather.py", APP)
    project.write("fakes.py", blocks("simulation.md", "python")[0])
    project.write("suites/s/scorers/mine.py", blocks("scorers.md", "python")[0])
    if re.search(r"target: \S+\.ts#", text):  # `check` would start it, which the tests of Node do.
        AgentSpec.model_validate(data["agent"])
        return
    if "blocked: true" in text or "$error: {type" in text:
        project.write("suites/s/suite.yaml", {"agent": {"target": "myapp.support:agent"}})
    is_fixture = data.keys() & {"input", "inputs", "turns"}
    project.write(
        "suites/s/suite.yaml" if "agent" in data else "suites/s/fixtures/a.yaml" if is_fixture else "studio.yaml", text
    )
    outcome = project.cli("check")
    assert outcome.exit_code == 0, outcome.stdout
    assert outcome.stdout.endswith(" checked, none with errors\n")


def test_the_tutorials_fixture_fails_as_it_says(project):
    project.cli("init")
    project.write("suites/weather/fixtures/oslo.yaml", blocks("tutorial.md", "yaml")[0])
    assert "fell to `default`" in project.cli("run").stdout


@pytest.mark.parametrize("page", ["fixtures.md", "tool-errors.md", "tables.md"])
def test_a_guides_first_fixture_passes_in_the_starter_project(project, page):
    project.cli("init")
    path = project.write("suites/weather/fixtures/mine.yaml", blocks(page, "yaml")[0])
    project.write("data/cities.csv", blocks("tables.md", "csv")[0])
    outcome = project.cli("run", str(path))
    assert outcome.exit_code == 0, outcome.output


def test_generated_tables_are_up_to_date():
    stale = [name for name, text in PAGES.items() if manual.up_to_date(text) != text]
    assert stale == [], "Run `python -m tests.manual`."
    used = [found[2] for text in PAGES.values() for found in manual.GENERATED.finditer(text)]
    assert sorted(used) == sorted(manual.TABLES)


def test_every_link_leads_to_a_file_and_a_section():
    sections = {each.address for each in read_manual()}
    broken = []
    for path in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(#[\w-]+)?\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and target.stem + anchor not in sections):
                broken.append(f"{path.name}: {file}{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"(docs/{name})" not in PAGES["README.md"]] == ["README.md"]


def test_every_page_and_topic_that_the_source_names_exists(project):
    naming = re.compile(r"\bdocs/([\w-]+\.md)|([\w-]+\.md#[\w-]+)|studio docs ([a-z][\w#-]+)")
    topics = set()
    for pattern in ("studio/**/*.py", "studio/**/*.?js", "suites/**/*.yaml", "tests/benchmark/*.py"):
        for path in REPOSITORY.glob(pattern):
            topics |= {"".join(found) for found in naming.findall(path.read_text("utf-8"))}
    assert {"scripts", "format.md"} <= topics
    assert [topic for topic in topics if project.cli("docs", topic).exit_code] == []


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1] in (REPOSITORY / ".ci/run").read_text()
