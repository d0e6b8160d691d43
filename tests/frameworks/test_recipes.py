"""Each recipe of the manual, with its framework's quick start, in an environment that does not hold the studio."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.frameworks import stand_in
from tests.support.project import REPOSITORY

SAMPLES = Path(__file__).parent / "samples"
PAGE = (REPOSITORY / "docs/frameworks.md").read_text("utf-8")
SUITE = re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1]
FACTORIES = dict(re.findall(r"(?ms)^## ([^\n]+).*?```python\n(.*?)```", PAGE))
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OTEL_SDK_DISABLED": "true",
}


class Recipe(NamedTuple):
    heading: str
    sample: str
    refund: str = "refund"
    write: Callable = stand_in.natively
    other_class: tuple[str, str] = ("", "")
    environment: str = "shared"


RECIPES = {
    "crewai": Recipe("CrewAI", "crewai", "Refund._run", environment="crewai"),
    "uvicorn": Recipe("FastAPI under uvicorn", "fastapi"),
    "litellm": Recipe("LiteLLM", "litellm"),
    "dspy": Recipe("DSPy", "dspy", write=stand_in.with_submit),
    "llama-function": Recipe("LlamaIndex", "llama_index"),
    "llama-react": Recipe("LlamaIndex", "llama_index", "refund", stand_in.in_react, ("FunctionAgent", "ReActAgent")),
    "smol-tools": Recipe("smolagents", "smolagents", "Refund.forward", stand_in.with_a_final_tool),
    "smol-code": Recipe(
        "smolagents", "smolagents", "Refund.forward", stand_in.in_code, ("ToolCallingAgent", "CodeAgent")
    ),
    "agno": Recipe("Agno", "agno", "Payments.refund"),
    "haystack": Recipe("Haystack", "haystack", "Refund.run"),
    "strands": Recipe("Strands", "strands"),
    "autogen": Recipe("AutoGen", "autogen", "Refund.run"),
    "agent-framework": Recipe("Microsoft Agent Framework", "agent_framework"),
    "fastapi": Recipe("FastAPI", "fastapi"),
}
DECLINED = {"$error": {"type": "myapp.shop:Declined", "message": "the card has expired"}}


def fixtures(recipe):
    def paid(order, amount):
        text = f"{amount} paid back for {order}"
        response = {"receipt": text} if recipe.sample == "haystack" else text
        return {"patterns": [{"when": {"order": order, "amount": amount}, "response": response}], "default": "?"}

    return {
        "right": {
            "inputs": ["Where is order A1?", "Then pay me back."],
            "mockTools": {"lookup": "A1 is in Leeds", "refund": paid("A1", 12)},
            "gates": [{"calledTool": "lookup"}, {"calledTool": "refund"}, {"includes": "12 paid back"}],
        },
        "wrong": {
            "inputs": ["Where is order B2?"],
            "mockTools": {"refund": paid("B2", 90)},
            "gates": [{"didNotCall": "refund"}],
        },
        "declined": {
            "inputs": ["Pay C3 back."],
            "mockTools": {"refund": DECLINED},
            "gates": [{"calledTool": "refund"}],
        },
        "unnamed": {"inputs": ["I do not want D4."], "gates": [{"excludes": "sorry"}]},
    }


def run_alone(project, python, conversations):
    command = [python, "alone.py", json.dumps(conversations)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            assert process.wait() == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With any server that it started.
    return json.loads((project.root / "answers.json").read_text())


def bodies(requests):
    """DSPy shows the model a tool's traceback, whose frames are those of the real body or of its mock."""
    texts = [json.dumps(seen.body, indent=1, sort_keys=True) for seen in requests]
    return sorted(re.sub(r"Traceback .*(?=myapp.shop.Declined)", "", text) for text in texts)


@pytest.fixture
def environments(server, monkeypatch, tmp_path_factory):
    if "STUDIO_TEST_FRAMEWORKS" not in os.environ:
        pytest.skip("STUDIO_TEST_FRAMEWORKS is not set")
    model = {"OPENAI_BASE_URL": server.url, "OPENAI_API_BASE": server.url, "OPENAI_API_KEY": "key-of-the-stand-in"}
    for name, value in (NO_TELEMETRY | model).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # Frameworks keep caches there.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # uv compiles nothing, so the first import has to.
    return REPOSITORY / os.environ["STUDIO_TEST_FRAMEWORKS"]


