"""`studio attach`, and `studio init` in a project that has an agent."""

import json

import pytest
import yaml

from studio.features.attach.python_source import find_agents

LOOP = """
import json, os, sys, urllib.request

def real():
    open("REAL_RAN", "a").close()

def refund(order): real()
def refund_v2(order): real()
def profile() -> dict: real()
def mail(to): real()

TOOLS = {"refund": refund_v2, "profile": profile, "mail": mail}

def look_up(host):
    "Only the event is raised, so nothing leaves this process."
    sys.audit("socket.getaddrinfo", host, 443, 0, 0, 0)

def ask(messages):
    order = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    names = ("refund", "mail", "elsewhere")
    tools = [{"type": "function", "function": {"name": name, "parameters": order}} for name in names]
    data = json.dumps({"model": "small", "messages": messages, "tools": tools}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", data, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def answer(text):
    messages = [{"role": "user", "content": text + str(profile().keys())}]
    while calls := (message := ask(messages)).get("tool_calls"):
        result = TOOLS[calls[0]["function"]["name"]](**json.loads(calls[0]["function"]["arguments"]))
        messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": str(result)}]
    return message["content"]

def make(context):
    return lambda text: answer(text)
"""
SUITE = """\
# Ours.
agent:
  factory: shop:make
  tools:
    refund: {function: "shop:refund", maxRepeats: 5} # Careful.
  passthrough: [mail]
"""
SDK = """
from agents import Agent, function_tool

@function_tool
def refund(order: int) -> str:
    open("REAL_RAN", "a").close()

@function_tool
def track(order: int) -> str:
    open("REAL_RAN", "a").close()

billing = Agent(name="billing", tools=[refund])
support_agent = Agent(name="support", tools=[track], handoffs=[billing])
"""
WITH_DEPS = """
from dataclasses import dataclass
from pydantic_ai import Agent, RunContext

@dataclass
class Deps:
    customer: int

agent = Agent("openai:small", deps_type=Deps)

@agent.instructions
def who(ctx: RunContext[Deps]) -> str:
    return f"Customer {ctx.deps.customer}"

@agent.tool_plain
def balance() -> str:
    open("REAL_RAN", "a").close()
"""


def files_of(project):
    return {path: path.read_bytes() for path in project.root.rglob("*.*") if path.is_file() and path.suffix != ".pyc"}


def listed(project, *args):
    tools = json.loads(project.cli("attach", *args, "--json", "-").stdout)["tools"]
    return {tool["name"]: (tool["attached"], tool["how"], tool["function"]) for tool in tools}


def test_a_hand_written_loop_is_attached_once_confirmed(project):
    project.write("src/shop.py", LOOP)
    before = files_of(project)
    assert listed(project, "--yes") == {
        "refund": (False, "none", "shop:refund_v2"),
        "mail": (False, "none", "shop:mail"),
        "elsewhere": (False, "none", None),
        "profile": (False, "none", "shop:profile"),
    }
    assert "`studio attach shop:make --yes` writes" in project.cli("attach").output
    assert files_of(project) == before
    done = project.cli("attach", "shop:make", "--yes")
    assert done.exit_code == 0
    assert "studio run suites/shop --model openai:small" in done.output
    assert not (project.root / ".studio").exists()
    assert project.result()["verdict"] == "passed"
    assert not (project.root / "REAL_RAN").exists()
    project.edit("suites/shop/suite.yaml", '    refund: {function: "shop:refund_v2"}\n', "")
    assert project.result()["verdict"] == "error"


def test_a_stale_function_is_mended_and_the_rest_of_the_suite_stays(project):
    project.write("shop.py", LOOP)
    suite = project.write("suites/own/suite.yaml", SUITE)
    project.fixture({"input": "Hi"}, suite="own")
    output = project.cli("attach", "--yes").output
    assert "it does not run shop:refund; proposed: shop:refund_v2" in output
    assert "runs for real" in output
    mended = SUITE.replace("shop:refund", "shop:refund_v2")
    assert suite.read_text() == mended.replace("  pass", '    profile: {function: "shop:profile"}\n  pass')
    assert not (project.root / "suites/own/fixtures/first.yaml").exists()
    assert not (project.root / "REAL_RAN").exists()


def test_a_function_that_is_only_a_guess_is_not_tried(project):
    hidden = LOOP.replace('TOOLS = {"refund": refund_v2, "profile": profile, "mail": mail}', "")
    hidden = hidden.replace(" + str(profile().keys())", "") + 'TOOLS = {n: globals()[n + "_v2"] for n in ["refund"]}'
    project.write("shop.py", hidden)
    output = project.cli("attach", "--yes").output
    assert "a guess" in output
    assert "has not been run" in output
    assert not (project.root / "REAL_RAN").exists()


def test_an_agent_object_becomes_a_target(project):
    project.write("desk.py", SDK)
    output = project.cli("attach", "--yes").output
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "✓ refund replaced by its framework's adapter (not offered in this turn)" in lines
    assert "✓ transfer_to_billing a hand-off, which the framework carries out" in lines
    assert "It passes: the mock of track answered" in output
    written = yaml.safe_load((project.root / "suites/support/suite.yaml").read_text())
    assert written == {"agent": {"target": "desk:support_agent", "provider": "scripted"}}
    assert not (project.root / "REAL_RAN").exists()


