"""Conversations in OpenTelemetry traces."""

import json

import pytest

from tests.support.logs import json_lines, only, outline, read

FOUND_THEN_HELLO = [("Hi", [[("find", {"q": 1}, "found")], "Hello"])]


def text(role, words):
    return {"role": role, "parts": [{"type": "text", "content": words}]}


HI = text("user", "Hi")
HELLO = text("assistant", "Hello")
FIND = {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "find", "arguments": {"q": 1}}]}
FOUND = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "found"}]}
TOOL = {
    "gen_ai.tool.name": "find",
    "gen_ai.tool.call.id": "a",
    "gen_ai.tool.call.arguments": {"q": 1},
    "gen_ai.tool.call.result": "found",
}


def wrapped(attributes):
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    return [{"key": key, "value": {"stringValue": value}} for key, value in texts.items()]


def span(start, attributes, trace="t", parent="", end=None, **fields):
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(end or start)}
    ids = {"traceId": trace, "spanId": str(start), "parentSpanId": str(parent)}
    return {**ids, **times, "attributes": wrapped(attributes), **fields}


def chat(asked, reply, thread=""):
    return {"gen_ai.input.messages": asked, "gen_ai.output.messages": [reply], "gen_ai.conversation.id": thread}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


@pytest.mark.parametrize(
    "spans",
    [
        [
            span(4, chat([HI, FIND, FOUND], HELLO), parent=1),
            span(3, TOOL, parent=1),
            span(2, chat([HI], FIND), parent=1),
            span(1, chat([HI], HELLO), end=5),
        ],
        [span(1, chat([HI], FIND)), span(2, chat([FOUND], HELLO))],
        [span(1, chat([HI], FIND)), span(2, TOOL), span(3, chat([HI, FIND], HELLO))],
        [span(1, chat([HI], HELLO), end=3), span(2, TOOL, parent=1)],
        [
            span(
                1,
                {
                    "gen_ai.prompt.0.content": "Hi",
                    "gen_ai.prompt.1.role": "assistant",
                    "gen_ai.prompt.1.tool_calls.0.name": "find",
                    "gen_ai.prompt.1.tool_calls.0.arguments": {"q": 1},
                    "gen_ai.prompt.10.role": "tool",
                    "gen_ai.prompt.10.content": "found",
                    "gen_ai.completion.0.content": "Hello",
                },
            )
        ],
        [
            span(
                1,
                {
                    "llm.input_messages.0.message.contents.0.message_content.text": "Hi",
                    "llm.input_messages.1.message.role": "assistant",
                    "llm.input_messages.1.message.tool_calls.0.tool_call.function.name": "find",
                    "llm.input_messages.1.message.tool_calls.0.tool_call.function.arguments": {"q": 1},
                    "llm.input_messages.2.message.role": "tool",
                    "llm.input_messages.2.message.content": "found",
                    "llm.output_messages.0.message.content": "Hello",
                },
            )
        ],
        [
            span(
                1,
                {},
                events=[
                    {"name": name, "attributes": wrapped(fields)}
                    for name, fields in [
                        ("gen_ai.user.message", {"content": [{"text": "Hi"}]}),
                        ("gen_ai.assistant.message", {"tool_calls": [{"name": "find", "arguments": {"q": 1}}]}),
                        ("gen_ai.tool.message", {"content": "found"}),
                        ("gen_ai.choice", {"message": {"content": "Hello"}}),
                    ]
                ],
            )
        ],
    ],
    ids=["history", "only what is new", "result in a span", "call in a span", "numbered", "openinference", "events"],
)
def test_the_spans_of_a_trace_are_one_conversation(spans):
    assert outline(only(export(*spans))) == FOUND_THEN_HELLO


def test_traces_are_joined_by_their_conversation_across_lines():
    log = json_lines(
        export(span(1, chat([HI], HELLO, "x"), "t1"), span(2, chat([HI], HELLO, "y"), "t2")),
        export(span(3, chat([text("user", "Bye")], HELLO, "x"), "t3"), span(4, {"db.system": "sqlite"}, "t4")),
    )
    assert {each.id: [turn.input for turn in each.turns] for each in read(log)} == {"x": ["Hi", "Bye"], "y": ["Hi"]}


