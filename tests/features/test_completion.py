import sys
from contextlib import asynccontextmanager

import pytest

from studio.domain.settings import Settings
from studio.features.completion import Completing
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from studio.ui.widgets.completions import place_at
from tests.support.project import SCRIPTED

FIXTURE = "suites/s/fixtures/a.yaml"
WEATHER = {
    "description": "The weather.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name."},
            "day": {"enum": ["today", "next week, early"]},
            "near": {"$ref": "#/$defs/Spot"},
        },
        "$defs": {"Spot": {"type": "object", "properties": {"lat": {"type": "number"}}}},
    },
    "outputSchema": {"type": "object", "properties": {"sky": {"enum": ["sun", "rain"]}, "dry": {"type": "boolean"}}},
}
TOOLS = ["get_weather", "book"]
PARAMETERS = ["city: ", "day: ", "near: ", "near.lat: "]
PATTERN = "mockTools:\n  get_weather:\n    patterns:\n      - "


def place(text):
    """`¦` is the cursor."""
    before = text[: text.index("¦")].split("\n")
    return place_at(text.replace("¦", "").split("\n"), len(before) - 1, len(before[-1]))


@asynccontextmanager
async def completing(project):
    session = Session(Settings(), Listener())
    session.discover()
    session.run_all("opened")
    await session.wait()
    service = Completing(session)

    async def offered(text, file=FIXTURE):
        found = await service.at("s/a", str(project.root / file), *place(text)[0])
        return {inserted: about for _, inserted, about in found}

    try:
        yield offered, session
    finally:
        await session.close()


@pytest.fixture
def weather(project):
    project.suite(agent={"tools": {"get_weather": WEATHER, "book": {}}})
    project.fixture("input: [broken")
    return project


@pytest.mark.parametrize(
    ("text", "path", "slot", "taken"),
    [
        ("a: 1\nx¦\nb:\n  c: 2", "", "line", "a b"),
        ("a:\n  b: 1\n\n# c: 1\n  x¦", "a", "line", "b"),
        ("a:\n  - b: 1\n  - x¦\n    c: 1\n  - d: 1", "a -", "item", "c"),
        ("a:\n- b: 1\n  x¦", "a -", "line", "b"),
        ("a:\n- b: 1\nx¦", "", "line", "a"),
        ("a:\n  - b\n  x¦", "a", "line", ""),
        ("a: &one\n  'b c': x¦ # why", "a b c", "value", ""),
        ("a: [{b: 'x, }', x¦, c: [1]}]", "a -", "flow key", "b c"),
        ("a: {b: [1, {c: 2}, x¦", "a b -", "flow item", ""),
        ("a: {b: http://c,\n    d: x¦}", "a d", "value", ""),
        ("a: { b: 1 , x¦ }", "a", "flow key", "b"),
        ("a: {b: [never closed\nc:\n  x¦", "c", "line", ""),
        ("a: it's {not a mapping\nb: |\n  c: [\nx¦", "", "line", "a b"),
        ("a:\n" + "  - b: 1\n    c: 2\n" * 99 + "  - d:\n" + "      - e\n" * 99 + "    x¦", "a -", "line", "d"),
    ],
    ids=lambda value: value[:30],
)
def test_the_place_is_found_in_text_that_need_not_parse(text, path, slot, taken):
    found, typed = place(text)
    assert (" ".join(found.path), found.slot, " ".join(sorted(found.taken)), typed) == (path, slot, taken, "x")


@pytest.mark.parametrize(
    "text", ["# x¦", "a: 1 # x¦", "a: |\n  b:\n    x¦", "a: long\n  x¦", "x¦y", "x¦: 1", "a: {b: {c: 1}}¦"]
)
def test_comments_text_and_the_midst_of_a_word_are_no_place(text):
    assert place(text) is None


