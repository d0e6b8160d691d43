"""Audits passing results while the session has nothing else to do."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec import Raw

from studio.domain.case import Case, outcomes_by_id
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.values import encode
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.session.changes import has_changed
from studio.session.session import Session
from studio.worker import updates

_QUIET_SECONDS = 0.4
_PAUSE_SECONDS = 0.001


class IdleAudits:
    """It stops as soon as a run starts. It runs no Python scorer, since one might spend money that nobody asked to."""

    def __init__(self, session: Session, send: Callable[[updates.Update, float], None]) -> None:
        self._session = session
        self._send = send
        self._waiting: dict[str, FixtureResult] = {}
        self._task: asyncio.Task[None] | None = None

    def note(self, result: FixtureResult) -> None:
        self._waiting.pop(result.key, None)
        if result.verdict == "passed":
            self._waiting[result.key] = result

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    def resume(self) -> None:
        if self._waiting and self._session.is_idle:
            self.stop()
            self._task = asyncio.create_task(self._audit_waiting())

    async def _audit_waiting(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        session = self._session
        # The session keeps no loaded case, and a load through its own tracker would hide a save from it.
        loader = Loader(FileTracker(), session.hosting, session.settings.model, session.settings.variants)
        try:
            while self._waiting:
                key = session.focus if session.focus in self._waiting else next(iter(self._waiting))
                with suppress(StudioError, OSError):
                    await self._audit(self._waiting[key], loader)
                del self._waiting[key]
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            await loader.close()

    def _is_current(self, result: FixtureResult) -> bool:
        session = self._session
        if session.results.get(result.key) is not result or result.key in session.stale:
            return False
        return not has_changed(session, session.cases[result.key].file)

    async def _audit(self, result: FixtureResult, loader: Loader) -> None:
        from studio.auditing.auditor import Auditor
        from studio.auditing.recording import Recording

        session = self._session
        listed = session.cases.get(result.key)
        if listed is None or result.telling_trial is None:
            return
        rows = None if listed.id.row is None else [listed.id.row]
        case = outcomes_by_id(listed.file.id, await loader.load(listed.file, rows)).get(listed.id)
        if not isinstance(case, Case) or not self._is_current(result):
            return
        recording = Recording.of(case, result.telling_trial, session.runner)
        audit = await Auditor(recording, None).audit(_PAUSE_SECONDS)
        seconds = 0 if result.key == session.focus else 0.5
        self._send(updates.Audited(result.key, audit.is_hollow, Raw(encode(audit))), seconds)
