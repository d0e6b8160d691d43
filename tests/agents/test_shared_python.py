import pytest

from studio.agents.processes.host_process import CAN_FORK
from tests.support.project import SCRIPTED, verdicts

APP = """
from dataclasses import dataclass, field
from pydantic import BaseModel

MODELS = [{"model": "lab:first", "maxRetries": 0}, {"model": "lab:second"}]
MAPPING = {"model": MODELS, "defaultOptions": {"temperature": 0.5}}

@dataclass
class Config:
    model: str = "lab:first"
    default_options: dict = field(default_factory=lambda: {"temperature": 0.5})

OBJECT = Config()

class Query(BaseModel):
    city: str

class Weather(BaseModel):
    sky: str
    note: str | None

def add_defaults(tool_name, response):
    return {"note": tool_name, **response}
"""


def scored_by(project, function, name="a", **args):
    project.fixture(SCRIPTED + f"scorers:\n  - python: {{function: '{function}', args: {args}}}\n", name)


@pytest.mark.parametrize(
    ("name", "local", "temperature"), [("MAPPING", None, 0.5), ("OBJECT", None, 0.5), ("MODELS", {"temperature": 0}, 0)]
)
def test_model_config_comes_from_python(lab, server, name, local, temperature):
    lab.write("src/myapp/agent.py", APP)
    lab.suite(agent={"model": None, "modelConfig": f"myapp.agent:{name}", "defaultOptions": local})
    lab.fixture()
    assert lab.result()["verdict"] == "passed"
    assert (server.requests[0].body["model"], server.requests[0].body["temperature"]) == ("first", temperature)


def test_pydantic_schemas_and_a_patcher(lab, server):
    lab.write("app.py", APP)
    agent = {"tools": {"get_weather": {"inputSchema": "app:Query", "outputSchema": "app:Weather"}}}
    mock = {"patterns": [{"when": {"city": "Oslo"}, "responses": [{"sky": "snow"}]}], "default": {"sky": "sun"}}
    lab.fixture({"inputs": ["Oslo?", "Rome?"], "mockTools": {"get_weather": mock}})
    lab.suite(agent=agent)
    assert ('"note" is a required property' in lab.error()["message"], server.requests) == (True, [])
    lab.suite(agent=agent, responsePatcher="app:add_defaults")
    results = [turn["toolCalls"][0]["result"] for turn in lab.result()["turns"]]
    assert results == [{"note": "get_weather", "sky": sky} for sky in ("snow", "sun")]
    assert server.requests[0].body["tools"][0]["function"]["parameters"]["required"] == ["city"]


def test_scorers_plain_and_async(project):
    project.write(
        "suites/s/scorers/mine.py",
        """
        from studio.api import Score

        def says(run, word):
            print("a line on standard output")
            return word in run.output

        async def half(run):
            return Score(0.5, f"{run.input} {len(run.turns)} {run.tool_calls}")
        """,
    )
    project.write("checks.py", "def most(run):\n    return {'score': 0.9, 'reason': 'nearly'}\n")
    scored_by(project, "says", word="there")
    scored_by(project, "half", "b")
    scored_by(project, "checks:most", "c")
    scored_by(project, "hlaf", "d")
    *scored, misspelt = project.run()["fixtures"]
    assert [(each["checks"][1]["score"], each["checks"][1]["reason"]) for each in scored] == [
        (1, "says returned 1"),
        (0.5, "Hello 1 []"),
        (0.9, "nearly"),
    ]
    assert "Did you mean `half`" in misspelt["errors"][0]["message"]


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("def bad(run):\n    return 1 / 0", 3, "ZeroDivisionError"),
        ("def bad(run):\n    sys.exit(0)", 3, "exited"),
        ("def bad(run):\n    os._exit(3)", 2, "exited with status 3"),
        ("def bad(run):\n    while True: pass", 3, "did not finish"),
        ("async def bad(run):\n    await asyncio.sleep(600)", 3, "did not finish"),
        ("def bad(run):\n    return input()", 3, "EOFError"),
        ("def bad(run):\n    return 7", 2, "a number from 0 to 1"),
        ("def bad(run):\n    pass", 2, "returned None"),
        ("def bad(run):\n    return (", 3, "SyntaxError"),
        ("import not_installed", 2, "not installed for "),
    ],
)
def test_code_that_misbehaves_is_an_error_at_its_own_line(project, body, line, cause):
    project.configure(pythonTimeout=3 if cause == "did not finish" else 30)
    project.write("bad.py", f"import asyncio, os, sys\n{body}\n")
    project.write("good.py", "def good(run):\n    return True\n")
    scored_by(project, "bad:bad")
    scored_by(project, "good:good", "b")
    bad, good = project.run()["fixtures"]
    (error,) = bad["errors"]
    assert (error["file"], error["line"], cause in error["message"], good["verdict"]) == (
        "bad.py",
        line,
        True,
        "passed",
    ), error


def test_editing_an_imported_module_reruns_its_fixtures_on_the_new_code(project):
    project.write("suites/s/scorers/mine.py", "def strict(run):\n    from lib.limits import LIMIT\n    return LIMIT\n")
    project.write("lib/limits.py", "from pathlib import Path\nLIMIT = int(Path('limit.txt').read_text()) * 1\n")
    project.write("limit.txt", "1")
    scored_by(project, "strict")
    project.write(
        "dynamic.py",
        "import importlib\nother = importlib.import_module('lib.limits')\ndef f(run):\n    return other.LIMIT\n",
    )
    project.fixture(SCRIPTED, "unrelated")
    with project.watching() as watch:
        for old, new, verdict in (("* 1", "* 0", "scored"), ("* 0", "* (", "error"), ("* (", "* 1", "passed")):
            project.edit("lib/limits.py", old, new)
            assert watch.verdicts() == {"s/a": verdict}
        (project.root / "suites/s/fixtures/a.yaml").unlink()
        watch.next()
    scored_by(project, "dynamic:f")
    with project.watching() as watch:
        assert verdicts(watch.first)["s/a"] == "passed"
        project.write("limit.txt", "0")
        assert watch.verdicts() == {"s/a": "scored"}


@pytest.mark.parametrize("can_fork", [CAN_FORK, False])
def test_a_module_that_cannot_be_imported_twice_still_starts_afresh(project, monkeypatch, can_fork):
    monkeypatch.setattr("studio.agents.processes.host_process.CAN_FORK", can_fork)
    project.write(
        "once.py",
        """
        import random, sys, time
        time.sleep(0.02)
        assert not hasattr(sys, "registered")
        sys.registered = True
        open("imports.log", "a").write("x")
        random.seed(1)
        def first(run):
            return random.random() == random.Random(1).random()
        """,
    )
    for name in "abc":
        scored_by(project, "once:first", name)
    assert set(verdicts(project.run()).values()) == {"passed"}
    assert not can_fork or len((project.root / "imports.log").read_text()) < 3