def test_an_agent_that_reads_its_context_gets_metadata(project):
    project.write("bank.py", WITH_DEPS)
    assert "It passes: the mock of balance answered" in project.cli("attach", "--yes").output
    first = project.root / "suites/bank/fixtures/first.yaml"
    fixture = yaml.safe_load(first.read_text())
    assert fixture.pop("metadata") == {"customer": 0}
    first.write_text(yaml.safe_dump(fixture))
    assert "takes a Deps, and was given None, since the fixture has no `metadata`" in project.cli("run").output
    assert not (project.root / "REAL_RAN").exists()


def test_a_factory_gets_the_metadata_that_it_cannot_do_without(project):
    reading = "known = context.metadata\n    who = known['who']\n    return lambda text: answer(who + known['plan'])"
    project.write("shop.py", LOOP.replace("return lambda text: answer(text)", reading))
    assert "It passes" in project.cli("attach", "shop:make", "--yes").output
    fixture = yaml.safe_load((project.root / "suites/shop/fixtures/first.yaml").read_text())
    assert fixture["metadata"] == {"who": "example", "plan": "example"}
    assert not (project.root / "REAL_RAN").exists()


@pytest.mark.parametrize(
    ("reading", "error", "is_guessed"),
    [("{}['who']", "KeyError: 'who'", False), ("int(context.metadata['who'])", "ValueError", True)],
)
def test_a_factory_that_made_up_metadata_does_not_help_is_an_error(project, reading, error, is_guessed):
    project.write("shop.py", f"def make(context):\n    return {reading}\n")
    outcome = project.cli("attach", "shop:make", "--yes")
    assert outcome.exit_code == 2
    assert f"shop.py:2: make raised {error}" in outcome.output
    assert ("made-up `metadata`" in outcome.output) == is_guessed


def test_a_function_is_proposed_under_the_prefixed_name_that_the_model_sees(project):
    project.write("shop.py", LOOP.replace('names = ("refund",', 'names = ("Orders-refund",'))
    tools = listed(project)
    assert tools["Orders-refund"] == (False, "none", "shop:refund_v2")
    assert "refund" not in tools


def test_a_django_project_is_set_up_and_a_loose_schema_gets_its_arguments(project):
    project.write("manage.py", 'import os\nos.environ.setdefault("DJANGO_SETTINGS_MODULE", "mysite.settings")')
    project.write("django.py", "import os\ndef setup(): os.environ['READY'] = os.environ['DJANGO_SETTINGS_MODULE']")
    loose = LOOP.replace(', "required": ["order"]', "")
    project.write("shop.py", loose + "assert os.environ['READY'] == 'mysite.settings'")
    assert "It passes: the mock of refund answered" in project.cli("attach", "shop:answer", "--yes").output


def test_only_what_start_up_reaches_is_allowed_and_never_a_provider(project):
    reaching = LOOP.replace('    return message["content"]', '    look_up("late.example")') + 'look_up("mcp.example")'
    project.write("shop.py", reaching)
    refused = project.cli("attach")
    assert refused.exit_code == 2
    assert "--yes` lists mcp.example in `allow`" in refused.output
    done = project.cli("attach", "--yes")
    assert (done.exit_code, "late.example was refused" in done.output) == (1, True)
    assert "allow: [mcp.example]\n" in (project.root / "suites/shop/suite.yaml").read_text()
    project.write("shop.py", LOOP + 'look_up("api.openai.com")')
    assert "goes around the gateway" in project.cli("attach", "--yes").output
    assert "openai" not in (project.root / "suites/shop/suite.yaml").read_text()


def test_a_function_of_text_gets_a_factory(project):
    project.write("shop.py", LOOP)
    assert project.cli("attach", "shop:answer").exit_code == 2
    assert not (project.root / "evals_shop.py").exists()
    assert "It passes" in project.cli("attach", "shop.py:answer", "--yes").output
    assert "evals_shop:make_agent" in (project.root / "suites/shop/suite.yaml").read_text()


@pytest.mark.parametrize(
    ("args", "words"),
    [([], "several agents"), (["a:agnet"], "`agent`"), (["nothing"], "no suite's folder"), (["suites/s"], "No agent")],
)
def test_what_names_no_single_agent_is_an_error(project, args, words):
    for name in "ab":
        project.write(f"{name}.py", "from pydantic_ai import Agent\nagent = Agent()")
    result = project.cli("attach", *args)
    assert (result.exit_code, words in result.output) == (2, True)


def test_agents_are_found_without_importing(project):
    graph = "from langgraph.graph import StateGraph\ndef build():\n  g = StateGraph(dict)\n  return g.compile()\n"
    project.write("src/app/flow.py", graph + "graph = build()")
    project.write("app2.py", "from langgraph.graph import StateGraph\ng = StateGraph(dict)\napp = g.compile()")
    project.write("trip.py", "import smolagents\nplanner = smolagents.CodeAgent()")
    project.write("other.py", "class Agent: ...\nspy = Agent()")
    found = {agent.reference: agent.key for agent in find_agents(str(project.root))}
    assert found == {"app.flow:graph": "target", "app2:app": "target", "trip:planner": "factory"}


def test_init_without_a_terminal_names_the_command(project):
    project.write("new app/desk.py", SDK)
    output = project.cli("init", "new app").output
    assert output.endswith("cd 'new app' && studio attach desk:support_agent\n")
    assert (project.root / "new app/suites/weather/suite.yaml").exists()
