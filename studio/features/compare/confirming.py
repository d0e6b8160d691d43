"""Marks the flips against the baseline, and confirms them: on request, or by itself where that is free."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from studio.domain.events import SCRIPTED
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.triage import Confirmation, Triage
from studio.features.compare.against_baseline import BaselineCheck
from studio.features.compare.flips import Flip
from studio.features.compare.marking import first_mark, flip_of, replies_of
from studio.features.compare.sides import Sides
from studio.session.session import Session

_QUIET_SECONDS = 0.5
"""Saves come in bursts, and the next one's verdict comes first."""


class _Marked(NamedTuple):
    flip: Flip
    baseline: FixtureResult
    conversation: object
    """While a rerun gives the same, what was found still holds."""
    confirmation: Confirmation


def _conversation(result: FixtureResult) -> object:
    grades = [(check.title, check.passed) for trial in result.trials for check in trial.checks]
    return result.agent, replies_of(result), grades


def _with(triage: Triage, confirmation: Confirmation) -> Triage:
    if confirmation.state == "flaky":
        return replace(triage, change="flaky", confirmation=confirmation)
    return replace(triage, confirmation=confirmation)


class Confirming:
    """At most one confirmation runs at a time. Any batch ends it, and its replies stay stored."""

    def __init__(
        self, session: Session, triages: dict[str, Triage], on_progress: Callable[[int, dict[str, Triage]], None]
    ) -> None:
        """It keeps `triages` up to date. `on_progress` gets how many flips wait, and the triages that have changed."""
        self._session = session
        self._triages = triages
        self._on_progress = on_progress
        self._marked: dict[str, _Marked] = {}
        self._tasks = session.background()
        self._may_start_unasked = True

    def triage(self, result: FixtureResult) -> Triage:
        """A new result against its baseline, with a mark if it is a flip that chance could explain."""
        key = result.key
        triage = self._session.triage(result)
        earlier = self._marked.pop(key, None)
        if not triage.has_broken and triage.change != "fixed":
            return triage
        baseline = self._session.baseline_of(key)
        history = self._session.history_of(key)
        flip = flip_of(result, baseline.result, triage) if baseline else None
        if not baseline or not history or not flip:
            return triage
        conversation = _conversation(result)
        confirmation = first_mark(result, baseline.result, history.agents)
        if earlier and earlier.baseline is baseline.result and earlier.conversation == conversation:
            confirmation = earlier.confirmation
        if confirmation is None:
            return triage
        self._marked[key] = _Marked(flip, baseline.result, conversation, confirmation)
        return _with(triage, confirmation)

    def _current(self) -> dict[str, _Marked]:
        unsettled = self._session.unsettled
        return {
            key: each for key, each in self._marked.items() if key in self._session.results and key not in unsettled
        }

    def _unconfirmed(self) -> list[str]:
        return [key for key, each in self._current().items() if each.confirmation.state == "unconfirmed"]

    def make_way(self) -> None:
        """For a batch, after which flips may be confirmed unasked."""
        self._tasks.stop()
        self._may_start_unasked = True

    def stop(self) -> None:
        self._tasks.stop()
        self._may_start_unasked = False

    def _start(self, keys: list[str], is_asked_for: bool) -> None:
        self._tasks.stop()
        self._tasks.start(self._run(keys, is_asked_for))

    async def start(self) -> None:
        """The user has asked. Raises StudioError if there is nothing to confirm."""
        if not self._session.is_idle:
            raise StudioError("Fixtures are still running. Confirm their flips when they have finished.")
        if keys := self._unconfirmed():
            self._start(keys, True)
            return
        for each in self._current().values():
            if each.confirmation.state == "unconfirmable":
                raise StudioError(f"Nothing can be confirmed: {each.confirmation.note}.")
        raise StudioError("There is no unconfirmed flip against the baseline.")

    def start_if_free(self) -> None:
        """With --max-calls, even free calls are not there to be used up unasked."""
        session = self._session
        if not self._marked or not self._may_start_unasked or not session.is_idle:
            return
        if session.settings.offline or session.settings.max_calls is not None:
            return
        if keys := list(filter(self._is_free, self._unconfirmed())):
            self._start(keys, False)

    def _is_free(self, key: str) -> bool:
        with suppress(StudioError, KeyError):
            providers = self._session.loader.project(self._session.cases[key].file.root).providers
            models = {each.model or SCRIPTED for each in (self._session.results[key], self._marked[key].baseline)}
            return all(providers[model.partition(":")[0]].spec.free for model in models - {SCRIPTED})
        return False

    async def _run(self, keys: list[str], is_asked_for: bool) -> None:
        await self._tasks.wait_for_stopped()
        if not is_asked_for:
            await asyncio.sleep(_QUIET_SECONDS)
        flips = [self._marked[key].flip for key in keys]
        waiting = set(keys)

        def on_done(key: str, confirmation: Confirmation | None) -> None:
            waiting.discard(key)
            if confirmation:
                self._take(key, self._session.redacted(confirmation))
            self._on_progress(len(waiting), {key: self._triages[key]} if confirmation else {})

        self._on_progress(len(waiting), {})
        try:
            async with Sides(self._session, "confirm") as sides:
                check = BaselineCheck(sides, len(self._current()), on_done)
                if is_asked_for:
                    await check.run(flips)
                else:
                    await check.run_unasked(flips)
        finally:
            self._on_progress(0, {})
        if is_asked_for or check.found["flaky"]:
            self._session.listener.concluded(check.summary())

    def _take(self, key: str, confirmation: Confirmation) -> None:
        self._marked[key] = self._marked[key]._replace(confirmation=confirmation)
        self._triages[key] = _with(self._triages[key], confirmation)
