"""A batch: the cases that one save or one command runs."""

import asyncio
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from studio.domain.case import BrokenFixture, Case
from studio.domain.results import FixtureResult, Verdict
from studio.models.spending import Payee, RunState
from studio.store.history import OpenRun

Loaded = dict[str, Case | BrokenFixture]
"""What a fixture file gives: by key, each case or its problems."""


@dataclass(eq=False)
class Batch:
    cause: str
    run: RunState
    remaining: set[str]
    """The keys of the cases that it has yet to finish. A newer batch can take some away."""
    queue: deque[str] = field(default_factory=deque)
    can_start_more: asyncio.Event = field(default_factory=asyncio.Event)
    loading: dict[str, asyncio.Task[Loaded]] = field(default_factory=dict)
    """By fixture, so that the cases of one file share one load."""
    results: dict[str, FixtureResult] = field(default_factory=dict)
    before: dict[str, Verdict] = field(default_factory=dict)
    """The verdicts that its results have replaced."""
    removed: list[str] = field(default_factory=list)
    conversations: dict[str, int] = field(default_factory=dict)
    """How many trials each case has, once it is loaded."""
    held: list[str] = field(default_factory=list)
    """Cases that have stopped at a paid call."""
    needed_payees: set[Payee] = field(default_factory=set)
    likely_payees: set[Payee] = field(default_factory=set)
    """The paid judges and fallbacks of the held cases."""
    stored: dict[str, OpenRun] = field(default_factory=dict)
    """Its row in the history of each project."""
    is_approved: bool = False
    """The user agreed to pay for this very batch."""
    always_asks: bool = False
    """It pays nothing without a question of its own."""
    may_stop_early: bool = False
    """`conversations` holds the most that each case may take."""
    trials: int | None = None
    """In place of what the fixtures and the command line say."""
    is_opening: bool = False
    """It is the first of its session."""
    may_rescore: bool = False
    is_recorded: bool = True

    def count_conversations(self, keys: Iterable[str]) -> int:
        return sum(self.conversations.get(key, 1) for key in keys)
