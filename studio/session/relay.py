"""Sends a session's news to the UI, in batches so that a large run costs few repaints."""

import asyncio
import os
from contextlib import suppress

from msgspec import Raw

from studio.domain.events import Event
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, check_keys
from studio.domain.settings import Settings
from studio.domain.values import encode
from studio.reports.summary import what_changed
from studio.session import protocol
from studio.session.batch import Batch
from studio.session.listener import Listener
from studio.session.session import Session

_ON_SCREEN_SECONDS = 0.025
_BACKGROUND_SECONDS = 0.15


class Relay(Listener):
    asks = True

    def __init__(self, settings: Settings, descriptor: int) -> None:
        self.session = Session(settings, self, watching=True)
        self.previous: dict[str, FixtureResult] = {}
        """For each fixture, the last graded result before its latest result."""
        self.answer: asyncio.Future[bool] | None = None
        self._graded: dict[str, FixtureResult] = {}
        self._output = os.fdopen(descriptor, "wb")
        self._updates: list[protocol.Update] = []
        self._timer: asyncio.TimerHandle | None = None
        self._must_send_list = False
        self._shown: tuple[list[Event], int] = ([], 0)

    def send(self, update: protocol.Update | None, within: float = _BACKGROUND_SECONDS) -> None:
        if update:
            self._updates.append(update)
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + within:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(within, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        updates, self._updates, self._timer = self._updates, [], None
        if self._must_send_list:
            self._must_send_list = False
            updates.insert(0, protocol.Listed(self.session.listed_cases()))
        budget = self.session.consent.budget
        updates.append(protocol.Spent(budget.usage, budget.requests, budget.paid_in_flight))
        with suppress(OSError):  # The UI has gone; its closed input ends this process.
            self._output.write(encode(updates) + b"\n")
            self._output.flush()

    def list_changed(self) -> None:
        self._must_send_list = True
        self.send(None, _ON_SCREEN_SECONDS)

    def queued(self, ids: list[str]) -> None:
        self.send(protocol.Queued(ids), _ON_SCREEN_SECONDS)

    def started(self, fixture: str) -> None:
        self.send(protocol.Started(fixture))

    def cancelled(self, ids: list[str]) -> None:
        self.send(protocol.Cancelled(ids), 0)

    def outdated(self, ids: list[str]) -> None:
        self.send(protocol.Outdated(ids), 0)

    def watching_changed(self, is_watching: bool) -> None:
        self.send(protocol.Watching(is_watching), 0)

    def progressed(self, fixture: str, events: list[Event], again: bool = False) -> None:
        start = self._shown[1] if self._shown[0] is events and not again else 0
        self._shown = events, len(events)
        self.send(protocol.Progressed(fixture, start, self.session.redacted(events[start:])), _ON_SCREEN_SECONDS)

    def streamed(self, fixture: str, text: str) -> None:
        if self._updates and isinstance(self._updates[-1], protocol.Streamed):
            self._updates.pop()
        self.send(protocol.Streamed(fixture, self.session.redacted(text)), _ON_SCREEN_SECONDS)

    def _previous_of(self, result: FixtureResult) -> FixtureResult | None:
        previous = self._graded.get(result.key)
        if previous is None:
            with suppress(StudioError):
                previous = self.session.workspaces[self.session.cases[result.key].file.root].history.last_graded(
                    result.key
                )
        if previous:
            self.previous[result.key] = previous
        if result.verdict != "error":
            self._graded[result.key] = result
        return previous

    def finished(self, result: FixtureResult) -> None:
        previous = self._previous_of(result)
        checks = trial.checks if previous and (trial := previous.telling_trial) else []
        update = protocol.Finished(
            result.key,
            result.verdict,
            result.score,
            previous.score if previous else None,
            {key: check.score for key, check in zip(check_keys(checks), checks, strict=True)},
            result.tags,
            result.flaky,
            bool(result.trials),
            Raw(encode(result)),
        )
        self.send(update, _ON_SCREEN_SECONDS if result.key == self.session.focus else _BACKGROUND_SECONDS)

    def settled(self, batch: Batch) -> None:
        if batch.results or batch.removed:
            self.send(protocol.Settled(what_changed(batch.cause, batch.results, batch.before)))
            self._flush()

    def spent(self) -> None:
        # Should this process die, the next one must know exactly how much of --max-calls is left.
        if self.session.settings.max_calls is None:
            self.send(None)
        else:
            self._flush()

    def notice(self, text: str) -> None:
        self.send(protocol.Notice(self.session.redacted(text)), 0)

    async def approve(self, question: str) -> bool:
        self.answer = asyncio.get_running_loop().create_future()
        self.send(protocol.Question(question), 0)
        try:
            return await self.answer
        finally:
            self.send(protocol.Question(None), 0)
