"""Accepting, tagging and skipping on a real session, without the UI."""

import codecs
from contextlib import asynccontextmanager

import pytest

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.features.accept.accepting import Accepting
from studio.features.fixes.fixing import Fixing
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.engine.test_environment import WORLD
from tests.support.model_server import say

OSLO = "{name: get_weather, args: {city: Oslo}}"
ROME = "{name: get_weather, args: {city: Rome}}"
BERN = "{name: get_weather, args: {city: Bern}}"
MONDAY = "{name: get_weather, args: {city: Oslo, day: Monday}}"
TIME = "{name: get_time, args: {}}"
NEWS = "{name: get_news, args: {}}"


@pytest.fixture(autouse=True)
def three_tools(project):
    project.agent["tools"] |= {"get_time": {}, "get_news": {}, "unmocked": {}}
    project.suite(mockTools={"get_weather": "sun", "get_time": "noon", "get_news": "none"})


def script(agent):
    """A script from the calls that an agent makes, or from what it says."""
    if isinstance(agent, str):
        return f"script:\n  - text: '{agent}'\n"
    return "script:\n" + "".join(f"  - toolCalls: [{call}]\n" for call in agent) + "  - text: Done.\n"


def fixture(check, agent, under="gates"):
    return f"input: Hi # asked\n{under}:\n  # why\n  - {check} # kept\n{script(agent)}"


@asynccontextmanager
async def sitting(**settings):
    session = Session(Settings(**settings), Listener())
    session.discover()
    session.run_all("opened")
    await session.wait()
    try:
        yield session, Accepting(session)
    finally:
        await session.close()


async def verdict_after(session, path):
    rerun_affected(session, {str(path)})
    await session.wait()
    return session.results["s/a"].verdict


def weather(options):
    return f"calledTool: {{name: get_weather, {options}}}"


def city(condition):
    return weather(f"mustIncludeParams: {{city: {condition}}}")


