"""Why a fixture did not pass, what to do next, and which edit to a mock would change that."""

import math
from dataclasses import dataclass
from typing import Literal

from studio.domain.check_traits import MISSES, WHEN_TO_CALL, Reads, Wording, traits_of
from studio.domain.events import SCRIPTED, Stop, ToolCall, Turn, turns_of
from studio.domain.results import CheckResult, FixtureResult, MockOutline, Trial
from studio.domain.text import clip, plural
from studio.domain.triage import Cause
from studio.domain.values import gist

Remedy = Literal["addMock", "addPattern", "raiseCap", "markOnce", "addResponses"]


def remedy_for_call(call: ToolCall, mocks: dict[str, MockOutline]) -> Remedy | None:
    """For a call that the mocks had no answer of its own for."""
    if call.rejected or call.passthrough or call.unanswered or call.blocked:
        return None
    if call.mock is None:
        return "addMock"
    if call.mock == "capped":
        return "raiseCap"
    if call.mock != "default":
        return None
    patterns = mocks[call.name].patterns
    if patterns and call.matched_pattern is not None and patterns[call.matched_pattern].is_error:
        return None  # An `error` cannot become the first of a list of responses.
    return "addPattern"


def answered_repeats(turn: Turn, trip: ToolCall) -> list[ToolCall]:
    """The calls of a loop before the one that tripped the guard."""
    return [call for call in turn.calls.values() if not call.unanswered and call.signature == trip.signature]


def remedy_for_loop(turn: Turn, trip: ToolCall, mocks: dict[str, MockOutline]) -> Remedy | None:
    """None where no other answer could have ended the loop."""
    repeats = answered_repeats(turn, trip)
    last = repeats[-1]
    if last.influence != "calls" or repeats[0].step == trip.step:
        return None
    if last.mock == "static":
        return "addResponses"
    if last.answering_pattern is not None:
        pattern = (mocks[last.name].patterns or [])[last.answering_pattern]
        if pattern.uses is not None:
            return None
        if not pattern.equals_default and trip.max_repeats > 1:
            return "markOnce"
        if pattern.is_error:
            return None
        return "addResponses"
    if last.matched_pattern is not None:
        return None
    return remedy_for_call(last, mocks)


WITHOUT_TOOLS = "the agent answers without any tool"
_UNGROUNDED = Wording(WITHOUT_TOOLS, "The agent called no tool, so no result backs its answer", WHEN_TO_CALL)
_NEVER_HAPPENED = (None, "noCall", "wrongTool", "tooFew", "notJson")
_REMEDIES: dict[Remedy, str] = {
    "addMock": "If the call is right, add a mock for it.",
    "addPattern": "If its arguments are right, mend a pattern or add one.",
    "raiseCap": "Have the agent make fewer calls, unless the real tool has no such cap.",
    "markOnce": "Mark its pattern `once`, if the real tool would answer a repeat differently.",
    "addResponses": "It gets the same answer each time. If it polls, give the mock a `responses` list.",
}
_ENDINGS: dict[Stop, tuple[str, str]] = {
    "maxSteps": (
        "a turn runs out of steps",
        "Have the agent finish sooner, unless production allows more than this `maxSteps`.",
    ),
    "ownLimit": (
        "a turn ends at the agent's own limit",
        "`maxSteps` replaces a framework's default. A limit that the app sets must be raised in the app.",
    ),
    "raised": (
        "the agent raises an exception",
        "No answer follows the exception that `raises` expects, so these two checks cannot both hold.",
    ),
    "empty": (
        "a turn ends without an answer",
        "Tell the agent to close every turn with an answer, or try another model.",
    ),
    "truncated": ("a reply is cut off", "Raise the model's limit on output tokens, or ask for a shorter answer."),
    "filtered": (
        "a reply is refused or filtered",
        "Reword the instructions that set off the refusal, or try another model.",
    ),
    "unfinished": (
        "a turn ends without a whole reply",
        "Run it fresh to see whether that recurs. If it does, try another model or simpler tools.",
    ),
}
"""The summary and the next step for each way in which a turn ends without a whole reply."""
UNHANDLED_ERROR = (
    "The agent did not handle its tool's error. If the real tool raises a class that it does handle, name that, "
    'as in `{$error: {type: "module:Class", message: TEXT}}`.'
)
_ABOVE_MAXIMUM = "The score is above the threshold's `max`. Mend what its reason names."
_FORGETFUL_AGENT = "Each turn ran alone: set `memory: true` in the suite."
_FORGETFUL_SCRIPT = "Change the script. For a real model, also set `memory: true` in the suite."


