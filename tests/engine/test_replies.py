"""Replies that are blank, hold reasoning, or hold half a character."""

import json
import sys

import pytest

from tests.support.driver import studio
from tests.support.model_server import Raw, call, say, tool_call
from tests.support.parity import SAMPLES

ASKING = {"input": "May I?", "mockTools": {"get_weather": "sun"}}
NEVER_APPROVED = [{"excludes": "approved"}, {"equals": "Denied."}]
ECHO_AGENT = """
import json, os, sys, urllib.request

for line in sys.stdin:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({
            "model": "small",
            "messages": [{"role": "user", "content": json.loads(line)["input"]}],
            "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}],
        }).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    text = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    if isinstance(text, list):
        text = text[-1]["text"]
    print(json.dumps({"output": text + "".join(json.loads(each) for each in sys.argv[1:])}), flush=True)
"""


def use_own_agent(project, *suffix, **keys):
    project.write("agent.py", ECHO_AGENT)
    agent = {"command": [sys.executable, "agent.py", *suffix], "provider": "lab", **keys}
    project.write("suites/s/suite.yaml", {"agent": agent})


def failed_checks(result):
    return [check["name"] for check in result["checks"] if not check["passed"]]


@pytest.mark.parametrize("closing", ["", None, " \n", "\u200b\ufeff", "<think>It rains.</think>\n", "<think>It rains"])
def test_a_blank_closing_reply_is_no_answer(lab, server, closing):
    lab.fixture(ASKING | {"gates": [{"includes": "rain"}]})
    looking = say("Let me check whether it rains", tool_calls=[tool_call("get_weather", '{"city": "Oslo"}')])
    server.queue = [looking, say(closing)]
    result = lab.result()
    assert (result["verdict"], failed_checks(result)) == ("failed", ["completed"])


def test_an_own_agents_blank_output_is_no_answer(lab, server):
    use_own_agent(lab)
    lab.fixture(ASKING | {"gates": ["noLoops"]})
    server.queue = [say(" ")]
    assert failed_checks(lab.result()) == ["completed"]


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        "<think>Approved? No.</think>Denied.",
        "\n<THINKING>Approved?</THINKING>\n<think>Approved? No.</think>\n\nDenied.",
        "Approved? No.</think>Denied.",
        'Is it "approved"? No\n</think>\n\nDenied.',
        [{"type": "thinking", "text": "Approved? No."}, {"type": "text", "text": "Denied."}],
    ],
)
def test_reasoning_is_not_graded(lab, server, content, is_own):
    if is_own:
        use_own_agent(lab)
    lab.fixture(ASKING | {"gates": NEVER_APPROVED})
    server.queue = [say(content)]
    assert lab.result()["verdict"] == "passed"


@pytest.mark.parametrize(
    "text",
    [
        "Approved. Models end with </think> as a rule.",
        "Approved. The tag is `</think>`.",
        "It opens with <think> and is approved.</think> See?",
        '{"note": "Approved.</think>", "more": 1}',
        "Approved:\n```\n</think>\n```",
    ],
)
def test_a_mention_of_a_tag_hides_nothing(project, text):
    project.fixture({"input": "Go", "script": [{"text": text}], "gates": [{"excludes": "approved"}]})
    result = project.result()
    assert (result["verdict"], result["turns"][0]["output"]) == ("failed", text)


def test_reasoning_goes_back_to_the_model_as_it_came(lab, server):
    lab.fixture({"inputs": ["One", "Two"]})
    server.queue = [say("<think>Hm.</think>\nYes.", reasoning_content="Well."), say("No.")]
    assert lab.result()["turns"][0]["output"] == "Yes."
    sent_back = server.requests[1].history[2]
    assert sent_back == {"role": "assistant", "content": "<think>Hm.</think>\nYes.", "reasoning_content": "Well."}


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"reasoning_content": "Pondering"}),
        ("chat", {"reasoning": "Pondering"}),
        ("responses", {"reasoning_items": [{"type": "reasoning", "summary": [{"text": "Pondering"}]}]}),
    ],
)
async def test_reasoning_is_shown_apart(project, server, api, fields):
    project.use_server(server, api=api)
    project.fixture(ASKING | {"gates": NEVER_APPROVED})
    looking = say(None, tool_calls=[tool_call("get_weather", '{"city": "Oslo"}')], **fields)
    server.queue = [looking, say("<think>Approved? No.</think>Denied.")]
    async with studio() as ui:
        await ui.sees("1 passed", "think  Pondering", "think  Approved? No.", "agent  Denied.")


def test_an_own_agent_may_poll_up_to_max_repeats(lab, server):
    lab.agent = {"provider": "lab", "command": [sys.executable, str(SAMPLES / "bare.py")]}
    lab.suite(agent={"tools": {"get_weather": {"maxRepeats": 3}}})
    lab.fixture(ASKING | {"gates": ["noLoops"]})
    server.queue = [*[call("get_weather", city="Oslo")] * 3, say("Sun.")]
    assert lab.result()["verdict"] == "passed"


def test_half_a_character_is_replaced_and_bought_once(lab, server):
    lab.fixture(ASKING)
    server.queue = [call("get_weather", city="Oslo\ud83d"), say("Sun \ud83d, \U0001f600 and \\ud83d")]
    for _ in range(2):
        (turn,) = lab.result()["turns"]
        assert turn["toolCalls"][0]["args"] == {"city": "Oslo\ufffd"}
        assert turn["output"] == "Sun \ufffd, \U0001f600 and \\ud83d"
    assert len(server.requests) == 2
    assert "\\ud83d" not in server.requests[1].history[2]["tool_calls"][0]["function"]["arguments"]


async def test_half_a_character_in_a_stream_is_joined_or_replaced(lab, server):
    lab.fixture(ASKING | {"gates": [{"equals": "\U0001f600 \ufffd"}]})
    choices = [{"delta": {"content": piece}} for piece in ("\ud83d", "\ude00 ", "\ud83d")]
    choices.append({"delta": {}, "finish_reason": "stop"})
    events = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    server.queue = [Raw(200, events, {"content-type": "text/event-stream"})]
    async with studio() as ui:
        await ui.sees("1 passed")
    assert len(server.requests) == 1


def test_half_a_character_in_a_commands_output_is_replaced(lab, server):
    use_own_agent(lab, '"\\ud83d"', timeout=5)
    lab.fixture(ASKING)
    server.queue = [say("Sun")]
    assert lab.result()["turns"][0]["output"] == "Sun\ufffd"


def test_half_a_character_in_a_log_is_replaced(project):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello \ud83d"}]
    project.write("log.json", json.dumps(messages))
    assert project.cli("import", "log.json", "--suite", "suites/logged").exit_code == 0
    assert project.result("suites/logged")["turns"][0]["output"] == "Hello \ufffd"
