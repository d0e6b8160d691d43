import re

import pytest

from studio.checks.registry import CHECKS
from studio.domain.agent_spec import AgentSpec
from studio.loading.documents import Document
from studio.ui import themes
from studio.ui.app import COMMAND_GROUPS
from studio.ui.keys import Keys
from studio.ui.preferences import config_folder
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
    project.fixture("input: Hello")
    for name in ("agents/weather.md", "agents/user-42.md", "schemas/weather.json"):
        project.write(name, "{}")
    project.write("pictures/sky.png", b"\x89PNG")
    project.write("reports/oslo.pdf", b"%PDF")
    project.write("data/cities.csv", blocks("tables.md", "csv")[0])
    project.write("myapp/weather.py", APP)
    project.write("fakes.py", blocks("simulation.md", "python")[0])
    project.write("suites/s/scorers/mine.py", blocks("python.md", "python")[0])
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


def test_every_check_and_key_is_in_the_docs():
    assert [name for name in CHECKS if f"| `{name}` |" not in PAGES["checks.md"]] == []
    keys = Keys(COMMAND_GROUPS)
    rows = [
        f"| {' '.join(f'`{key}`' for key in each.keys.split() or [keys.shown(name)])} | `{name}` | {each.help} |"
        for name, each in keys.commands.items()
    ]
    assert [row for row in rows if row not in PAGES["keys.md"]] == []


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1] in (REPOSITORY / ".ci/run").read_text()