@pytest.mark.parametrize(
    ("check", "agent", "accepted", "wrong_agent"),
    [
        (city("Oslo"), [ROME], [city("Rome")], [OSLO]),
        (f"madeCalls: [{OSLO}]", [ROME], [f"madeCalls: [{ROME}]"], [OSLO]),
        (f"madeCalls: [{OSLO}]", [MONDAY], [f"madeCalls: [{MONDAY}]"], [OSLO]),
        (f"madeCalls: [{OSLO}]", [OSLO, ROME], [f"madeCalls: [{OSLO}, {ROME}]"], [OSLO]),
        (f"madeCalls: [{OSLO}]", [], ["changedNothing"], [OSLO]),
        ("changedNothing", [OSLO], [f"madeCalls: [{OSLO}]"], [ROME]),
        (city("{oneOf: [Oslo]}"), [ROME], [city("{oneOf: [Oslo, Rome]}")], [BERN]),
        (city("{contains: osl}"), [ROME], [city("{contains: Rome}")], [OSLO]),
        (weather("times: 3"), [OSLO, ROME], [weather("times: 2")], [OSLO]),
        (weather("atMost: 2"), [OSLO, ROME, BERN], [weather("atMost: 3")], [OSLO, ROME, BERN, MONDAY]),
        (weather("times: 1, atMost: 1"), [OSLO, ROME], [weather("times: 2, atMost: 2")], [OSLO]),
        (weather("mustIncludeParams: [day]"), [OSLO], [weather("mustIncludeParams: {day: {isNull: true}}")], [MONDAY]),
        (
            weather("exactParams: true, mustIncludeParams: {city: Oslo}"),
            [MONDAY],
            [weather("exactParams: true, mustIncludeParams: {city: Oslo, day: Monday}")],
            [OSLO],
        ),
        ("calledTool: get_weather", [TIME], ["calledTool: get_time", "didNotCall: get_weather"], [NEWS]),
        ("calledTool: get_weather", [], ["usedNoTools"], [OSLO]),
        ("didNotCall: get_weather", [OSLO], [city("Oslo")], [ROME]),
        ("usedNoTools", [TIME], ["calledTool: get_time", "maxToolCalls: 1"], [TIME, NEWS]),
        ("maxToolCalls: 1", [TIME, NEWS], ["maxToolCalls: 2"], [TIME, NEWS, OSLO]),
        ("toolOrder: [get_time, get_news]", [NEWS, TIME], ["toolOrder: [get_news, get_time]"], [TIME, NEWS]),
        ("toolOrder: [get_time, get_news]", [NEWS], ["toolOrder: [get_news]", "didNotCall: get_time"], [TIME, NEWS]),
        (f"trajectory: [{OSLO}, get_time]", [TIME, ROME], [f"trajectory: [get_time, {ROME}]"], [TIME, OSLO]),
        (
            "trajectory: {mode: strict, calls: [get_time]}",
            [NEWS, TIME],
            ["trajectory: {mode: strict, calls: [get_news, get_time]}"],
            [TIME],
        ),
        (
            "trajectory: {mode: subset, calls: [get_time]}",
            [NEWS],
            ["trajectory: {mode: subset, calls: [get_time, get_news]}"],
            [OSLO],
        ),
        ("equals: Yes.", "No.", ["equals: No."], "Yes."),
        ("includes: 72 degrees", "Oslo has 68 degrees today.", ["includes: 68 degrees"], "Oslo has 72 degrees today."),
        ("includes: confirmed", "Sorry. I cannot confirm it.", ["includes: I cannot confirm it"], "It is confirmed."),
        ("excludes: sorry", "I am sorry.", ["includes: sorry"], "Fine."),
        ("similarity: Rain all day", "Sun at noon", ["similarity: Sun at noon"], "Rain all day"),
        ("output: {a: 1, b: {gt: 5, lt: 9}}", '{"a": 2, "b": 4}', ["output: {a: 2, b: {gte: 4, lt: 9}}"], '{"a": 2}'),
    ],
)
async def test_an_accepted_check_expects_what_happened_and_fails_another_agent(
    project, check, agent, accepted, wrong_agent
):
    path = project.fixture(fixture(check, agent))
    async with sitting() as (session, bulk):
        draft = await bulk.draft(["s/a"], None)
        assert draft.refusals == {}
        draft.only(["s/a"]).save()
        further = "".join(f"  - {entry}\n" for entry in accepted[1:])
        assert path.read_text() == fixture(accepted[0], agent).replace("script:", further + "script:")
        assert await verdict_after(session, path) == "passed"
        project.edit(path, script(agent), script(wrong_agent))
        assert await verdict_after(session, path) == "failed"


async def test_checks_of_one_tool_each_keep_a_call_of_their_own(project):
    gates = "".join(f"      - {city(name)}\n" for name in ("Oslo", "Paris", "Lyon"))
    path = project.fixture(f"turns:\n  - input: Hi\n    gates:\n{gates}{script([OSLO, ROME, BERN])}")
    expected = path.read_text().replace("Paris", "Rome").replace("Lyon", "Bern")
    async with sitting() as (_, bulk):
        draft = await bulk.draft(["s/a"], None)
        draft.only(["s/a"]).save()
    assert path.read_text() == expected


async def test_of_several_fixtures_only_the_cause_is_accepted(project):
    path = project.fixture(fixture(f"{city('Oslo')}\n  - didNotCall: get_news", [ROME, NEWS]))
    listing = project.fixture(fixture(f"madeCalls: [{OSLO}]", [ROME, NEWS]), "b")
    expected = [each.read_text().replace("Oslo", "Rome") for each in (path, listing)]
    async with sitting() as (session, bulk):
        draft = await bulk.draft(["s/a", "s/b"], None, causes_only=True)
        assert ["still fails" in edit.note for edit in draft.edits.values()] == [True, True]
        draft.only(["s/a", "s/b"]).save()
        assert [path.read_text(), listing.read_text()] == expected
        assert await verdict_after(session, path) == "failed"


