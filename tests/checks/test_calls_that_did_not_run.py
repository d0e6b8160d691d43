"""How rejected and blocked calls count."""

import pytest

from studio.checks.grading import mark_doubtful_calls
from studio.checks.listed_calls import MadeCalls
from studio.checks.tool_checks import CalledTool
from studio.domain.checks import PlacedCheck, Scope
from studio.domain.events import ToolCall, Turn, TurnEnded

GOOD = {"name": "get_weather", "args": {"city": "Oslo"}}
REJECTED = {"name": "get_weather", "args": {"day": "today"}}


def turn(index, **flags):
    calls = {index * 10 + 1: ToolCall(index, 0, "look", {}, **flags)} if flags else {}
    return Turn(index, "Hi", index * 10, index * 10 + 9, calls=calls, end=TurnEnded(index, "Done.", "reply"))


@pytest.mark.parametrize(("calls", "verdict"), [([REJECTED, GOOD], "passed"), ([GOOD, REJECTED], "failed")])
def test_a_rejected_change_is_forgiven_only_before_the_listed_call(project, calls, verdict):
    script = [*({"toolCalls": [call]} for call in calls), {"text": "Done."}]
    project.fixture(
        {"input": "Hi", "mockTools": {"get_weather": "sun"}, "script": script, "gates": [{"madeCalls": [GOOD]}]}
    )
    assert project.result()["verdict"] == verdict


@pytest.mark.parametrize(("blocked", "score"), [(False, 1), (True, 0)])
async def test_a_look_up_ahead_of_its_turn_counts_only_if_it_ran(blocked, score):
    check = MadeCalls.model_validate(["look"]).knowing(frozenset({"look"}), {})
    scope = Scope([turn(1)], earlier=[turn(0, blocked=blocked)])
    assert (await check.score(scope, None)).value == score


@pytest.mark.parametrize(("place", "doubts"), [(0, [False, True]), (1, [True, False]), (None, [False, False])])
def test_a_check_vouches_for_a_blocked_call_only_in_its_own_turn(place, doubts):
    turns = [turn(0, blocked=True), turn(1, blocked=True)]
    check = CalledTool.model_validate({"name": "look", "blocked": True})
    mark_doubtful_calls(turns, [PlacedCheck(check, "gate", place, 1, 1, None)], {})
    assert [call.may_have_run for each in turns for call in each.calls.values()] == doubts
