"""Replies and streams of Chat Completions and Responses, as different providers spell them."""

import json

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from studio.wire.registry import WIRES
from studio.wire.values import BadReply
from tests.support.model_server import chat_body, chat_events, say, tool_call

CHAT = WIRES["chat"]
RESPONSES = WIRES["responses"]


def streamed(*events):
    reader = CHAT.stream_reader()
    for event in events:
        reader.add(event)
    return CHAT.read_reply(reader.body())


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        *[(reason, "reply") for reason in ("stop", "STOP", "eos", "end_turn", "tool_calls", "", None)],
        ("model_length", "truncated"),
        ("content_filter: PROHIBITED_CONTENT", "filtered"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "unfinished"),
        ("insufficient_system_resource", "unfinished"),
        ("solar_flare", "unfinished"),
    ],
)
def test_only_known_good_reasons_are_a_whole_reply(reason, finish):
    assert CHAT.read_reply(chat_body(say("Half", reason))).finish == finish


def test_a_filtered_reply_may_have_no_message():
    assert CHAT.read_reply({"choices": [{"finish_reason": "content_filter: OTHER"}]}).finish == "filtered"


def test_geminis_thoughts_are_no_answer():
    message = CHAT.read_reply(chat_body(say("<thought>Approve?</thought>Denied."))).message
    assert (message.thinking, message.text) == ("Approve?", "Denied.")


def said(text, phase):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


@pytest.mark.parametrize(
    ("rest", "text"),
    [
        ([said("Snow.", "final_answer")], "Snow."),
        ([], ""),
        ([{"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}], "Checking."),
    ],
)
def test_commentary_is_no_answer(rest, text):
    assert RESPONSES.read_reply({"output": [said("Checking.", "commentary"), *rest]}).message.text == text


def test_an_incomplete_response_is_not_always_cut_at_the_limit():
    reply = RESPONSES.read_reply({"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []})
    assert (reply.finish, reply.finish_reason) == ("unfinished", "steered")


def test_content_streams_as_text_and_as_parts():
    thoughts = [[{"type": "thinking", "thinking": [{"type": "text", "text": text}]}] for text in ("Co", "ld")]
    contents = ["", *thoughts, "Sn", [{"type": "text", "text": "ow"}]]
    message = streamed(*[chunk(content=content) for content in contents], chunk("stop")).message
    assert (message.thinking, message.text) == ("Cold", "Snow")


def test_a_stream_without_a_finish_reason_is_whole_only_if_it_was_closed():
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    for ending in (CHAT.end_of_stream, {"choices": [], **usage}):
        assert streamed(chunk(content="Snow"), ending).message.text == "Snow"
    with pytest.raises(BadReply):
        streamed(chunk(content="Sn") | usage)


def test_a_stream_keeps_its_tier_its_first_bad_reason_and_groqs_usage():
    ending = chunk("stop") | {"x_groq": {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}}
    reply = streamed(chunk("length", content="Sn") | {"service_tier": "flex"}, ending)
    assert (reply.finish, reply.service_tier, reply.input_tokens, reply.output_tokens) == ("truncated", "flex", 5, 2)


def piece(name, arguments, **marks):
    return {**marks, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("f", '{"a":1}', index=0, id=""), piece("f", '{"a":2}', index=0, id="")],
        [piece("f", '{"a":1}'), piece("f", '{"a":2}')],
        [piece("f", '{"a"', id="x"), piece("f", ":1}", id="x"), piece("f", '{"a":2}', id="y")],
        [piece("f", '{"a"', index=0, id="x"), piece("", ":1}", index=0, id="z"), piece("f", '{"a":2}', index=1)],
        [piece("f", '{"a"', index=0), piece("f", '{"a":2}', index=1), piece(None, ":1}", index=0)],
    ],
)
def test_streamed_calls_are_told_apart(pieces):
    reply = streamed(*[chunk(tool_calls=[each]) for each in pieces], chunk("tool_calls"))
    assert [(call.name, call.args) for call in reply.message.calls] == [("f", {"a": 1}), ("f", {"a": 2})]


def test_a_stream_is_joined_as_the_sdk_joins_it():
    calls = [tool_call("get_weather", json.dumps({"city": city}), city) for city in ("Oslo", "Rome")]
    choice = say("Let me look.", "tool_calls", tool_calls=calls)
    state = ChatCompletionStreamState()
    for event in chat_events(choice):
        state.handle_chunk(ChatCompletionChunk.model_validate(event))
    theirs = CHAT.read_reply(state.get_final_completion().model_dump())
    ours = streamed(*chat_events(choice))
    assert (ours.message.text, ours.message.calls) == (theirs.message.text, theirs.message.calls)
    assert (len(ours.message.calls), ours.output_tokens) == (2, theirs.output_tokens)


@pytest.mark.parametrize(("reason", "runs"), [("length", False), ("tool_calls", True)])
def test_a_call_that_was_cut_off_before_its_arguments_does_not_run(reason, runs):
    (call,) = CHAT.read_reply(chat_body(say(None, reason, tool_calls=[tool_call("f", "")]))).message.calls
    assert (call.fault is None) == runs


@pytest.mark.parametrize(("opening", "closing"), [("", ""), ("<thought>", "</thought>")])
def test_chunks_that_gemini_marks_as_thoughts_are_no_answer(opening, closing):
    mark = {"google": {"thought": True}}
    thoughts = [chunk(content=text, extra_content=mark) for text in (f"{opening}Appr", "ove?")]
    message = streamed(*thoughts, chunk("stop", content=f"{closing}Denied.")).message
    assert (message.thinking, message.text) == ("Approve?", "Denied.")


@pytest.mark.parametrize("content", [{"city": "Oslo", "is_cold": True}, {}, 0])
def test_content_that_comes_already_parsed_is_json_text(content):
    plain = WIRES["chat"].read_reply(chat_body(say(content)))
    for reply in (plain, streamed(chunk("stop", content=content))):
        assert json.loads(reply.message.text) == content
