"""What the UI's editor can ask of a session: places, problems and proposed edits."""

import os
from dataclasses import replace
from pathlib import Path

from studio.authoring import fixes
from studio.authoring.new_turns import keep_turn
from studio.authoring.starter import starter_fixture
from studio.domain.events import SCRIPTED, Event, ToolCall, Turn, turns_of
from studio.domain.problems import Problem, StudioError
from studio.domain.proposals import Proposal
from studio.domain.results import FixtureResult
from studio.loading.case import Broken, Case
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, Found, relative
from studio.loading.documents import Document
from studio.loading.files import Files, Reader
from studio.loading.loader import Loader
from studio.models.spending import PaymentNeeded, Round
from studio.session.listener import Batch
from studio.session.session import Session


class EditService:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tried: list[Turn] = []

    async def _load(
        self, found: Found, unsaved: dict[str, str] | None = None, model: str | None = None
    ) -> Case | Broken:
        """From the files as they are now, whatever the session last saw."""
        return await Loader(Files(unsaved), self._session.hosting, model or self._session.settings.model).load(found)

    async def _case(self, fixture: str, model: str | None = None) -> Case:
        loaded = await self._load(self._session.fixtures[fixture], model=model)
        if isinstance(loaded, Broken):
            raise StudioError(*loaded.problems)
        return loaded

    async def files_of(self, fixture: str) -> list[str]:
        """The fixture, its suite, then whatever else they read."""
        found, files = self._session.fixtures[fixture], self._session.files
        readers = [Reader("suite", found.suite, found.root), Reader("fixture", fixture, found.root)]
        read = sorted(
            {path for reader in readers for path in files.read_by(reader)},
            key=lambda path: (not path.endswith(".md"), path),
        )
        paths = [found.path, os.path.join(found.suite, SUITE_FILE), *read, os.path.join(found.root, PROJECT_FILE)]
        return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]

    async def problems(self, fixture: str, path: str, text: str) -> list[Problem]:
        """What would be wrong in the file if `text` were saved."""
        found = self._session.fixtures[fixture]
        if not os.path.exists(path):
            found = found._replace(path=path)
        loaded = await self._load(found, {path: text})
        file = relative(path, found.root)
        return [problem for problem in loaded.problems if problem.file == file] if isinstance(loaded, Broken) else []

    def _events(self, fixture: str, trial: int) -> list[Event]:
        result = self._session.results.get(fixture)
        if not result or trial >= len(result.trials):
            raise StudioError("This fixture has no finished run to take an edit from.")
        return result.trials[trial].events

    async def fix(self, fixture: str, trial: int, event: int | None) -> Proposal:
        found = self._session.fixtures[fixture]
        loaded = await self._load(found)
        if isinstance(loaded, Broken):
            if not (file := next((problem.file for problem in loaded.problems if problem.missing), None)):
                raise StudioError("This error has no ready fix. Edit the file.")
            text = Files().read(os.path.join(found.root, file), Reader("fixture", fixture, found.root))
            return fixes.add_missing_fields(Document(file, text), found.root, loaded.problems)
        events = self._current_events(loaded, trial)
        return fixes.fix_for(loaded, turns_of(events), events[event or 0])

    def _current_events(self, case: Case, trial: int) -> list[Event]:
        key = case.found.id
        events = self._events(key, trial)
        files = self._session.files
        if not events or any(
            files.outdated_readers(path) for path in (case.found.path, os.path.join(case.found.suite, SUITE_FILE))
        ):
            raise StudioError("The files changed since this run. Run the fixture again first.")
        return events

    async def gate(self, fixture: str, trial: int, event: int | None) -> Proposal:
        case = await self._case(fixture)
        if not isinstance(call := self._current_events(case, trial)[event or 0], ToolCall):
            raise StudioError("Select a tool call to make a gate of.")
        return fixes.add_gate(case, call)

    async def try_message(self, fixture: str, after_turn: int, text: str, model: str | None) -> FixtureResult:
        """With a `model`, the earlier turns still come from the script, and cost nothing."""
        session, case = self._session, await self._case(fixture, model)
        if case.model == SCRIPTED:
            raise StudioError("The scripted model cannot answer a new message. Name a real one.")
        inputs = [*case.inputs[: after_turn + 1], text]
        case = replace(case, inputs=inputs, checks=[], scripted_turns=after_turn + 1 if model else 0)
        batch = Batch("", Round(offline=session.settings.offline, payees=session.consent.allowance(1)), {fixture})
        try:
            while True:
                try:
                    result = await session.runner.run(replace(session.job(case, batch), trials=1))
                    break
                except PaymentNeeded as needed:
                    batch.needed_payees.add(needed.payee)
                    await session.consent.decide(batch, [fixture])
        finally:
            session.live_events.pop(fixture, None)
        self._tried = turns_of(result.trials[0].events)
        if result.errors:
            raise StudioError(*result.errors)
        if len(self._tried) < len(inputs):
            raise StudioError("The loop guard stops the conversation before this message.")
        return result

    def _new_path(self, found: Found, name: str) -> str:
        folder = Path(found.suite, "fixtures")
        path = Path(os.path.normpath(folder / f"{name.strip().removesuffix('.yaml')}.yaml"))
        if not path.is_relative_to(folder) or any(
            part.startswith((".", "#")) for part in path.relative_to(folder).parts
        ):
            raise StudioError("Give a name inside the suite's fixtures/, such as followups/rain.")
        if path.exists() or path.with_suffix(".yml").exists():
            raise StudioError(f"{relative(str(path), found.root)} exists already.")
        return str(path)

    async def keep_message(self, fixture: str, new_name: str | None) -> Proposal:
        case = await self._case(fixture)
        proposal = keep_turn(case, self._tried, drop_later=new_name is not None)
        if new_name is not None:
            proposal.path, proposal.before = self._new_path(case.found, new_name), None
        return proposal

    async def new_fixture(self, fixture: str, name: str, is_copy: bool) -> Proposal:
        found = self._session.fixtures[fixture]
        path = self._new_path(found, name)
        if is_copy:
            text = Files().read(found.path, Reader("fixture", fixture, found.root))
        else:
            loaded = await self._load(found)
            text = starter_fixture(Path(path), Path(found.root), None if isinstance(loaded, Broken) else loaded.suite)
        return Proposal(path, None, text, 1, 0 if is_copy else text.count("\n"), "a new fixture")
