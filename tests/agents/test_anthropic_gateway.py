"""Agents that speak the Messages API, through the gateway."""

import json

import pytest

from tests.support.anthropic_server import AnthropicServer, reply, thought, use, weather
from tests.support.node import install, needs_packages, write_studio_tools
from tests.support.parity import Scenarios, assert_parity
from tests.support.project import ANSWER

pytestmark = pytest.mark.xdist_group("anthropic_gateway")
AGENT = {"factory": "anthropic_weather:make", "tools": {"look_up": {"function": "anthropic_weather:look_up"}}}
MOCK = {"patterns": [{"when": {"city": "Oslo"}, "response": "snow"}], "default": "sun"}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def fixture(scenario, **metadata):
    return {
        "inputs": ["Weather in Oslo?", "And Rome?"],
        "mockTools": {"look_up": MOCK, "get_weather": MOCK},
        "gates": [{"maxToolCalls": 9}],
        "metadata": {"scenario": scenario, **metadata},
    }


def calling_the_first_tool(body):
    answer = weather(body)
    if answer["stop_reason"] == "tool_use":
        answer["content"][-1]["name"] = body["tools"][0]["name"]
    return answer


def outputs_of(result):
    assert result["errors"] == []
    return [turn["output"] for turn in result["turns"]]


@pytest.fixture
def claude():
    with AnthropicServer() as running:
        running.model = calling_the_first_tool
        yield running


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    fixtures = {name: fixture(name, options=THINKING) for name in ("loop", "loop-stream", "runner", "runner-stream")}
    fixtures["count"] = fixture("count")
    with AnthropicServer() as stand_in:
        stand_in.model = calling_the_first_tool
        return Scenarios(tmp_path_factory.mktemp("parity"), stand_in.behaviour, AGENT, fixtures, api="messages")


@pytest.mark.parametrize("name", ["loop", "loop-stream", "runner", "runner-stream"])
def test_the_sdk_behaves_as_it_does_alone(scenarios, name):
    assert outputs_of(scenarios.assert_parity(name)) == ["The weather: snow", "The weather: sun"]


def test_tokens_are_counted_by_the_provider(scenarios):
    assert outputs_of(scenarios.assert_parity("count")) == ["42 The weather: snow", "42 The weather: sun"]


def test_a_thread_goes_on_live_after_a_replay(own, claude):
    own.use_server(claude, api="messages")
    own.suite(agent=AGENT | {"model": None})
    own.fixture(fixture("runner"))
    own.result()
    continued = claude.take()[1]
    assert continued.body["thread"]["type"] == "continue"
    assert "message-threads" in continued.headers["anthropic-beta"]
    claude.threads.clear()
    own.edit("suites/s/fixtures/a.yaml", "snow", "hail")
    assert outputs_of(own.result()) == ["The weather: hail", "The weather: sun"]
    (live,) = claude.take()
    assert (len(live.history), live.body["system"]) == (3, "Production prompt.")


def test_a_turn_that_is_cut_short_is_finalized_with_its_signatures_or_left_silent(own, claude):
    def loops(body):
        if "tool_choice" in body:
            return weather(body)
        return reply(thought("signed"), use("look_up", f"toolu_{len(body['messages'])}", city="Oslo"))

    claude.model = loops
    own.use_server(claude, api="messages")
    own.suite(agent=AGENT | {"model": None})
    output = {"output_config": {"format": {"type": "json_schema", "schema": ANSWER}}}
    own.fixture(fixture("loop", maxSteps=1), "silent")
    own.fixture(fixture("loop-closing", options=THINKING | output) | {"inputs": ["Weather in Oslo?"]})
    closed, silent = own.run("--concurrency", 1)["fixtures"]
    assert json.loads(outputs_of(closed)[0]) == {"answer": "done"}
    (closing,) = [seen for seen in claude.take() if seen.body.get("tool_choice")]
    assert closing.history[1]["content"][0] == thought("signed")
    assert outputs_of(silent) == ["", ""]


def test_on_another_api_it_is_translated_or_refused_by_name(own, server):
    own.suite(agent=AGENT | {"passthrough": ["web_search"]})
    own.fixture(fixture("runner-stream", options={"stop_sequences": ["END"]}))
    sealed = [{"type": "container_upload", "file_id": "file_1"}]
    refused = {
        "`container_upload`": fixture("loop", content=sealed),
        "`thinking`": fixture("loop", options=THINKING),
        "`web_search_20250305` cannot go": fixture("loop", tools=[SEARCH]),
        "`bash_20250124` would run for real": fixture("loop", tools=[{"type": "bash_20250124", "name": "bash"}]),
    }
    for number, each in enumerate(refused.values()):
        own.fixture(each, f"refused{number}")
    translated, *others = own.run("--concurrency", 1)["fixtures"]
    assert outputs_of(translated) == ["The weather: snow", "The weather: sun"]
    last = server.take()[-1]
    assert [message["role"] for message in last.history] == ["system", "user", "assistant", "tool"]
    assert (last.body["max_tokens"], last.body["stop"]) == (2000, ["END"])
    for words, result in zip(refused, others, strict=True):
        assert words in json.dumps(result["errors"])


def test_an_agent_may_use_two_vendors_and_an_openai_agent_may_run_on_this_api(own, server, claude):
    own.write(
        "both.py",
        """\
        import anthropic, openai

        def make(context):
            def respond(text):
                messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
                first = openai.OpenAI().chat.completions.create(model="a", messages=messages, stop="END")
                messages = [{"role": "user", "content": first.choices[0].message.content}]
                return anthropic.Anthropic().messages.create(model="b", max_tokens=9, messages=messages).content[0].text
            return respond
        """,
    )
    vendors = {"openai": {"baseUrl": server.url}, "anthropic": {"baseUrl": claude.url, "api": "messages"}}
    own.configure(providers={name: entry | {"free": True} for name, entry in vendors.items()})
    own.write(".env", "OPENAI_API_KEY=key-number-one\nANTHROPIC_API_KEY=key-number-two\n")
    own.suite(agent={"factory": "both:make", "provider": None})
    own.fixture({"input": "Hello", "gates": [{"includes": "done"}]})
    assert own.result()["verdict"] == "passed"
    assert (len(server.take()), claude.take()[0].last_text) == (1, "The weather: Hello")
    assert own.result("--model", "anthropic:c")["verdict"] == "passed"
    first = claude.take()[0].body
    assert (first["system"][0]["text"], first["stop_sequences"]) == ("Be brief.", ["END"])


@needs_packages
def test_the_ai_sdk_behaves_as_it_does_alone(own, claude):
    install(own)
    write_studio_tools(own)
    agent = {"command": ["node", "anthropic_ai_sdk.mjs", "stream"]}
    result = assert_parity(own, claude, agent, fixture("stream") | {"mockTools": {"get_weather": MOCK}}, api="messages")
    assert outputs_of(result) == ["The weather: snow", "The weather: sun"]