def test_an_agent_inside_a_tool_has_its_own_conversation():
    inner = span(3, chat([text("user", "Look")], HELLO), parent=2)
    log = export(span(1, chat([HI], FIND)), span(2, TOOL), inner, span(4, chat([HI, FIND, FOUND], HELLO)))
    assert list(map(outline, read(log))) == [FOUND_THEN_HELLO, [("Look", ["Hello"])]]


def test_a_failed_span_marks_its_result():
    failed = span(2, {"gen_ai.tool.name": "find"}, status={"code": 2, "message": "down"})
    (recorded,) = only(export(span(1, chat([HI], FIND)), failed)).calls
    assert recorded.result == "down"
    assert recorded.is_error


def test_a_tool_span_may_hold_its_call_in_events():
    events = [
        {"name": "gen_ai.tool.message", "attributes": wrapped({"content": {"q": 1}})},
        {"name": "gen_ai.choice", "attributes": wrapped({"message": [{"text": "found"}]})},
    ]
    log = export(span(1, chat([HI], HELLO), end=3), span(2, {"gen_ai.tool.name": "find"}, parent=1, events=events))
    assert outline(only(log)) == FOUND_THEN_HELLO


def test_a_trace_without_content_says_what_to_turn_on():
    (problem,) = read(export(span(1, {"gen_ai.operation.name": "chat"})))
    assert "capture of message content" in problem.message


def refusal(*spans):
    (problem,) = read(export(*spans))
    return problem.message


def found_span(start, **fields):
    return span(start, TOOL, **fields)


BARE_TOOL = {"gen_ai.tool.name": "find", "gen_ai.tool.call.id": "a"}
TWICE = {"role": "assistant", "parts": FIND["parts"] * 2}


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, chat([HI], FIND)), found_span(2), span(3, chat([HI], HELLO))],
        [span(1, chat([HI], FIND)), span(3, chat([HI, FOUND], HELLO))],
        [span(1, chat([HI], FIND, "x")), found_span(2), span(3, chat([HI], HELLO, "x"))],
        [span(1, chat([HI], text("assistant", ""))), found_span(2), span(3, chat([HI], HELLO))],
        [span(1, chat([HI], TWICE)), span(3, chat([HI, FIND, FIND, FOUND], HELLO))],
        [span(1, chat([HI], FIND)), span(2, chat([HI], FIND)), span(3, chat([HI, FIND, FOUND], HELLO))],
        [span(1, chat([HI], HELLO), end=9), found_span(2), found_span(2), span(3, BARE_TOOL, parent=2)],
        [
            span(1, chat([HI], HELLO), end=9),
            span(2, {**BARE_TOOL, "gen_ai.tool.args": {"q": 1}, "gen_ai.output": "found"}),
        ],
        [
            span(1, chat([HI], HELLO), end=9),
            span(2, {"tool.name": "find", "input.value": {"args": [], "kwargs": {"q": 1}}, "output.value": "found"}),
        ],
    ],
    ids=[
        *("call and result left out", "call left out", "left out in a thread", "left out of the reply"),
        *("call listed twice", "request recorded twice", "run recorded thrice", "other keys", "kwargs"),
    ],
)
def test_spans_that_disagree_about_a_call_give_it_once(spans):
    assert outline(only(export(*spans))) == FOUND_THEN_HELLO


def test_a_second_run_that_only_a_span_shows_is_kept():
    again = {**TOOL, "gen_ai.tool.call.id": "b", "gen_ai.tool.call.arguments": {"q": 2}}
    transcript = only(export(span(1, chat([HI], FIND)), found_span(2), span(3, again)))
    assert [each.call.args for each in transcript.calls] == [{"q": 1}, {"q": 2}]


