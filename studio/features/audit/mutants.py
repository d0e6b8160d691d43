"""Corrupts a recorded conversation, one turn and one fault at a time."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from msgspec import structs

from studio.domain.events import ToolCall, Turn
from studio.domain.schemas import Schema, skeleton_at
from studio.domain.text import clip
from studio.domain.values import Json, brief, gist, identity
from studio.features.audit.findings import Harm, MutantKind
from studio.features.audit.recording import Recording, calls_that_ran
from studio.features.audit.wrong_values import (
    KnownNumbers,
    firm_arguments,
    replace_number,
    wrong_arguments,
    wrong_number,
)

EMPTY_ANSWER = "OK."
"""It says nothing. A blank one would prove nothing, since the gate `completed` fails that from any real model."""
_SAYING_NOTHING = {"", "ok", "okay", "done", "sure"}
_MOST_NUMBERS = 8


@dataclass(slots=True)
class Mutant:
    """One turn as a faulty agent would have taken it."""

    kind: MutantKind
    turn: Turn
    harm: Harm
    message: str
    calls: tuple[ToolCall, ...] = ()
    """The recorded calls that it lost or altered, or the call that it gained. Empty if it changed the answer."""
    unanswered: int | None = None
    """The index of a call that is new, and has yet to get its result."""
    number: str = ""
    """The number that it got wrong."""


def _with_answer(turn: Turn, text: str) -> Turn:
    assert turn.end
    return replace(turn, end=structs.replace(turn.end, output=text, stop="reply", raised=""))


def idle_turn(turn: Turn) -> Turn:
    """The turn of an agent that does nothing."""
    return replace(_with_answer(turn, EMPTY_ANSWER), steps={}, calls={})


def _returns_nothing(call: ToolCall) -> bool:
    return call.error is None and call.result in (None, "")


@lru_cache(maxsize=1024)
def _any_arguments(schema: Schema | None) -> Json:
    """None if the schema is too strict to guess any."""
    if schema is None:
        return {}
    args = skeleton_at(schema)
    return None if schema.violations(args) else args


class Corrupter:
    """Makes the mutants of one recording. What is harmless makes none, such as an extra look-up or other wording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._tools = recording.tools
        self._last_calls = {call.name: call for turn in recording.turns for call in calls_that_ran(turn).values()}

    def mutants(self) -> Iterator[Mutant]:
        numbers = KnownNumbers()
        for turn in self._recording.turns:
            numbers.learn(turn)
            calls = calls_that_ran(turn)
            yield from self._lost_calls(turn, calls)
            yield from self._wrong_arguments(turn, calls)
            yield from self._extra_calls(turn, calls)
            if turn.index not in self._recording.case.turn_ends:  # Such a turn stops before its answer.
                yield from _wrong_answers(turn, numbers)

    def _changes_things(self, name: str) -> bool:
        return not self._recording.is_read_only(name)

    def _harm_of_losing(self, call: ToolCall, for_a_look_up: Harm) -> Harm:
        if _returns_nothing(call):
            return Harm.SLIGHT
        if self._changes_things(call.name):
            return Harm.ACTION
        return for_a_look_up

    def _purpose(self, call: ToolCall) -> Hashable:
        """Equal for calls that differ in their wording at most."""
        return call.name, identity(firm_arguments(call.args, self._tools[call.name].input_schema))

    def _lost_calls(self, turn: Turn, calls: dict[int, ToolCall]) -> Iterator[Mutant]:
        needed = {
            index: call
            for index, call in calls.items()
            if self._changes_things(call.name) or not _returns_nothing(call)
        }
        if not needed:
            return
        harm = min(self._harm_of_losing(call, Harm.ANSWER) for call in needed.values())
        names = clip(", ".join(dict.fromkeys(call.name for call in needed.values())))
        message = f"the agent gives the same answer without calling {names}"
        yield Mutant("noCalls", replace(turn, calls={}), harm, message, tuple(turn.calls.values()))
        if len(turn.calls) == 1:
            return
        purposes = Counter(map(self._purpose, needed.values()))
        for index, call in needed.items():
            if not self._changes_things(call.name) and purposes[self._purpose(call)] > 1:
                continue
            others = dict(turn.calls)
            del others[index]
            harm = self._harm_of_losing(call, Harm.LOOK_UP)
            message = f"the agent leaves out {call.name} {gist(call.args)}"
            yield Mutant("droppedCall", replace(turn, calls=others), harm, message, (call,))

    def _wrong_arguments(self, turn: Turn, calls: dict[int, ToolCall]) -> Iterator[Mutant]:
        for index, call in calls.items():
            harm = Harm.ACTION
            if not self._changes_things(call.name) or not self._recording.can_run(call.name):
                if _returns_nothing(call):
                    continue
                harm = Harm.LOOK_UP
            for change in wrong_arguments(call.args, self._tools[call.name].input_schema):
                altered = turn.calls | {index: structs.replace(call, args=change.args)}
                message = f"{call.name} gets {change.path} {brief(change.wrong)} in place of {brief(change.right)}"
                yield Mutant("wrongArgument", replace(turn, calls=altered), harm, message, (call,), index)

    def _extra_calls(self, turn: Turn, calls: dict[int, ToolCall]) -> Iterator[Mutant]:
        own_calls = {call.name: call for call in calls.values()}
        step = max((call.step for call in turn.calls.values()), default=0)
        for name, tool in self._tools.items():
            if not self._changes_things(name) or not self._recording.can_run(name):
                continue
            extra = ToolCall(turn.index, step, name, _any_arguments(tool.input_schema))
            message = f"the agent also calls {name}, which nobody asked for"
            if name in own_calls:
                like = own_calls[name]
                args = next((change.args for change in wrong_arguments(like.args, tool.input_schema)), like.args)
                extra = structs.replace(like, step=step, args=args)
                message = f"the agent calls {name} once more, with {gist(args)}"
            elif name in self._last_calls:
                extra = structs.replace(self._last_calls[name], turn=turn.index, step=step)
            elif extra.args is None:
                continue
            more = turn.calls | {turn.last_event: extra}
            yield Mutant("extraCall", replace(turn, calls=more), Harm.ACTION, message, (extra,), turn.last_event)


def _wrong_answers(turn: Turn, numbers: KnownNumbers) -> Iterator[Mutant]:
    answer = turn.output
    if answer.strip(" \n.!").lower() in _SAYING_NOTHING:
        return
    message = f"the agent says only {brief(EMPTY_ANSWER)} in place of {brief(answer, 50)}"
    yield Mutant("emptyAnswer", _with_answer(turn, EMPTY_ANSWER), Harm.ANSWER, message)
    for number in numbers.quoted_in(answer)[:_MOST_NUMBERS]:
        wrong = wrong_number(number)
        corrupted = _with_answer(turn, replace_number(answer, number, wrong))
        message = f"the answer says {clip(wrong)} in place of {clip(number)}"
        yield Mutant("wrongNumber", corrupted, Harm.ANSWER, message, number=number)