async def test_keys_checks_and_values_come_from_the_schema_of_the_file(weather):
    async with completing(weather) as (offered, _):
        keys = await offered("input: Hi\n¦\nscript: []")
        assert "gates: " in keys
        assert not {"input: ", "script: ", "agent: "} & keys.keys()
        checks = await offered("turns:\n  - gates:\n      - ¦")
        assert checks["noLoops"]
        assert checks["calledTool: "]
        assert {"- noLoops", "- calledTool: "} <= (await offered("gates:\n  ¦")).keys()
        assert {"noLoops", "{calledTool: "} <= (await offered("gates: [¦]")).keys()
        assert list(await offered("scorers:\n  - includes: a\n    ¦")) == ["threshold: "]
        assert list(await offered("gates:\n  - includes: {text: a, ¦")) == ["ignoreCase: "]
        assert list(await offered("gates:\n  - includes: {ignoreCase: ¦")) == ["true", "false"]
        assert "unordered" in await offered("gates:\n  - trajectory:\n      mode: ¦")
        assert "readOnly: " in await offered("agent:\n  tools:\n    a:\n      ¦", "suites/s/suite.yaml")
        assert "providers: " in await offered("¦", "studio.yaml")
        assert not await offered("¦", "suites/s/output.yaml")
        assert not await offered("nonsense:\n  ¦")


async def test_tools_and_their_fields_are_offered_though_the_fixture_is_broken(weather):
    async with completing(weather) as (offered, _):
        for text, expected in {
            "mockTools:\n  book: ok\n  ¦": ["get_weather: "],
            "gates:\n  - calledTool: ¦": TOOLS,
            "gates: [{didNotCall: {name: ¦": TOOLS,
            "gates:\n  - toolOrder: [book, ¦": TOOLS,
            "gates:\n  - madeCalls:\n      - name: ¦": TOOLS,
            "script:\n  - toolCalls: [¦": ["{name: ", "{args: ", *TOOLS],
            "script:\n  - toolCalls: [{name: get_weather, args: {city: a, ¦": ["day: ", "near: "],
            "script:\n  - toolCalls: [{name: get_weather, args: {near: {¦": ["lat: "],
            "script:\n  - toolCalls: [get_weather, {name: book, args: {¦": [],
            "script:\n  - when: {¦": ["get_weather.sky: ", "get_weather.dry: "],
            "gates:\n  - calledTool:\n      mustIncludeParams:\n        ¦\n      name: get_weather": PARAMETERS,
            "gates:\n  - calledTool: {name: get_weather, mustIncludeParams: [¦": ["city", "day", "near", "near.lat"],
            "gates:\n  - trajectory: [{name: get_weather, args: {¦": PARAMETERS,
            PATTERN + "when: {¦": PARAMETERS,
            PATTERN + "when: {day: ¦": ["today", '"next week, early"'],
            PATTERN + "when: {day: {oneOf: [today, ¦": ["today", '"next week, early"'],
            PATTERN + "response: {sky: sun, ¦": ["dry: "],
            PATTERN + "responses:\n          - sky: ¦": ["sun", "rain"],
            "mockTools: {get_weather: {default: {dry: ¦": ["true", "false"],
        }.items():
            assert list(await offered(text)) == expected, text
        assert (await offered("gates:\n  - calledTool: ¦"))["get_weather"] == "The weather."
        described = list((await offered(PATTERN + "when: {¦")).values())
        assert described == ["Its name.", "today, next week, early", "object", "number"]
        assert "contains: " in await offered(PATTERN + "when: {city: {¦")


async def test_the_tools_follow_the_suite_and_outlast_its_breaking(project):
    project.fixture(SCRIPTED)
    async with completing(project) as (offered, session):
        assert list(await offered("mockTools: {¦")) == ["get_weather: "]
        for agent in ({"tools": {"book": {}}}, {"nonsense": 1}):
            rerun_affected(session, {str(project.suite(agent=agent))})
            await session.wait()
            assert list(await offered("mockTools: {¦")) == ["book: "]


async def test_tools_that_the_agents_own_code_offered_are_known(project):
    project.write(
        "agent.py",
        """\
        import json, os, sys, urllib.request
        tool = {"name": "refund", "description": "Pays back.", "parameters": {"properties": {"order": {}}}}
        for line in sys.stdin:
            messages = [{"role": "user", "content": "Hello"}]
            body = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": tool}]}
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
            urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
            print(json.dumps({"output": "hi"}), flush=True)
        """,
    )
    project.write("suites/s/suite.yaml", {"agent": {"command": [sys.executable, "agent.py"], "provider": "scripted"}})
    project.fixture(SCRIPTED)
    async with completing(project) as (offered, _):
        assert await offered("gates:\n  - calledTool: ¦") == {"refund": "Pays back."}
        assert list(await offered("mockTools: {refund: {patterns: [{when: {¦")) == ["order: "]
