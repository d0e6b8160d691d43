"""Replies and streams of the Messages API, held against the official SDK's own reading."""

import json

import anthropic
import pytest

from studio.wire.registry import WIRES
from studio.wire.values import BadReply
from tests.support.anthropic_server import as_stream, events_of, reply, text, thought, use
from tests.support.model_server import Raw

WIRE = WIRES["messages"]
CITATION = {"type": "char_location", "cited_text": "snow", "document_index": 0}
EVERY_BLOCK = [
    {"type": "compaction", "content": "So far, little.", "encrypted_content": "sealed"},
    thought("signed"),
    {"type": "redacted_thinking", "data": "sealed"},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Oslo"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
    text("It is "),
    text("snowing ❄") | {"citations": [CITATION, CITATION]},
    use("get_weather", city="Oslo") | {"caller": {"type": "direct"}},
    use("list_cities", "toolu_2"),
]


def message(*blocks, stop=None, **fields):
    usage = {"input_tokens": 5, "output_tokens": 7}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "small", "stop_sequence": None}
    return head | {"usage": usage} | reply(*blocks, stop=stop) | fields


def assembled(events):
    reader = WIRE.stream_reader()
    for event in events:
        reader.add(event)
    return reader.body()


def events_in(stream):
    return [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: ")]


def stated(value):
    if isinstance(value, dict):
        return {key: stated(child) for key, child in value.items() if child is not None}
    return [stated(child) for child in value] if isinstance(value, list) else value


CUT_OFF = [{"type": "incomplete_tool_use", "name": "get_weather", "tool_use_id": "toolu_1", "partial_json": '{"ci'}]
BODIES = [message(*EVERY_BLOCK), message(text("One moment"), stop="server_timeout", incomplete_content=CUT_OFF)]


@pytest.mark.parametrize(
    "stream",
    [as_stream(events_of(BODIES[0])).body, *(WIRE.write_stream(each).decode() for each in BODIES)],
    ids=["in pieces", "rebuilt", "incomplete"],
)
def test_a_stream_reads_as_the_sdk_reads_it(server, stream):
    server.queue.append(Raw(200, stream, {"content-type": "text/event-stream"}))
    client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="key")
    with client, client.beta.messages.stream(model="small", max_tokens=9, messages=[]) as events:
        theirs = events.get_final_message().to_dict()
    assert stated(assembled(events_in(stream))) == stated(theirs)


@pytest.mark.parametrize("body", [*BODIES, message({"type": "hologram", "depth": 3})])
def test_a_rebuilt_stream_holds_the_whole_reply(body):
    assert assembled(events_in(WIRE.write_stream(body).decode())) == body


def test_only_the_agents_own_calls_are_calls_and_every_block_goes_back():
    read = WIRE.read_reply(message(*EVERY_BLOCK)).message
    assert (read.text, read.thinking) == ("It is snowing ❄", "Let me see.")
    assert [(call.name, call.args) for call in read.calls] == [("get_weather", {"city": "Oslo"}), ("list_cities", {})]
    assert WIRE.write_message(read, verbatim=True) == [{"role": "assistant", "content": EVERY_BLOCK}]
    (elsewhere,) = WIRE.write_message(read, verbatim=False)
    assert [block["type"] for block in elsewhere["content"]] == ["text", "tool_use", "tool_use"]


@pytest.mark.parametrize(
    ("finish", "reasons"),
    [
        ("reply", ["end_turn", "stop_sequence", "tool_use"]),
        ("filtered", ["refusal"]),
        ("truncated", ["max_tokens", "model_context_window_exceeded"]),
        ("unfinished", ["pause_turn", "compaction", "brand_new", None]),
    ],
)
def test_only_known_good_reasons_are_a_whole_reply(finish, reasons):
    assert {WIRE.read_reply(message(text("Hi"), stop_reason=reason)).finish for reason in reasons} == {finish}


def test_a_call_that_was_cut_off_is_faulty():
    body = message(use("a"), use("b", "toolu_2", city="Oslo"), stop="max_tokens")
    assert [bool(call.fault) for call in WIRE.read_reply(body).message.calls] == [False, True]
    events = [event for event in events_of(body) if '"}' not in event.get("delta", {}).get("partial_json", "")]
    assert "not valid JSON" in WIRE.read_reply(assembled(events)).message.calls[1].fault


def test_input_tokens_include_the_cache_and_compaction():
    usage = {
        "input_tokens": 5,
        "output_tokens": 7,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 20},
        "service_tier": "priority",
        "iterations": [
            {"type": "compaction", "input_tokens": 1000, "output_tokens": 50},
            {"type": "message", "input_tokens": 5, "output_tokens": 7},
        ],
    }
    read = WIRE.read_reply(message(text("Hi"), usage=usage))
    assert (read.input_tokens, read.output_tokens, read.service_tier) == (1135, 57, "priority")
    assert (read.cached_tokens, read.cache_write_tokens, read.long_cache_write_tokens) == (100, 30, 20)


def test_a_stream_that_breaks_off_or_fails_is_no_reply():
    events = list(events_of(message(text("Hello there"))))
    with pytest.raises(BadReply, match="ended before"):
        assembled(events[:-2])
    with pytest.raises(BadReply, match="Busy") as raised:
        assembled([*events[:4], {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}])
    assert raised.value.status == 529


def test_a_stream_may_start_over_or_hold_everything_in_its_opening():
    body = message(use("get_weather", city="Oslo"))
    abandoned = list(events_of(message(text("Never mind"), id="msg_0")))[:4]
    assert assembled([*abandoned, *events_of(body)]) == body
    assert assembled([{"type": "message_start", "message": body}, {"type": "message_stop"}]) == body


def test_a_reply_that_is_not_whole_says_why():
    body = message(stop="refusal", stop_details={"type": "refusal", "explanation": "Not allowed"})
    assert WIRES["messages"].read_reply(body).finish_reason == "refusal: Not allowed"


@pytest.mark.parametrize(
    ("usage", "is_dearer"),
    [
        ({"server_tool_use": {"web_search_requests": 1}}, True),
        ({"speed": "fast"}, True),
        ({"inference_geo": "us"}, True),
        ({"iterations": [{"type": "advisor_message"}]}, True),
        ({"server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 2}, "inference_geo": "global"}, False),
    ],
)
def test_charges_beyond_plain_tokens_are_noted(usage, is_dearer):
    assert WIRES["messages"].read_reply(message(text("Hi")) | {"usage": usage}).has_other_charges == is_dearer


def test_an_outcome_that_came_in_a_stream_goes_on_as_an_error():
    error = {"type": "content_filter", "message": "Not that"}
    stream = WIRES["messages"].write_stream({"error": error, "streamedSoFar": None})
    assert events_in(stream.decode()) == [{"type": "error", "error": error}]
