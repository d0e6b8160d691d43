"""A batch: the cases that one save or one command runs."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from studio.domain.case import BrokenFixture, Case
from studio.domain.results import FixtureResult, Verdict
from studio.session.consent import Bill
from studio.store.history import OpenRun

Loaded = dict[str, Case | BrokenFixture]
"""What a fixture file gives: by key, each case or its problems."""


@dataclass(eq=False)
class Batch:
    cause: str
    bill: Bill
    remaining: set[str] = field(default_factory=set)
    """The keys of the cases that it has yet to finish. A newer batch can take some away."""
    queue: deque[str] = field(default_factory=deque)
    can_start_more: asyncio.Event = field(default_factory=asyncio.Event)
    loading: dict[str, asyncio.Task[Loaded]] = field(default_factory=dict)
    """By fixture, so that the cases of one file share one load."""
    results: dict[str, FixtureResult] = field(default_factory=dict)
    before: dict[str, Verdict] = field(default_factory=dict)
    """The verdicts that its results have replaced."""
    removed: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    """Cases that have stopped at a paid call."""
    stored: dict[str, OpenRun] = field(default_factory=dict)
    """Its row in the history of each project."""
    trials: int | None = None
    """In place of what the fixtures and the command line say."""
    may_rescore: bool = False
    is_recorded: bool = True
