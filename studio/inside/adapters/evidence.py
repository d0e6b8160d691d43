"""Tells the studio which of the model's calls a framework held, and did not pass on to the user's code.

Once that code has a call, only a mock's answer shows what became of it. So a decorator's refusal is no evidence.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .. import tools

Calls = Sequence[tuple[str, str | None]]
"""The name and id of each. Only those of a replaced tool, or of one that the framework does not have."""

_passed_on: set[str | None] = set()


def note_new(calls: Calls) -> None:
    """A provider may use an id again."""
    _passed_on.difference_update(call_id for _, call_id in calls)


def note_passed_on(call_id: str | None) -> None:
    _passed_on.add(call_id)


def report(calls: Calls) -> None:
    """The framework is done with these calls, or has paused."""
    for name, call_id in calls:
        if call_id not in _passed_on:
            tools.not_run(name, call_id)


@contextmanager
def deciding_on(calls: Calls) -> Iterator[None]:
    """Around the step in which a framework runs, refuses or pauses the calls of one reply."""
    note_new(calls)
    try:
        yield
    finally:
        report(calls)