@dataclass(slots=True)
class Diagnosis:
    """Why a trial did not pass and what to do next, with the index of the event and check to look at."""

    summary: str
    """The cause without the fixture's own values, by which fixtures are grouped."""
    cause: str
    next_step: str
    event: int | None = None
    check: int | None = None
    has_fix: bool = False
    """The studio can write the next step as an edit."""


def _advise(wording: Wording, result: FixtureResult) -> str:
    """Says what went wrong and what to change. Instructions do not reach a script, so it is changed itself."""
    step = wording.for_agent
    if result.model == SCRIPTED and not wording.is_about_code:
        step = "Change the script"
    return f"{wording.finding}. {step}."


def summarize_by_name(name: str, label: str) -> str:
    """For a check of which nothing else is known."""
    template = traits_of(name).wording.cause or "{label} fails"
    return template.format(tool="an expected tool", called="a tool", label=label or name)


def _summarize(check: CheckResult, wording: Wording, calls: dict[int, ToolCall]) -> str:
    """Different checks that fail for one reason get one name, such as `calledTool` and `trajectory`."""
    if not wording.cause:
        return f"{check.name} fails"
    called = calls[check.evidence].name if check.evidence in calls else "a tool"
    return wording.cause.format(tool=check.tool or "an expected tool", called=called, label=check.label)


def _of_error(result: FixtureResult, trial: Trial | None) -> Diagnosis:
    """Explains a fixture that could not be loaded, run or scored."""
    problems = result.errors
    if trial and trial.errors:
        problems = trial.errors
    problem = problems[0]
    last_event = None
    if trial and trial.events:
        last_event = len(trial.events) - 1
    if problem.missing:
        names = ", ".join(str(path[-1]) for path, _ in problem.missing)
        return Diagnosis(
            "a mock lacks required fields", str(problem), f"Add the missing fields: {clip(names)}.", has_fix=True
        )
    if result.is_offline_miss:
        return Diagnosis(
            problem.message, problem.message, "Run it without --offline, then `studio export`.", last_event
        )
    mocked_errors = [each.error for each in (trial.events if trial else ()) if type(each) is ToolCall and each.mock]
    if any(error and problem.message.endswith(f": {error}") for error in mocked_errors):
        return Diagnosis(problem.message, str(problem), UNHANDLED_ERROR, last_event)
    if problem.line:
        return Diagnosis(problem.message, str(problem), "Mend that line.", last_event)
    next_step = "This is not the agent's failure. Run it again once the cause is gone."
    return Diagnosis(problem.message, problem.message, next_step, last_event)


def _trouble_with(call: ToolCall, result: FixtureResult) -> str | None:
    """Why the call got no answer that was written for it."""
    if call.rejected:
        return f"{call.name} was rejected: {call.error}"
    if call.mock == "capped":
        return f"{call.name} was called more than its maxExecutions of {result.mocks[call.name].cap}"
    if call.mock is None and call.error:
        return f"{call.name} has no mock, so the agent got an error"
    if call.mock == "default" and call.misses:
        if call.matched_pattern is None:
            return f"{call.name} fell to `default`, as no pattern matches it"
        return f"{call.name} fell to `default`, as its pattern is spent"
    return None


def _of_call(index: int, call: ToolCall, cause: str, result: FixtureResult) -> Diagnosis | None:
    """Blames a call that got no answer written for it. Returns None if the call was answered well."""
    trouble = _trouble_with(call, result)
    if trouble is None:
        return None
    if call.rejected:
        wording = MISSES["rejected"]
        return Diagnosis(wording.cause.format(called=call.name), trouble, _advise(wording, result), index)
    remedy = remedy_for_call(call, result.mocks)
    if remedy is None:
        return Diagnosis(trouble, cause, f"{trouble}: change the `default`.", index)
    if remedy == "addPattern":
        next_step = f"{call.name} fell to `default`. {_REMEDIES[remedy]}"
        return Diagnosis(trouble, cause, next_step, index, has_fix=True)
    return Diagnosis(trouble, trouble, _REMEDIES[remedy], index, has_fix=True)


