import pytest

from studio.domain.problems import Invalid
from studio.domain.schemas import Schema, skeleton_at
from tests.support.model_server import call, say

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("document", "good", "bad"),
    [
        ({"format": "date"}, "2026-01-15", "next Tuesday"),
        ({"format": "date-time"}, "2026-01-15T09:00:00", "2026-01-15"),
        ({"format": "time"}, "09:30", "noon"),
        ({"format": "duration"}, "PT1.5S", "a while"),
        ({"format": "uuid", **DRAFT_7}, "00000000-0000-0000-0000-000000000000", "abc"),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"$ref": "#/$defs/a", "nullable": True, "$defs": {"a": {"type": "string"}}}, None, 1),
        ({"type": "OBJECT", "properties": {"type": {"type": "INTEGER"}}}, {"type": 1}, {"type": "a"}),
        ({"type": "ARRAY", "items": {"type": "STRING"}, "minItems": "1"}, ["a"], []),
        ({"type": "OBJECT", "const": {"type": "DATA"}}, {"type": "DATA"}, {"type": "data"}),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a,b"),
        ({"pattern": r"^[.-\d a-c]{2}$"}, "-b", "-z"),
        ({"pattern": r"^{\w+}$"}, "{a}", "a"),
        ({"patternProperties": {r"^[\w-.]+$": {"type": "integer"}}}, {"a-b": 1}, {"a-b": "x"}),
    ],
)
def test_a_dialect_is_validated(document, good, bad):
    schema = Schema(document)
    assert schema.explain(good) is None
    assert schema.explain(bad)


def test_an_unknown_type_is_refused_by_name():
    with pytest.raises(Invalid, match='unknown type "dict"') as raised:
        Schema({"properties": {"a": {"type": "dict"}}})
    assert raised.value.path == ("properties", "a", "type")


def test_a_skeleton_fits_a_dialect():
    schema = Schema({"type": "OBJECT", "required": ["n"], "properties": {"n": {"type": "INTEGER"}}})
    assert skeleton_at(schema) == {"n": 0}


def test_the_model_gets_the_schema_as_written(lab, server):
    written = {"type": "OBJECT", "properties": {"day": {"type": "STRING", "format": "date", "nullable": True}}}
    lab.suite(agent={"tools": {"book": {"inputSchema": written}}})
    lab.fixture({"input": "Go", "mockTools": {"book": "ok"}})
    server.queue = [call("book", day=None), call("book", day="next Tuesday"), say("Done.")]
    accepted, rejected = lab.result()["turns"][0]["toolCalls"]
    assert accepted["result"] == "ok"
    assert "date" in rejected["error"]
    assert server.requests[0].body["tools"][0]["function"]["parameters"] == written