async def test_a_check_that_failed_before_is_not_accepted_with_what_broke(project):
    path = project.fixture(fixture("includes: 72 degrees\n  - includes: umbrella", "It has 72 degrees."))
    project.fixture(fixture("equals: Snow.", "Sun."), "b")
    async with sitting() as (session, bulk):
        project.edit(path, "has 72", "has 68")
        await verdict_after(session, path)
        expected = path.read_text().replace("72", "68")
        draft = await bulk.draft(["s/a", "s/b"], None, causes_only=True)
        draft.only(["s/a"]).save()
    assert path.read_text() == expected


async def test_a_state_is_accepted_at_the_paths_that_differ(project):
    project.write("world.py", WORLD)
    project.suite(agent={"tools": {"add": {}}}, environment={"factory": "world:fresh"})
    path = project.fixture(fixture("state: {count: 1, padding: {contains: read}}", ["{name: add, args: {by: 2}}"]))
    expected = path.read_text().replace("count: 1", "count: 2")
    async with sitting() as (session, bulk):
        draft = await bulk.draft(["s/a"], None)
        draft.only(["s/a"]).save()
        assert path.read_text() == expected
        assert await verdict_after(session, path) == "passed"
        project.edit(path, "count: 2", "cuont: 2")
        await verdict_after(session, path)
        assert "the state has no cuont" in (await bulk.draft(["s/a"], None)).refusals["s/a"]


async def test_a_near_miss_moves_the_threshold(project):
    path = project.fixture(
        fixture("similarity: It is sunny in Oslo\n    threshold: 0.95", "It is sunny in Oslo now", "scorers")
    )
    async with sitting() as (session, bulk):
        draft = await bulk.draft(["s/a"], None)
        draft.only(["s/a"]).save()
        assert "Oslo\n    threshold: 0.9 # kept\n" in path.read_text()
        assert await verdict_after(session, path) == "passed"


async def test_what_cannot_be_accepted_says_why_and_the_rest_goes_on(project):
    project.suite(mockTools={"get_weather": "sun"}, gates=[{"excludes": "secret"}])
    cases = {
        "It does not load": "input: [",
        "looped on get_weather": fixture("usedNoTools", [OSLO] * 3),
        "unmocked has no mock": fixture("usedNoTools", ["{name: unmocked, args: {}}"]),
        "the call was rejected": fixture("calledTool: get_weather", ["{name: get_weather, args: {}}"]),
        "Every fixture has this gate": "metadata: {maxSteps: 1}\n" + fixture("usedNoTools", [OSLO, ROME]),
        "it comes from suites/s/suite.yaml": fixture("usedNoTools", "A secret."),
        "through an anchor": fixture("includes: &word snow", "Sun.") + "description: *word\n",
        "regular expression": fixture("matches: sn.w", "Sun."),
        "passes already": fixture("usedNoTools", "Sun."),
        "It ended in an error": "input: Hi\ngates: [usedNoTools]\nscript: [{toolCalls: [" + OSLO + "]}]\n",
        "stale": fixture("equals: Snow.", "Sun."),
        "unsaved text": fixture("equals: Snow.", "Sun."),
    }
    paths = {reason: project.fixture(text, reason.replace("/", " ")) for reason, text in cases.items()}
    project.fixture(fixture("equals: Snow.", "Sun."))
    async with sitting() as (session, bulk):
        project.edit(paths["stale"], "Sun.", "Hail.")
        draft = await bulk.draft(list(session.cases), str(paths["unsaved text"]))
    assert list(draft.edits) == ["s/a"]
    for reason, path in paths.items():
        assert reason in draft.refusals[f"s/{path.stem}"]


@pytest.mark.parametrize(("replies", "reason"), [(["Snow.", "Sun."], "1 of 2 pass"), (["Hail.", "Sun."], "what fits")])
async def test_trials_that_disagree_are_not_accepted(lab, server, replies, reason):
    left = list(replies)
    server.behaviour = lambda seen: say(left.pop())
    lab.fixture("input: Hi\ngates: [{equals: Snow.}]\ntrials: 2\n")
    async with sitting() as (_, bulk):
        assert reason in (await bulk.draft(["s/a"], None)).refusals["s/a"]


