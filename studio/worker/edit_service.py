"""What the UI's editor can ask of a session: places, problems and proposed edits."""

import os
from dataclasses import replace
from pathlib import Path

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.events import SCRIPTED, Event, ToolCall, Turn, turns_of
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult
from studio.domain.variants import parts_of
from studio.editing.drafts import FileEdit
from studio.features.audit.findings import Survivor
from studio.features.fixes import remedies
from studio.features.fixes.freezing import freeze
from studio.features.scaffold.new_suite import create_suite
from studio.features.scaffold.starter import starter_fixture
from studio.features.what_if.new_turns import keep_turn
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.loader import Loader
from studio.loading.positions import line_of
from studio.loading.rows import SHARED_BY_ROWS
from studio.models.spending import PaymentNeeded, RunState
from studio.session.batch import Batch
from studio.session.changes import has_changed
from studio.session.session import Session
from studio.worker.bulk_service import BulkService


class EditService:
    """Handles the requests about edits. It writes files only for a new suite, and through `bulk`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tried: list[Turn] = []
        self.bulk = BulkService(session)

    async def load(
        self, key: str, unsaved: dict[str, str] | None = None, model: str | None = None, path: str | None = None
    ) -> Case | BrokenFixture:
        """From the files as they are now, whatever the session last saw. `path` stands in for the fixture's own."""
        file = self._session.cases[key].file
        variant = self._session.cases[key].id.variant
        if variant and model:
            variant = parts_of(variant).declared
        variants = [variant] if variant else []
        loader = Loader(FileTracker(unsaved), self._session.hosting, model or self._session.settings.model, variants)
        wanted = self._session.cases[key].id._replace(variant=variant)
        fixture = self._session.loader.tables.get(file.id)
        edited = [relative(each, file.root) for each in unsaved or ()]
        rows = None
        if wanted.row is not None and fixture and fixture.table.file not in edited and not path:
            rows = [wanted.row]  # All of a large table would take seconds.
        loaded = await loader.load(file._replace(path=path or file.path), rows)
        if isinstance(loaded, BrokenFixture):
            return loaded
        if not loaded:
            return BrokenFixture([Problem("Its row is no longer in the table.")], None)
        return next((case for case in loaded if case.id == wanted), loaded[0])

    async def case(self, key: str, model: str | None = None) -> Case:
        loaded = await self.load(key, model=model)
        if isinstance(loaded, BrokenFixture):
            raise StudioError(*loaded.problems)
        return loaded

    def files_of(self, key: str) -> list[str]:
        """The fixture, its suite, then whatever else they read."""
        found = self._session.cases[key].file
        files = self._session.files
        variant = self._session.cases[key].id.variant
        readers = [
            Dependent("suite", found.suite, found.root, variant),
            Dependent.fixture(found),
            Dependent.table(found),
        ]
        read = sorted(
            {path for reader in readers for path in files.read_by(reader)},
            key=lambda path: (not path.endswith(".md"), path),
        )
        paths = [found.path, os.path.join(found.suite, SUITE_FILE), *read, os.path.join(found.root, PROJECT_FILE)]
        return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]

    async def problems(self, key: str, path: str, text: str) -> list[Problem]:
        """What would be wrong in the file if `text` were saved."""
        found = self._session.cases[key].file
        loaded = await self.load(key, {path: text}, path=None if os.path.exists(path) else path)
        if not isinstance(loaded, BrokenFixture):
            return []
        file = relative(path, found.root)
        own = [problem for problem in loaded.problems if problem.file == file]
        if own or path != found.path or not loaded.by_row:
            return own
        return [Problem(str(problem), file, line_of(text, ("cases",))) for problem in loaded.problems]

    def _events(self, key: str, trial: int) -> list[Event]:
        result = self._session.results.get(key)
        if not result or trial >= len(result.trials):
            raise StudioError("This fixture has no finished run to take an edit from.")
        return result.trials[trial].events

    async def fix(self, key: str, trial: int, event: int | None) -> FileEdit:
        found = self._session.cases[key].file
        loaded = await self.load(key)
        result = self._session.results.get(key)
        # A target's own schemas are known only once it runs.
        problems = [problem for problem in (result.errors if result else ()) if problem.missing]
        if isinstance(loaded, BrokenFixture):
            problems = loaded.problems
        elif problems and has_changed(self._session, found):
            raise StudioError("The files changed since this run. Run the fixture again first.")
        if problems or isinstance(loaded, BrokenFixture):
            if self._session.cases[key].id.row is not None:
                raise StudioError(SHARED_BY_ROWS)
            file = next((problem.file for problem in problems if problem.missing), None)
            if not file:
                raise StudioError("This error has no ready fix. Edit the file.")
            text = FileTracker().read(os.path.join(found.root, file), Dependent.fixture(found))
            return remedies.add_missing_fields(Document(file, text), found.root, problems)
        events = self._current_events(loaded, trial)
        return remedies.fix_for(loaded, turns_of(events), events[event or 0])

    def _current_events(self, case: Case, trial: int) -> list[Event]:
        key = case.id.key
        events = self._events(key, trial)
        if not events or has_changed(self._session, case.file):
            raise StudioError("The files changed since this run. Run the fixture again first.")
        return events

    async def gate(self, key: str, trial: int, event: int | None) -> FileEdit:
        case = await self.case(key)
        call = self._current_events(case, trial)[event or 0]
        if not isinstance(call, ToolCall):
            raise StudioError("Select a tool call to make a gate of.")
        return remedies.add_gate(case, call)

    async def freeze(self, key: str, trial: int) -> FileEdit:
        case = await self.case(key)
        return freeze(case, turns_of(self._current_events(case, trial)))

    async def check(self, key: str, survivor: Survivor) -> FileEdit:
        from studio.features.audit.missing_checks import draft_check
        from studio.features.audit.recording import Recording

        case = await self.case(key)
        self._current_events(case, 0)
        result = self._session.results[key]
        assert result.telling_trial
        recording = Recording.of(case, result.telling_trial, self._session.runner)
        return await draft_check(survivor, recording, result, lambda edit: self.load(key, {edit.path: edit.after}))

    async def try_message(self, key: str, after_turn: int, text: str, model: str | None) -> FixtureResult:
        """With a `model`, the earlier turns still come from the script, and cost nothing."""
        session = self._session
        case = await self.case(key, model)
        if case.model == SCRIPTED:
            raise StudioError("The scripted model cannot answer a new message. Name a real one.")
        if case.simulation:
            raise StudioError("A simulated user writes this fixture's messages. Freeze them first.")
        inputs = [*case.inputs[: after_turn + 1], text]
        case = replace(case, inputs=inputs, checks=[], scripted_turns=after_turn + 1 if model else 0)
        case.turn_ends = {turn: check for turn, check in case.turn_ends.items() if turn <= after_turn}
        case.system_messages = {turn: text for turn, text in case.system_messages.items() if turn <= after_turn}
        batch = Batch("", RunState(offline=session.settings.offline, payees=session.consent.allowance(1)), {key})
        try:
            while True:
                try:
                    result = await session.runner.run(replace(session.job(case, batch), trials=1))
                    break
                except PaymentNeeded as needed:
                    batch.needed_payees.add(needed.payee)
                    await session.consent.decide(batch, [key])
        finally:
            session.live_events.pop(key, None)
        self._tried = turns_of(result.trials[0].events)
        if result.errors:
            raise StudioError(*result.errors)
        if len(self._tried) < len(inputs):
            raise StudioError("The loop guard stops the conversation before this message.")
        return result

    def new_path(self, found: FixtureFile, name: str) -> str:
        folder = Path(found.suite, "fixtures")
        path = Path(os.path.normpath(folder / f"{name.strip().removesuffix('.yaml')}.yaml"))
        if not path.is_relative_to(folder) or any(
            part.startswith((".", "#")) for part in path.relative_to(folder).parts
        ):
            raise StudioError("Give a name inside the suite's fixtures/, such as followups/rain.")
        if path.exists() or path.with_suffix(".yml").exists():
            raise StudioError(f"{relative(str(path), found.root)} exists already.")
        return str(path)

    async def keep_message(self, key: str, new_name: str | None) -> FileEdit:
        case = await self.case(key)
        proposal = keep_turn(case, self._tried, drop_later=new_name is not None)
        if new_name is not None:
            proposal.path = self.new_path(case.file, new_name)
            proposal.before = None
        return proposal

    async def new_fixture(self, key: str, name: str, is_copy: bool) -> FileEdit:
        found = self._session.cases[key].file
        path = self.new_path(found, name)
        if is_copy:
            text = FileTracker().read(found.path, Dependent.fixture(found))
        else:
            loaded = await self.load(key)
            text = starter_fixture(
                Path(path), Path(found.root), None if isinstance(loaded, BrokenFixture) else loaded.suite
            )
        return FileEdit(path, None, text, "a new fixture")

    def new_suite(self, root: str, name: str) -> str:
        """Gives the path of its fixture."""
        *_, fixture = create_suite(Path(root), name)
        return str(fixture)