def test_a_later_turn_may_leave_out_calls_and_old_turns():
    more = text("user", "More")
    sure = text("assistant", "Sure")
    log = export(
        span(1, chat([HI, FIND, FOUND], HELLO), "t1"),
        span(2, chat([HI, HELLO, more], sure), "t2"),
        span(3, chat([more, sure, text("user", "Bye")], HELLO), "t3"),
    )
    assert outline(only(log)) == [*FOUND_THEN_HELLO, ("More", ["Sure"]), ("Bye", ["Hello"])]


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        ([span(1, chat([HI], FIND)), span(2, chat([HI, FIND, FOUND, FIND, FOUND], HELLO))], "repeat a call"),
        ([span(1, chat([HI], FIND)), span(2, chat([HI, FIND, text("user", "Got: found")], HELLO))], "printed"),
        ([span(1, chat([HI], FIND)), span(2, chat([HI, HELLO, text("user", "Got: found")], HELLO))], "printed"),
        ([span(1, chat([HI], text("assistant", "[FunctionCall(id='a', name='find')]")))], "printed"),
        ([span(1, chat([HI], text("assistant", "print(find(q=1))"))), found_span(2)], "text or code"),
        ([span(1, chat([HI], HELLO), end=9), span(2, BARE_TOOL)], "arguments"),
        ([span(1, chat([HI], FIND), droppedAttributesCount=3)], "cut short"),
        ([span(1, {"llm.input_messages.4.message.content": "Hi", "gen_ai.completion": "Hello"})], "cut short"),
        ([span(1, chat([HI], FIND), end=9), span(2, chat([HI], HELLO), parent=1)], "in no request"),
        ([span(1, chat([HI], HELLO)), span(2, {"gen_ai.output.messages": [FIND]})], "in no request"),
    ],
)
def test_spans_that_would_make_a_wrong_test_are_refused(spans, reason):
    assert reason in refusal(*spans)


@pytest.mark.parametrize(
    "agent", [{"gen_ai.system_instructions": "Be brief."}, chat([text("system", "Be brief."), HI], HELLO)]
)
def test_the_prompt_may_be_on_the_span_of_the_agent(agent):
    spans = [span(2, chat([HI], FIND), parent=1), span(3, chat([HI, FIND, FOUND], HELLO), parent=1)]
    transcript = only(export(span(1, agent, end=9), *spans))
    assert transcript.instructions == "Be brief."
    assert outline(transcript) == FOUND_THEN_HELLO


def test_a_user_message_whose_request_failed_is_named():
    failed = span(2, {"gen_ai.input.messages": [HI, HELLO, text("user", "More")]}, "t2", status={"code": 2})
    (note,) = only(export(span(1, chat([HI], HELLO)), failed)).notes
    assert "last user message" in note.message


def openinference(asked, reply):
    attributes = {f"llm.output_messages.0.message.{key}": value for key, value in reply.items()}
    for number, message in enumerate(asked):
        attributes |= {f"llm.input_messages.{number}.{key}": value for key, value in message.items()}
    return attributes


def spoken(role, words):
    return {"message.role": role, "message.contents.0.message_content.text": words}


CALLS_FIND = {
    "tool_calls.0.tool_call.id": "a",
    "tool_calls.0.tool_call.function.name": "find",
    "tool_calls.0.tool_call.function.arguments": {"q": 1},
}


@pytest.mark.parametrize(
    ("question", "steps"),
    [
        (
            "New task:\nHi",
            [spoken("tool-call", "Calling tools:\n[{'id': 'a'}]"), spoken("tool-response", "Observation:\nfound")],
        ),
        (
            "Hi",
            [
                {"message.role": "assistant", **{f"message.{key}": value for key, value in CALLS_FIND.items()}},
                {"message.role": "function", "function.0": {"content": "found", "call_id": "a", "is_error": False}},
            ],
        ),
    ],
    ids=["smolagents", "autogen"],
)
def test_frameworks_that_tell_of_earlier_steps_in_their_own_way(question, steps):
    asked = spoken("user", question)
    later = span(3, openinference([asked, *steps], {"content": "Hello"}))
    assert outline(only(export(span(1, openinference([asked], CALLS_FIND)), found_span(2), later))) == FOUND_THEN_HELLO
