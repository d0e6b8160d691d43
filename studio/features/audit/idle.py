"""Audits passing results while the session has nothing else to do."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from studio.domain.case import BrokenFixture, Case, outcomes_by_id
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.editing.drafts import FileEdit
from studio.features.audit.findings import Audit, Survivor
from studio.loading.loader import Loader
from studio.session.current import current_result, has_changed, load_case, private_loader, try_loading
from studio.session.scheduler import Loaded
from studio.session.session import Session

_QUIET_SECONDS = 0.4
_PAUSE_SECONDS = 0.001
_MOST_IN_ONE_LOAD = 50


class IdleAudits:
    """It stops as soon as a run starts. It runs no Python scorer, since one might spend money that nobody asked to."""

    def __init__(self, session: Session, on_audited: Callable[[str, Audit], None]) -> None:
        self._session = session
        self._on_audited = on_audited
        self._waiting: dict[str, FixtureResult] = {}
        self._tasks = session.background()

    def note(self, result: FixtureResult) -> None:
        self._waiting.pop(result.key, None)
        if result.verdict == "passed":
            self._waiting[result.key] = result

    def stop(self) -> None:
        self._tasks.stop()

    def resume(self) -> None:
        if self._waiting and self._session.is_idle:
            self.stop()
            self._tasks.start(self._audit_waiting())

    async def _audit_waiting(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        session = self._session
        async with private_loader(session) as loader:
            while self._waiting:
                keys = self._next_keys()
                results = [self._waiting[key] for key in keys]
                cases = await self._load(keys, loader)
                for result in results:
                    with suppress(StudioError, OSError):
                        await self._audit(result, cases.get(result.key))
                    self._waiting.pop(result.key, None)
                    await asyncio.sleep(_PAUSE_SECONDS)
                    if session.focus in self._waiting:
                        break

    def _next_keys(self) -> list[str]:
        """Cases of one file share a load, since each load reads all of a table."""
        session = self._session
        if session.focus in self._waiting:
            return [session.focus]
        first, *others = islice(self._waiting, _MOST_IN_ONE_LOAD)
        if first not in session.cases:
            return [first]
        file = session.cases[first].file
        return [first, *(key for key in others if key in session.cases and session.cases[key].file == file)]

    async def _load(self, keys: list[str], loader: Loader) -> Loaded:
        """Gives nothing if the files are not those that the session ran."""
        session = self._session
        if keys[0] not in session.cases:
            return {}
        file = session.cases[keys[0]].file
        rows = {row for key in keys if (row := session.cases[key].id.row) is not None}
        with suppress(StudioError, OSError):
            outcomes = outcomes_by_id(file.id, await loader.load(file, rows or None))
            if not has_changed(session, file):
                return {each.key: outcome for each, outcome in outcomes.items()}
        return {}

    async def _audit(self, result: FixtureResult, case: Case | BrokenFixture | None) -> None:
        from studio.features.audit.auditor import Auditor
        from studio.features.audit.recording import Recording

        session = self._session
        is_current = session.results.get(result.key) is result and result.key not in session.stale
        if not is_current or not isinstance(case, Case) or result.telling_trial is None:
            return
        recording = Recording.of(case, result.telling_trial, session.runner)
        audit = await Auditor(recording, None).audit(_PAUSE_SECONDS)
        self._on_audited(result.key, audit)

    async def gate_against(self, key: str, survivor: Survivor) -> FileEdit:
        """The gate that catches a survivor of the case's audit."""
        from studio.features.audit.missing_checks import draft_check
        from studio.features.audit.recording import Recording

        session = self._session
        case = await load_case(session, key)
        result = current_result(session, key)
        assert result.telling_trial
        recording = Recording.of(case, result.telling_trial, session.runner)
        return await draft_check(
            survivor, recording, result, lambda edit: try_loading(session, key, {edit.path: edit.after})
        )
