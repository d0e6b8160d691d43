import pytest

from studio.domain.messages import Call
from studio.features.import_logs.tools import Sightings, describe_tool, seems_read_only
from studio.features.import_logs.transcripts import RecordedCall

READING = "get_order listInvoices web_search mcp__github__get_issue github_list_issues order_lookup calculator"
CHANGING = "get_or_create_user check_in list_add save_search mark_read shopping_list frobnicate send_weather 天気"


def test_only_a_name_that_plainly_reads_is_taken_for_read_only():
    assert [name for name in f"{READING} {CHANGING}".split() if seems_read_only(name, [])] == READING.split()
    assert not seems_read_only("query_db", [{"sql": "DELETE FROM users"}])


@pytest.mark.parametrize(
    ("name", "annotations", "is_read_only", "is_required"),
    [
        ("think", {}, True, False),
        ("ponder", {}, False, False),
        ("send_note", {}, False, True),
        ("frobnicate", {"readOnlyHint": True}, True, False),
        ("get_ticket", {"readOnlyHint": False}, False, True),
    ],
)
def test_a_tool_that_returns_nothing(name, annotations, is_read_only, is_required):
    call = RecordedCall(Call.read("", name, {"text": "this one looks odd"}), "")
    seen = Sightings({b"": {"annotations": annotations}})
    seen.add_call(call)
    recorded = describe_tool(name, seen, [])
    assert (recorded.tool.read_only, not recorded.is_scratchpad) == (is_read_only, is_required)
