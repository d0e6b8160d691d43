"""What the reading of a log joins, leaves out and refuses."""

import base64
import gzip
import json

import pytest

from studio.domain.problems import StudioError
from tests.support.logs import chat_call, json_lines, log_text, only, outline, read, said

HI = said("user", "Hi")
HELLO = said("assistant", "Hello")
FIND = said("assistant", None, tool_calls=[chat_call("find", {}, "a")])
FOUND = said("tool", "found", tool_call_id="a")
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\xff\xff\xfe").decode()


def line_of(words, log):
    """The line of the object that holds these words at its own level."""
    lines = json.dumps(log, indent=1).splitlines()
    index = next(index for index, line in enumerate(lines) if words in line)
    return max(number for number, line in enumerate(lines[:index], 1) if line.endswith("{"))


def test_a_later_system_message_stays_in_its_place():
    opening = said("system", "Be brief.")
    log = [opening, HI, HELLO, opening, said("system", "Now French."), HI, FIND, said("developer", "Hurry."), FOUND]
    log += [HELLO, HI, HELLO, said("system", "Closed.")]
    transcript = only(log)
    assert transcript.instructions == "Be brief."
    assert [turn.system for turn in transcript.turns] == ["", "Now French.", "Hurry."]
    assert [note.line for note in transcript.notes] == [line_of("Hurry.", log), line_of("Closed.", log)]


def test_a_record_that_stops_at_a_call_says_so():
    transcript = only([HI, HELLO, HI, FIND])
    assert [turn.ends_on_call for turn in transcript.turns] == [False, True]
    assert transcript.calls[0].result is None


def test_results_without_ids_are_paired_by_name():
    made = said("assistant", None, tool_calls=[chat_call("a", {}), chat_call("b", {})])
    transcript = only([HI, made, said("function", "B", name="b"), said("function", "A", name="a"), HELLO])
    assert [each.result for each in transcript.calls] == ["A", "B"]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image", "image": PNG},
        {"type": "input_image", "image": f"data:image/png;base64,{PNG}"},
        {"type": "file", "mediaType": "image/png", "url": f"data:image/png;base64,{PNG}"},
        {"inline_data": {"mime_type": "image/png", "data": PNG.replace("/", "_")}},
    ],
)
def test_an_image_keeps_its_bytes(part):
    (file,) = only([said("user", [part]), HELLO]).turns[0].files
    assert file.url == f"data:image/png;base64,{PNG}"


def test_what_cannot_be_kept_is_named_with_its_line_and_reasoning_is_counted():
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    log = [
        said("user", [{"type": "text", "text": 'A "{[" \\'}, picture], tag="picture"),
        {"type": "reasoning", "summary": []},
        {"type": "compaction"},
        said("assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hello"}]),
        said("user", "Bye"),
    ]
    transcript = only({"messages": log})
    assert outline(transcript) == [('A "{[" \\', ["Hello"])]
    assert transcript.reasoning == 2
    lines = [line_of(words, {"messages": log}) for words in ('"user"', "compaction", "Bye")]
    assert [note.line for note in transcript.notes] == lines
    assert "a.png" in transcript.notes[0].message


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "web_search_call", "id": "w", "action": {"query": "news"}}, HELLO],
        [
            said(
                "assistant",
                [
                    {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {"query": "news"}},
                    {"type": "web_search_tool_result", "tool_use_id": "w", "content": []},
                    {"type": "text", "text": "Hello"},
                ],
            )
        ],
    ],
)
def test_a_call_that_the_provider_ran_is_kept(items):
    transcript = only([HI, *items])
    assert [each.call.name for each in transcript.calls] == ["web_search"]
    assert "provider ran" in transcript.notes[0].message