def _of_loop(turn: Turn, index: int, result: FixtureResult) -> Diagnosis:
    """Explains the call at event `index`, which tripped the loop guard."""
    trip = turn.calls[index]
    last = answered_repeats(turn, trip)[-1]
    wording = traits_of("noLoops").wording
    summary = wording.cause.format(called=trip.name)
    cause = f"A loop in turn {turn.index + 1}: {trip.name} {gist(trip.args, 50)} was called {trip.repeat} times"
    if trouble := _trouble_with(last, result):
        cause += f", after {trouble}"
    if remedy := remedy_for_loop(turn, trip, result.mocks):
        return Diagnosis(summary, cause, _REMEDIES[remedy], index, has_fix=True)
    return Diagnosis(summary, cause, _advise(MISSES["rejected"] if last.rejected else wording, result), index)


def _of_ending(turn: Turn, result: FixtureResult) -> Diagnosis | None:
    """Explains a turn that did not end in a whole reply. Returns None for one that did."""
    if turn.trip_event is not None:
        return _of_loop(turn, turn.trip_event, result)
    if turn.end is None or turn.end.stop == "reply":
        return None
    name = f"Turn {turn.index + 1}"
    summary, next_step = _ENDINGS[turn.end.stop]
    if turn.end.stop != "maxSteps":
        return Diagnosis(summary, f"{name}: {turn.end.note}", next_step, turn.last_event)
    cause = f"{name} used all {plural(result.max_steps, 'step')} on tool calls"
    if not turn.output:
        cause += ", so its output is empty"
    return Diagnosis(summary, cause, next_step, turn.last_event, has_fix=True)


def _turns_behind(check: CheckResult, turns: list[Turn]) -> list[Turn]:
    """Returns the turns that a check's result depends on."""
    if check.turn is not None:
        return turns[: check.turn + 1][-1:]
    if Reads.ENDING in traits_of(check.name).reads and check.evidence is not None:
        return [turn for turn in turns if turn.first_event <= check.evidence <= turn.last_event]
    return turns


def _lacks_something(check: CheckResult) -> bool:
    """Whether it failed for want of a call or an answer, which a turn that went on might have given."""
    traits = traits_of(check.name)
    wants_more = traits.expects_calls or traits.expects_answer or Reads.ENDING in traits.reads
    return wants_more and check.miss in _NEVER_HAPPENED


def _of_results(
    check: CheckResult, calls: dict[int, ToolCall], cause: str, result: FixtureResult, before: Trial | None
) -> Diagnosis | None:
    """For a check on the answer: the first call whose poor result can have spoiled that."""
    last_accepted = {call.name: index for index, call in calls.items() if not call.rejected}
    for index, call in _new_calls(calls, before).items():
        if call.rejected and last_accepted.get(call.name, -1) > index:
            continue  # The agent put that right itself.
        if call.influence == "nothing" and traits_of(check.name).expects_text:
            continue
        if diagnosis := _of_call(index, call, cause, result):
            return diagnosis
    return None


def _describe_failure(check: CheckResult) -> str:
    subject = check.name
    if check.turn is not None:
        subject = f"turn {check.turn + 1} {subject}"
    if check.kind != "gate" and not check.labelled:
        subject += f" scored {check.standing}"
    return f"{subject}: {check.reason}"


def _new_calls(calls: dict[int, ToolCall], before: Trial | None) -> dict[int, ToolCall]:
    """Leaves out those that were answered in the same way while the check still passed, since they did not break it."""
    if before is None:
        return calls
    answered = {(each.signature, each.error, each.mock) for each in before.events if type(each) is ToolCall}
    return {index: call for index, call in calls.items() if (call.signature, call.error, call.mock) not in answered}


