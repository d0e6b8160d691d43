"""The exports of Langfuse and LangSmith, and the logs of Inspect."""

import io
import json
import sys

import pytest

from studio.domain.problems import StudioError
from tests.support.logs import chat_call, json_lines, log_text, only, outline, read, said

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

ASKED = [said("system", "Be brief."), said("user", "Refund 7")]
REFUND = said("assistant", "", tool_calls=[chat_call("refund", {"order": 7}, "a")])
DONE = said("assistant", "Done.")
RESULT = {"type": "tool", "content": "ok", "tool_call_id": "a"}
TOOL = {"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}
REFUNDED = [("Refund 7", [[("refund", {"order": 7}, "ok")], "Done."])]


def observation(second, kind, asked, answered, **fields):
    ids = {"id": f"o{second}", "traceId": "t", "parentObservationId": "o0", "name": "refund"}
    content = {"input": json.dumps(asked), "output": json.dumps(answered)}
    return {**ids, "type": kind, "startTime": f"2026-01-01T00:00:0{second}Z", **content, **fields}


def run(second, kind, inputs, outputs, **fields):
    ids = {"id": f"r{second}", "trace_id": "r0", "parent_run_id": "r0", "session_id": "project", "name": "refund"}
    content = {"inputs": inputs, "outputs": outputs, "extra": {"invocation_params": {"tools": [TOOL]}}}
    return {**ids, "run_type": kind, "start_time": f"2026-01-01 00:00:0{second}", **content, **fields}


OBSERVATIONS = [
    observation(3, "GENERATION", [*ASKED, REFUND, said("tool", "ok"), said("tool", TOOL)], "Done."),
    observation(2, "TOOL", "{'order': 7}", RESULT),
    observation(1, "GENERATION", [*ASKED, said("tool", TOOL)], REFUND),
    observation(0, "SPAN", "Refund 7", "Done.", parentObservationId=None),
]
BLOCKS = [{"type": "tool_use", "id": "a", "name": "refund", "input": {"order": 7}}]
ROOT = run(0, "chain", {"input": "Refund 7"}, {"output": "Done."}, parent_run_id=None)
RUNS = [
    run(1, "llm", {"messages": [ASKED]}, {"generations": [[{"text": "", "message": REFUND}]]}),
    run(2, "tool", {"order": 7}, {"output": RESULT}),
    run(3, "llm", {"messages": [*ASKED, REFUND]}, {"choices": [{"message": DONE}]}),
]


@pytest.mark.parametrize(
    "log",
    [
        {"trace": {"id": "t"}, "observations": OBSERVATIONS},
        [{"id": "t", "timestamp": "2026-01-01T00:00:00Z", "observations": OBSERVATIONS}],
        {"data": OBSERVATIONS, "meta": {"page": 1}},
        json_lines(*OBSERVATIONS),
        [observation(1, "GENERATION", {"messages": ASKED, "tools": [TOOL]}, BLOCKS), *OBSERVATIONS[:2]],
        json_lines(*reversed(RUNS), ROOT),
        {"runs": [ROOT, *RUNS]},
        [each | {"start_time": 1767225600 + number / 10} for number, each in enumerate([ROOT, *RUNS])][::-1],
        {**ROOT, "child_runs": RUNS},
    ],
)
def test_an_export_gives_its_conversation(log):
    transcript = only(log)
    assert outline(transcript) == REFUNDED
    assert transcript.instructions == "Be brief."
    assert list(transcript.tools) == ["refund"]
    assert transcript.notes == []


def test_traces_are_joined_by_their_session_and_not_by_their_project():
    turns = [observation(n, "GENERATION", [said("user", f"Q{n}")], "A", traceId=f"t{n}") for n in (1, 2)]
    log = [{"trace": {"sessionId": "s"}, "observations": [each]} for each in turns]
    assert outline(only(log)) == [("Q1", ["A"]), ("Q2", ["A"])]
    runs = [run(n, "llm", {"messages": [said("user", f"Q{n}")]}, DONE, trace_id=f"t{n}") for n in (1, 2)]
    assert len(read(runs)) == 2


def test_a_request_on_the_side_is_no_turn_of_the_session():
    title = observation(4, "GENERATION", "Write a title", "Refund")
    log = {"trace": {"sessionId": "s"}, "observations": [*OBSERVATIONS, title]}
    assert list(map(outline, read(log))) == [REFUNDED, [("Write a title", ["Refund"])]]


def test_a_root_run_alone_is_read_only_if_it_holds_the_whole_conversation():
    assert outline(only({**ROOT, "outputs": {"messages": [*ASKED, REFUND, RESULT, DONE]}})) == REFUNDED
    trace = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "bookmarked": False, "input": ASKED, "output": DONE}
    for log in (ROOT, trace):
        (problem,) = read(log)
        assert "Export its steps too" in problem.message


def test_messages_that_are_printed_as_one_text_are_refused():
    (problem,) = read(observation(1, "GENERATION", "system: Be brief.\nuser: Hi", "Hello"))
    assert "printed" in problem.message


def test_an_inspect_log_keeps_its_tools_attachments_and_errors(tmp_path):
    call = {"id": "a", "function": "refund", "arguments": {"order": 7}}
    failure = said("tool", "", tool_call_id="a", error={"type": "unknown", "message": "bank is down"})
    sample = {
        "id": "first",
        "epoch": 1,
        "target": "",
        "messages": [said("user", "attachment://x"), said("assistant", "", tool_calls=[call]), failure, DONE],
        "events": [{"event": "model", "tools": [TOOL["function"]]}],
        "attachments": {"x": "Refund 7"},
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", "{}")
        archive.writestr("samples/first_epoch_1.json", json.dumps(sample, indent=1))
    for log in ({"version": 2, "samples": [sample]}, log_text(packed.getvalue(), tmp_path / "a.eval")):
        transcript = only(log)
        assert outline(transcript) == [("Refund 7", [[("refund", {"order": 7}, "bank is down")], "Done."])]
        assert transcript.calls[0].is_error
        assert list(transcript.tools) == ["refund"]
    with pytest.raises(StudioError, match="cannot be read"):
        log_text(packed.getvalue()[:-30], tmp_path / "a.eval")