@pytest.mark.parametrize(
    "log",
    [
        [HI, said("assistant", [{"type": "toolRequest", "name": "find"}])],
        [HI, said("assistant", "Hello", toolUses=[{"name": "find"}])],
        [HI, said("assistant", "Hello", metadata={"tool_calls": [{"name": "find"}]})],
        [HI, said("assistant", '<tool_call>{"name": "find", </tool_call>')],
        [HI, said("assistant", "<tool_call>find(city='Oslo')</tool_call>")],
        {"input": "Hi", "output": "Hello", "intermediate_steps": [["find", "found"]]},
        {"span_id": "s", "input": "Hi", "output": "Hello"},
    ],
)
def test_a_call_that_cannot_be_read_refuses_its_conversation(log):
    (problem,) = read(log)
    assert "call" in problem.message


def test_messages_that_were_cut_short_are_not_taken_for_words():
    (problem,) = read({"input": json.dumps([HI, FIND])[:50], "output": "Hello"})
    assert "cut short" in problem.message


def test_chunks_of_a_stream_are_joined_as_they_are_and_replies_as_paragraphs():
    chunks = [{"role": "model", "parts": [{"text": text}]} for text in ("Hel", "lo")]
    assert outline(only([HI, *chunks, HI, HELLO, HELLO])) == [("Hi", ["Hello"]), ("Hi", ["Hello\n\nHello"])]


def test_stored_parts_in_a_string_keep_their_calls():
    invocation = {"state": "result", "toolName": "find", "args": {}, "result": "found"}
    stored = json.dumps({"format": 2, "parts": [{"type": "tool-invocation", "toolInvocation": invocation}]})
    assert outline(only([HI, said("assistant", stored), HELLO])) == [("Hi", [[("find", {}, "found")], "Hello"])]


def test_words_about_a_tag_are_no_call():
    words = "Write `<tool_call>` and `</tool_call>` around it."
    assert outline(only([HI, said("assistant", words)])) == [("Hi", [words])]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("role,content\nuser,Hi\n", "CSV"),
        ("User: Hi\nAgent: Hello\n", "plain text"),
        ("[{'role': 'user', 'content': 'Hi'}]", "Python's printout"),
        (json.dumps({"mapping": {}, "current_node": "a"}), "ChatGPT"),
        (json.dumps({"choices": [{"message": HELLO}]}), "without its request"),
        (json.dumps({"question": "Hi"}), "question"),
    ],
)
def test_another_format_is_named(text, kind):
    (problem,) = read(text)
    assert kind in problem.message
    assert "Import reads" in problem.message


def test_a_packed_file_is_named(tmp_path):
    with pytest.raises(StudioError, match="gzip"):
        log_text(gzip.compress(b"[]"), tmp_path / "log.json.gz")


def test_messages_on_lines_are_grouped_by_thread_and_a_broken_one_refuses_its_own():
    lines = [{**message, "session_id": thread} for message in (HI, HELLO) for thread in "xy"]
    good, problem = read(json_lines(*lines) + '\n{"role": "assis')
    assert good.id == "x"
    assert outline(good) == [("Hi", ["Hello"])]
    assert problem.line == 5


def pair(messages, reply):
    return {"request": {"messages": messages}, "response": {"choices": [{"message": reply}]}}


def test_requests_that_repeat_each_other_are_one_conversation():
    triage = said("system", "Route.")
    other = said("user", "Other")
    log = json_lines(
        pair([triage, HI], FIND),
        pair([triage, other], HELLO),
        pair([said("system", "Sell."), HI, FIND, FOUND], HELLO),
    )
    joined, alone = read(log)
    assert outline(joined) == [("Hi", [[("find", {}, "found")], "Hello"])]
    assert joined.instructions == "Route."
    assert [note.line for note in joined.notes] == [3]
    assert outline(alone) == [("Other", ["Hello"])]


def test_a_request_continues_the_response_that_it_names():
    log = json_lines(
        {"request": {"input": "Hi"}, "response": {"id": "r1", "output": [FIND]}},
        {"request": {"input": [FOUND], "previous_response_id": "r1"}, "response": {"id": "r2", "output": [HELLO]}},
    )
    assert outline(only(log)) == [("Hi", [[("find", {}, "found")], "Hello"])]