@pytest.mark.parametrize(("score", "refusal"), [(1, None), (0.2, "a judge gave this score")])
async def test_a_judge_is_neither_asked_again_nor_overruled(lab, server, score, refusal):
    server.behaviour = lambda seen: say(f'{{"reason": "So it is.", "score": {score}}}')
    lab.configure(judge="lab:judge")
    lab.suite(agent={"model": "scripted"})
    lab.fixture("input: Hi\ngates: [{calledTool: get_weather}]\nscorers: [{judge: It is kind.}]\n" + script("Hi."))
    async with sitting() as (_, bulk):
        server.take()
        draft = await bulk.draft(["s/a"], None)
    assert server.take() == []
    if refusal:
        assert refusal in draft.refusals["s/a"]
    else:
        assert "+gates: [usedNoTools]" in draft.edits["s/a"].diff()


async def test_a_save_and_its_undo_keep_the_bytes_and_are_all_or_nothing(project):
    text = fixture("equals: Snow.", "Sun.")
    original = codecs.BOM_UTF8 + text.replace("\n", "\r\n").replace("asked\r\n", "asked\n").encode()
    first = project.fixture(original)
    second = project.fixture(text, "b")
    async with sitting() as (_, bulk):
        draft = await bulk.draft(["s/a", "s/b"], None)
        project.edit(second, "asked", "mine")
        with pytest.raises(StudioError, match=r"b\.yaml has been edited since"):
            draft.only(["s/a", "s/b"]).save()
        assert first.read_bytes() == original
        project.edit(second, "mine", "asked")
        saved = draft.save()
        assert first.read_bytes() == original.replace(b"Snow.", b"Sun.")
        project.edit(second, "asked", "mine")
        with pytest.raises(StudioError, match="yaml has been edited since"):
            saved.undo()
        project.edit(second, "mine", "asked")
        assert b"Snow." not in first.read_bytes()
        saved.undo()
        assert (first.read_bytes(), second.read_text()) == (original, text)


async def test_a_file_that_cannot_be_written_takes_the_others_back(project, monkeypatch):
    text = fixture("equals: Snow.", "Sun.")
    first = project.fixture(text)
    second = project.fixture(text, "b")
    async with sitting() as (_, bulk):
        draft = await bulk.draft(["s/a", "s/b"], None)
        monkeypatch.setattr("os.access", lambda path, mode: path != second)  # Root may write to any file.
        with pytest.raises(StudioError, match="yaml cannot be written"):
            draft.only(["s/a", "s/b"]).save()
    assert first.read_text() == text


async def test_a_tag_comes_and_goes_without_a_trace(project):
    text = "# header\n" + fixture("usedNoTools", "Sun.")
    first = project.fixture(text)
    second = project.fixture(f"tags:\n  - old # mine\n{text}", "b")
    async with sitting() as (session, _):
        draft = await Fixing(session).tag(["s/a", "s/b"], None, "1.10", is_removal=False)
        draft.only(["s/a", "s/b"]).save()
        assert first.read_text().startswith('# header\ntags: ["1.10"]\ninput')
        assert second.read_text().startswith('tags:\n  - old # mine\n  - "1.10"\n')
        draft = await Fixing(session).tag(["s/a", "s/b"], None, "1.10", is_removal=True)
        draft.only(["s/a", "s/b"]).save()
    assert (first.read_text(), second.read_text()) == (text, f"tags:\n  - old # mine\n{text}")


async def test_a_break_is_accepted_though_a_default_answered_before_it_too(project):
    project.suite(
        mockTools={"get_weather": {"patterns": [{"when": {"city": "Bern"}, "response": "x"}], "default": "sun"}}
    )
    text = fixture("includes: Done", [OSLO])
    project.fixture(text)
    project.process("run")
    path = project.fixture(text.replace("text: Done.", "text: Finished."))
    async with sitting() as (session, bulk):
        (await bulk.draft(["s/a"], None, causes_only=True)).save()
        assert await verdict_after(session, path) == "passed"