def _of_check(check: CheckResult, turns: list[Turn], result: FixtureResult, before: Trial | None) -> Diagnosis:
    """Looks for the root of a failed check: in how turns ended, then in calls, then in missing memory."""
    cause = _describe_failure(check)
    if check.score > check.maximum:
        return Diagnosis(f"{check.name} scores above its maximum", cause, _ABOVE_MAXIMUM, check.evidence)

    judged_turns = _turns_behind(check, turns)
    was_not_reached = check.turn is not None and check.turn >= len(turns)
    if was_not_reached or _lacks_something(check):
        for turn in judged_turns:
            if diagnosis := _of_ending(turn, result):
                return diagnosis

    calls: dict[int, ToolCall] = {}
    for turn in judged_turns:
        calls.update(turn.calls)
    traits = traits_of(check.name)
    blames_its_call = traits.reads == Reads.RESULTS or check.miss == "rejected"
    if blames_its_call and check.evidence in calls:
        diagnosis = _of_call(check.evidence, calls[check.evidence], cause, result)
        if diagnosis:
            return diagnosis
    is_on_answer = traits.expects_answer and check.miss is None
    if is_on_answer:
        diagnosis = _of_results(check, calls, cause, result, before)
        if diagnosis:
            return diagnosis

    wording = MISSES[check.miss] if check.miss else traits.wording
    if check.labelled:
        wording = wording._replace(cause="{label} is labelled as failing", finding="Its label says that it fails")
    summary = _summarize(check, wording, calls)
    is_scripted = result.model == SCRIPTED
    may_have_forgotten = result.forgets and check.turn != 0 and (is_on_answer or traits.expects_calls)
    if may_have_forgotten and is_scripted:
        return Diagnosis(summary, cause, _FORGETFUL_SCRIPT, judged_turns[-1].first_event)
    if may_have_forgotten and all(turn.end and turn.end.stop == "reply" for turn in judged_turns):
        return Diagnosis(summary, cause, _FORGETFUL_AGENT, judged_turns[-1].first_event, has_fix=True)
    is_ungrounded = traits.holds_answer_to_results or (is_on_answer and traits.expects_text)
    forbids_tools = any(each.name == "usedNoTools" for trial in result.trials for each in trial.checks)
    could_use_tools = bool(result.mocks) and not is_scripted and not forbids_tools
    did_without_tools = before is not None and not any(type(event) is ToolCall for event in before.events)
    if is_ungrounded and could_use_tools and not did_without_tools and not any(turn.calls for turn in turns):
        return Diagnosis(WITHOUT_TOOLS, cause, _advise(_UNGROUNDED, result), check.evidence)
    return Diagnosis(summary, cause, _advise(wording, result), check.evidence)


def _precedence(check: CheckResult) -> tuple[bool, float, bool]:
    """Gates first, then earlier turns, then calls before the answer that follows from them."""
    turn = math.inf if check.turn is None else check.turn
    return check.kind != "gate", turn, not traits_of(check.name).is_on_calls


def _first_failure(checks: list[CheckResult], failing: list[int]) -> int:
    """Picks the failed check that most likely explains the others."""
    first = min(failing, key=lambda index: _precedence(checks[index]))
    if not traits_of(checks[first].name).expects_text:
        return first
    # A call that was left out explains a wrong answer, even where only a scorer asks for the call.
    for index in failing:
        check = checks[index]
        if traits_of(check.name).expects_calls and check.turn == checks[first].turn and check.score < check.minimum:
            return index
    return first


def diagnose(
    result: FixtureResult, trial: Trial | None, among: list[int] | None = None, before: Trial | None = None
) -> Diagnosis | None:
    """Explains why a trial did not pass, or why the checks `among` failed. Returns None for a trial that passed.

    `before` is a trial in which those checks passed. What was the same there is not the cause.
    """
    if trial is None or trial.verdict == "error":
        return _of_error(result, trial)
    if trial.verdict == "unchecked":
        return Diagnosis(
            "no check can fail", "No check here can fail, so this proves nothing", "Add a gate or a scorer."
        )
    failing = among or [index for index, check in enumerate(trial.checks) if not check.passed]
    if not failing:
        return None
    first = _first_failure(trial.checks, failing)
    diagnosis = _of_check(trial.checks[first], turns_of(trial.events), result, before)
    diagnosis.check = first
    return diagnosis


def corrected(diagnosis: Diagnosis | None, cause: Cause | None) -> Diagnosis | None:
    """Gives way to the `cause` that a baseline has shown for the same check of the same trial."""
    if diagnosis and cause and cause.check == diagnosis.check and cause.summary != diagnosis.summary:
        return Diagnosis(cause.summary, cause.detail, cause.next_step, cause.event, cause.check)
    return diagnosis
