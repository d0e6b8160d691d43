"""Every writer of gates and patterns pins the values of a call, and none pins its free text."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from studio.domain.events import ToolCall, turns_of
from studio.domain.forks import TYPED
from studio.domain.mocks import Mock, Pattern, PlacedMock
from studio.domain.results import Trial
from studio.domain.settings import Settings
from studio.domain.suite import Tool
from studio.domain.values import identity
from studio.editing.expectations import Expectations
from studio.engine.mocks import _first_match
from studio.features.accept.accepting import draft_acceptance
from studio.features.audit.auditor import Auditor
from studio.features.audit.idle import IdleAudits
from studio.features.audit.recording import Recording
from studio.features.fixes.freezing import keep_as_mocks
from studio.features.fixes.remedies import add_gate, add_pattern
from studio.features.stored_replies.replay import replayed
from studio.features.what_if.keeping import add_typed_results
from studio.features.what_if.talking import suggested_gates
from studio.session.current import load_case
from tests.support.properties import examples

ADDRESS = {"address": "Flat 4, 221 Baker Street, London"}
SHIP = ADDRESS | {"message": "Thanks for waiting!"}
ANY_MESSAGE = ADDRESS | {"message": {"isNotNull": True}}
GATE = {"calledTool": {"name": "ship", "mustIncludeParams": ADDRESS}}


@pytest.fixture
def ship(project):
    """Runs a fixture whose agent ships once, and gives its case, its result and the call."""

    async def run(**fixture):
        project.suite(agent={"tools": {"ship": {}, "wait": {}}})
        script = [{"toolCalls": [{"name": "ship", "args": SHIP}]}, {"text": "Done."}]
        project.fixture(
            {"input": "Go.", "mockTools": {"ship": "sent"}, "gates": ["noLoops"], "script": script} | fixture
        )
        async with replayed(Settings()) as session:
            result = session.results["s/a"]
            (call,) = turns_of(result.trials[0].events)[0].calls.values()
            return await load_case(session, "s/a"), result, call

    return run


def written(edit, key):
    return yaml.safe_load(edit.after)[key]


@pytest.mark.parametrize(
    ("failing", "accepted"),
    [
        ({"didNotCall": "ship"}, GATE),
        ("usedNoTools", GATE),
        ("changedNothing", {"madeCalls": [{"name": "ship", "args": ANY_MESSAGE}]}),
        (
            {"madeCalls": [{"name": "ship", "args": {"address": "Oslo"}}]},
            {"madeCalls": [{"name": "ship", "args": ANY_MESSAGE}]},
        ),
        (
            {"calledTool": {"name": "ship", "exactParams": True, "mustIncludeParams": ADDRESS}},
            {"calledTool": {"name": "ship", "exactParams": True, "mustIncludeParams": ANY_MESSAGE}},
        ),
        (
            {"calledTool": {"name": "ship", "mustIncludeParams": ADDRESS | {"message": {"isNull": True}}}},
            {"calledTool": {"name": "ship", "mustIncludeParams": ANY_MESSAGE}},
        ),
        (
            {"trajectory": [{"name": "wait", "args": {"days": 1}}]},
            {"trajectory": [{"name": "ship", "args": ADDRESS}]},
        ),
    ],
)
async def test_accepting(ship, failing, accepted):
    case, result, _ = await ship(gates=[failing])
    assert written(draft_acceptance(case, result), "gates")[0] == accepted


async def test_a_gate_for_a_call_and_for_a_turn(ship):
    case, result, call = await ship()
    turns = turns_of(result.trials[0].events)
    assert written(add_gate(case, call), "gates")[-1] == GATE
    assert suggested_gates(case, turns, turns[0]) == [GATE]


async def test_a_gate_against_a_survivor_of_an_audit(ship):
    case, result, _ = await ship()
    async with replayed(Settings()) as session:
        recording = Recording.of(case, result.trials[0], session.runner)
        audit = await Auditor(recording, None).audit()
        survivor = next(each for each in audit.survivors if each.kind == "wrongArgument")
        edit = await IdleAudits(session, print).gate_against("s/a", survivor)
    assert written(edit, "gates")[-1] == GATE


@pytest.mark.parametrize(
    ("tested", "when"), [({"address": "Oslo"}, ADDRESS), ({"message": {"contains": "sorry"}}, SHIP)]
)
async def test_a_new_pattern_pins_wording_only_if_the_other_patterns_test_it(ship, tested, when):
    case, _, call = await ship(mockTools={"ship": {"patterns": [{"when": tested, "response": "a"}], "default": "b"}})
    assert written(add_pattern(case, call), "mockTools")["ship"]["patterns"][-1]["when"] == when


async def test_a_typed_result_and_a_real_one(ship):
    case, result, call = await ship()
    expected = [{"when": ADDRESS, "response": "sent"}]
    call.mock = TYPED
    data = {"mockTools": {"ship": "lost"}}
    add_typed_results(case, data, turns_of(result.trials[0].events))
    assert data["mockTools"]["ship"]["patterns"] == expected
    call.passthrough = True
    edit = keep_as_mocks(case, [Trial(0, "", "", [call])], ["ship"])
    assert written(edit, "mockTools")["ship"]["patterns"] == expected


def search(result, **args):
    return ToolCall(0, 0, "search", args, result)


def patterns(calls, others=()):
    return Expectations(Tool("search"), [call.args for call in (*calls, *others)]).narrow_patterns(calls, others)


def test_wordings_that_got_different_results_are_told_apart_by_closeness():
    calls = [search("30 days", query="refund policy"), search("free", query="shipping cost")]
    assert patterns(calls) == [
        {"when": {"query": {"isNotNull": True}}, "closestTo": {"query": "refund policy"}, "response": "30 days"},
        {"when": {"query": {"isNotNull": True}}, "closestTo": {"query": "shipping cost"}, "response": "free"},
    ]


def test_a_pattern_takes_no_call_that_is_left_to_the_mock():
    kept = [search("30 days", query="refund policy")]
    assert patterns(kept, [search("", query="refund policy", page=2)])[0]["when"] == {"page": {"isNull": True}}
    assert patterns(kept, [search("", query="shipping cost")])[0]["when"] == {"query": "refund policy"}


def test_free_text_is_found_inside_objects_and_lists():
    args = {"to": {"city": "Oslo", "zip": None}, "items": [{"id": 7, "note": "wrap it as a gift"}], "options": {}}
    pinned = Expectations(Tool("ship"), [args]).pinned(args)
    assert pinned == {"to.city": "Oslo", "items.0.id": 7, "options": {"equals": {}}}


TEXTS = st.sampled_from(["Oslo", "refund policy", "Thanks for waiting!", "So sorry about that"])
ITEM = st.fixed_dictionaries({}, optional={"id": st.just(1), "note": TEXTS})
ARGS = st.fixed_dictionaries(
    {}, optional={"query": TEXTS, "message": TEXTS, "to": ITEM, "items": st.lists(ITEM, max_size=2)}
)


@examples(200)
@given(arguments=st.lists(ARGS, min_size=1, max_size=4, unique_by=identity), kept=st.integers(1, 4))
def test_each_kept_call_gets_its_own_result_and_no_other_call_gets_one(arguments, kept):
    calls = [search(number, **args) for number, args in enumerate(arguments)]
    written = [Pattern.model_validate(each) for each in patterns(calls[:kept], calls[kept:])]
    mock = PlacedMock(Mock("patterns", None, written, None), None)
    matches = [_first_match(call, mock) for call in calls]
    assert [written[index].response for index in matches[:kept]] == [call.result for call in calls[:kept]]
    assert set(matches[kept:]) <= {None}
