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
