"""What a model refuses or cannot take just now: the line to change, other names for tools, and overloads."""

import json

import pytest

from studio.models import retries
from studio.wire.registry import WIRES
from tests.support.anthropic_server import AnthropicServer, reply, text, use
from tests.support.gemini_server import GeminiServer
from tests.support.model_server import Raw, call, say

HI = {"input": "Hi", "gates": [{"includes": "Hi"}]}
OVERLOADED = Raw(529, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
SUITE = """\
agent:
  instructions: agent.md
  modelConfig: models.yaml
  tools:
    get_time: {}
    get_weather:
      inputSchema: {type: object, properties: {temperature: {type: number}}}
  structuredOutput: {type: object}
"""
MODELS = """\
model:
  - model: lab:small
    modelSettings:
      reasoningEffort: low
defaultOptions:
  temperature: 0
  maxOutputTokens: 9
  reasoningEffort: high
  user: me
  topP: 1
"""


@pytest.mark.parametrize(
    ("api", "error", "place"),
    [
        ("chat", {"message": "Unsupported value", "param": "temperature"}, "models.yaml:6"),
        ("chat", {"message": "'max_tokens' is not supported. Use 'max_completion_tokens'."}, "models.yaml:7"),
        ("responses", {"message": "Unsupported value: 'low'", "param": "reasoning.effort"}, "models.yaml:4"),
        ("responses", {"message": "Bad schema at 'temperature'", "param": "tools[1].parameters"}, "suite.yaml:6"),
        ("responses", {"message": "Invalid schema", "param": "text.format.schema"}, "suite.yaml:8"),
        ("messages", {"message": "`temperature` is deprecated for this model."}, "models.yaml:6"),
        ("messages", {"message": "This model does not support the effort parameter."}, "models.yaml:4"),
        ("messages", {"message": "tools.0.custom.input_schema: not valid"}, "suite.yaml:5"),
        ("gemini", {"message": "Thinking level LOW is not supported for this model."}, "models.yaml:4"),
        ("gemini", {"message": "* GenerateContentRequest.generation_config.top_p: too large"}, "models.yaml:10"),
        ("chat", {"message": "The last message must be from the user."}, None),
        ("messages", {"message": "messages.0.content: `temperature` is no block"}, None),
    ],
)
def test_a_400_that_names_a_setting_is_put_at_its_line(project, server, api, error, place):
    project.use_server(server, api=api)
    project.write("suites/s/suite.yaml", SUITE)
    project.write("models.yaml", MODELS.replace("user: me", "seed: 1") if api == "gemini" else MODELS)
    project.fixture(HI)
    server.queue = [Raw(400, {"error": error})]
    problem = project.error()
    assert error["message"] in problem["message"]
    assert f"{problem['file']}:{problem['line']}".endswith(place or "a.yaml:None")
    assert (f"{place})" in problem["message"]) == bool(place)


def test_what_a_model_is_known_to_refuse_is_named_by_check(project):
    optional = {"type": "object", "properties": {"day": {"type": "string"}}}
    project.write(
        "tools.json", json.dumps([{"name": "a"}, {"name": "b", "strict": True, "parameters": optional}], indent=1)
    )
    refused = {
        "`gpt-4.1` does not reason": ("openai:gpt-4.1", {"reasoningEffort": "low"}),
        "`gemini-2.0-flash` does not reason": ("google:gemini-2.0-flash", {"reasoningEffort": "low"}),
        "`claude-haiku-4-5` has no levels": ("anthropic:claude-haiku-4-5", {"reasoningEffort": "low"}),
        "`claude-opus-5-6` has no `thinking` of": ("anthropic:claude-opus-5-6", {"reasoningEffort": "none"}),
        "`claude-opus-5-5` cannot be forced": ("anthropic:claude-opus-5-5", {"toolChoice": "required"}),
    }
    for name, (model, options) in enumerate(refused.values()):
        project.suite(name, {"model": model, "tools": {"a": {}}, "memory": None, "defaultOptions": options})
        project.fixture(HI, suite=name)
    project.suite(agent={"model": "openai:gpt-5.5", "tools": "tools.json"})
    project.fixture(HI)
    said = project.cli("check").output
    for name, words in enumerate(refused):
        assert f"suites/{name}/suite.yaml:7: {words}" in said
    assert "tools.json:5: OpenAI cannot hold `b` to a strict schema: `day` is optional" in said


def test_a_models_own_option_leaves_the_suites_others_in_place(project):
    with GeminiServer() as gemini:
        project.use_server(gemini, api="gemini")
        entry = {"model": "lab:gemini-3-flash-preview", "modelSettings": {"temperature": 1}}
        project.suite(agent={"model": [entry], "defaultOptions": {"temperature": 0, "maxOutputTokens": 9}})
        project.fixture(HI)
        project.run()
        assert gemini.take()[0].body["generationConfig"] == {"temperature": 1, "maxOutputTokens": 9}


def run_with_odd_names(project):
    names = ["calendar.list", "calendar_list", "files/read", "x" * 70]
    project.suite(agent={"tools": {name: {"description": name} for name in names}})
    gates = [{"calledTool": "calendar.list"}, {"didNotCall": "calendar_list"}, {"includes": "lunch"}]
    project.fixture({"input": "What is on?", "mockTools": {"calendar.list": "lunch"}, "gates": gates})
    assert [project.result(*args)["verdict"] for args in ([], ["--offline"])] == ["passed"] * 2


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_tool_whose_name_the_api_refuses_goes_by_another(project, server, api):
    def names(seen):
        return [tool.get("function", tool)["name"] for tool in seen.body["tools"]]

    project.use_server(server, api=api)
    server.behaviour = lambda seen: say(seen.last_text) if seen.follows_a_result else call(names(seen)[0])
    run_with_odd_names(project)
    _, last = server.take()
    assert names(last)[1:3] == ["calendar_list", "files_read"]
    assert (len(set(names(last))), max(map(len, names(last)))) == (4, 64)
    assert names(last)[0] in json.dumps(last.history)


def test_so_it_does_on_messages(project):
    with AnthropicServer() as claude:
        project.use_server(claude, api="messages")
        claude.model = lambda body: reply(text("lunch") if body["messages"][1:] else use(body["tools"][0]["name"], "a"))
        run_with_odd_names(project)
        last = claude.take()[-1].body
        assert last["messages"][1]["content"][0]["name"] == last["tools"][0]["name"] != "calendar.list"


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_WAIT_SECONDS", 0.0002)


@pytest.mark.parametrize("busy", [OVERLOADED, Raw(503, {"error": {"status": "UNAVAILABLE"}}), Raw(429, "Not yet")])
def test_an_overload_from_the_first_request_on_is_waited_out(lab, server, hurried, busy):
    lab.suite(agent={"model": "lab:small"})
    lab.many(4)
    server.queue = [busy] * 20
    assert {each["verdict"] for each in lab.run()["fixtures"]} == {"passed"}


def test_an_overload_that_lasts_ends_in_its_error(lab, server, hurried, monkeypatch):
    monkeypatch.setattr(retries, "_BUSY_PATIENCE_SECONDS", 0.1)
    lab.suite(agent={"model": "lab:small"})
    lab.fixture(HI)
    server.behaviour = lambda seen: OVERLOADED
    assert "status 529: Overloaded" in lab.error()["message"]


def test_an_overload_does_not_hold_up_a_fallback(lab, server, hurried):
    lab.suite(agent={"model": ["lab:small", "lab:spare"]})
    lab.fixture(HI)
    server.behaviour = lambda seen: OVERLOADED if seen.body["model"] == "small" else say("Hi")
    assert lab.result()["verdict"] == "passed"
    assert [seen.body["model"] for seen in server.take()] == ["small"] * 3 + ["spare"]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_dropped_option_costs_no_call_and_a_reply_from_when_it_was_sent_replays(project, server, monkeypatch, api):
    def run_at(temperature, *args):
        project.suite(agent={"model": "lab:gpt-5.5", "defaultOptions": {"temperature": temperature}})
        assert project.result(*args)["verdict"] == "passed"
        return [seen.body.get("temperature") for seen in server.take()]

    project.use_server(server, api=api)
    project.fixture(HI)
    server.behaviour = lambda seen: say("Hi")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(WIRES[api], "options_in_effect", lambda options: options)
        assert run_at(0) == [0]
    assert [run_at(0, "--offline"), run_at(0, "--fresh"), run_at(1)] == [[], [None], []]
