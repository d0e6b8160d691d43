import json

import pytest

from tests.support.project import CITY

FIXTURE = {"input": "In Oslo?", "mockTools": {"get_weather": "snow"}, "gates": ["changedNothing"]}
FUNCTION = {"name": "get_weather", "description": "The sky.", "parameters": CITY}
MCP = {"name": "get_weather", "description": "The sky.", "inputSchema": CITY, "annotations": {"readOnlyHint": True}}


def use_tools(project, listing):
    project.write("tools.json", json.dumps(listing, indent=1))
    project.suite(agent={"tools": "tools.json"})
    project.fixture(FIXTURE)


@pytest.mark.parametrize(
    ("listing", "verdict"),
    [
        ({"tools": [MCP]}, "passed"),
        ({"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}}, "passed"),
        ([FUNCTION], "failed"),
        ([{"type": "function", "function": FUNCTION}], "failed"),
    ],
)
def test_the_model_is_offered_the_files_tools_and_hints_are_read(lab, server, listing, verdict):
    use_tools(lab, listing)
    assert lab.result()["verdict"] == verdict
    assert server.requests[0].body["tools"] == [{"type": "function", "function": FUNCTION}]


@pytest.mark.parametrize(
    ("listing", "line", "message"),
    [
        ({"a": 1}, 1, "expected an MCP"),
        ([{"name": "a"}, {"title": "b"}], 5, "needs a `name`"),
        ([{"name": "a"}, {"name": "a"}], 5, "listed twice"),
        ([{"name": "a", "inputSchema": {"type": 7}}], 5, "not a valid JSON Schema"),
        ([{"name": "a", "annotations": {"readOnlyHint": "no"}}], 5, "true or false"),
    ],
)
def test_a_bad_tool_is_an_error_at_its_line(lab, listing, line, message):
    use_tools(lab, listing)
    error = lab.error()
    assert (error["file"], error["line"]) == ("tools.json", line)
    assert message in error["message"]


def test_the_file_is_watched(lab):
    use_tools(lab, [FUNCTION])
    with lab.watching() as watch:
        lab.write("tools.json", json.dumps([MCP]))
        assert (watch.first["verdict"], watch.verdicts()) == ("failed", {"s/a": "passed"})