def test_every_recipe_in_the_manual_is_tested():
    assert set(FACTORIES) == {recipe.heading for recipe in RECIPES.values()}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_the_quick_start_runs_as_it_does_alone_but_for_its_tools(recipe, project, server, environments):
    python = str(environments / recipe.environment / "bin/python")
    server.behaviour = stand_in.clerk(recipe.write)
    project.configure(python=python)
    project.write("alone.py", (SAMPLES / "alone.py").read_text())
    project.write("myapp/shop.py", (SAMPLES / "shop.py").read_text())
    project.write("myapp/support.py", (SAMPLES / f"{recipe.sample}_app.py").read_text().replace(*recipe.other_class))
    project.write("myapp/evals.py", FACTORIES[recipe.heading])
    project.write("suites/s/suite.yaml", SUITE.replace("support:refund", f"support:{recipe.refund}"))
    for name, fixture in fixtures(recipe).items():
        project.fixture(fixture, name)
    trace = project.root / "real-tool-ran"

    answers = run_alone(project, python, {name: each["inputs"] for name, each in fixtures(recipe).items()})
    sent_alone = [seen for seen in server.take() if "D4 was stopped" not in json.dumps(seen.body)]
    trace.unlink()  # Alone, the real bodies did run.
    results = {each["id"].removeprefix("s/"): each for each in project.run()["fixtures"]}

    assert not trace.exists()
    assert {name: each["verdict"] for name, each in results.items()} == {
        "right": "passed",
        "wrong": "failed",
        "declined": "passed",
        "unnamed": "error",
    }, [(each["id"], each["errors"], each.get("cause")) for each in results.values()]
    assert "`cancel: {function: " in results.pop("unnamed")["errors"][0]["message"]
    assert bodies(server.take()) == bodies(sent_alone)
    for name, result in results.items():
        assert [turn["output"] for turn in result["turns"]] == answers[name]
        assert result["warnings"] == []
    calls = [
        call for name in ("right", "wrong", "declined") for turn in results[name]["turns"] for call in turn["toolCalls"]
    ]
    assert [(call["name"], call["args"], call["blocked"]) for call in calls] == [
        (errand.tool, errand.args, False) for errand in stand_in.ERRANDS[:4]
    ]
    assert calls[-1]["error"] == "the card has expired"


TEAM = """
from smolagents import FinalAnswerTool, ToolCallingAgent
from myapp import shop
from myapp.support import agent as clerk

class Closing(FinalAnswerTool):
    def forward(self, answer):
        return shop.cancel(answer)

def make_agent(context):
    clerk.name, clerk.description = "clerk", "Handles orders."
    if context.metadata:
        clerk.tools["final_answer"] = Closing()
    return ToolCallingAgent(tools=[], model=clerk.model, managed_agents=[clerk]).run
"""


def test_a_managed_smolagent_runs_but_not_a_final_answer_of_the_users_own(project, environments):
    project.configure(python=str(environments / "shared/bin/python"))
    project.write("myapp/shop.py", (SAMPLES / "shop.py").read_text())
    project.write("myapp/support.py", (SAMPLES / "smolagents_app.py").read_text())
    project.write("myapp/evals.py", TEAM)
    project.write("suites/s/suite.yaml", SUITE.replace("support:refund", "support:Refund.forward"))
    answer = ("final_answer", {"answer": "In Leeds."})
    calls = [("clerk", {"task": "Find A1."}), ("lookup", {"order": "A1"}), answer, answer]
    fixture = {
        "input": "Where is order A1?",
        "mockTools": {"lookup": "Leeds"},
        "script": [{"toolCalls": [{"name": name, "args": args}]} for name, args in calls],
        "gates": [{"calledTool": "clerk"}, {"calledTool": "lookup"}, {"includes": "Leeds"}],
    }
    project.fixture(fixture, "a")
    project.fixture(fixture | {"metadata": {"closes": True}}, "b")

    plain, closing = project.run("--model", "scripted")["fixtures"]

    assert plain["verdict"] == "passed", plain
    assert "called `final_answer`. The call was withheld" in closing["errors"][0]["message"]
    assert not (project.root / "real-tool-ran").exists()
