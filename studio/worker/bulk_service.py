"""Edits to many fixtures at once: drafted for review, saved together and undone together."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from difflib import unified_diff
from functools import partial
from pathlib import Path

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import SourceFile, StudioError
from studio.domain.results import FixtureResult
from studio.editing.drafts import FileEdit
from studio.editing.saving import Replacement, TextFile, replace_together
from studio.features.accept.fixture import draft_acceptance, verify_acceptance
from studio.features.fixes import labels
from studio.loading.discovery import relative
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.session.changes import has_changed
from studio.session.session import Session
from studio.worker.bulk_causes import checks_of_cause
from studio.worker.bulk_drafts import BulkDraft, FixtureEdit
from studio.worker.mock_keeping import draft_mocks, load_first

_ONLY_SOME_ROWS = "All rows share this fixture, so an edit would reach the others too. Choose all, or edit the table."


def _diff(proposal: FileEdit) -> list[str]:
    before = (proposal.before or "").split("\n")
    return list(unified_diff(before, proposal.after.split("\n"), n=2, lineterm=""))[2:]


def _is_same_file(path: str | Path, other: str | None) -> bool:
    return other is not None and os.path.realpath(path) == os.path.realpath(other)


@dataclass
class _Draft:
    """The edits of one request. Each request has its own, since a second can begin before the first has ended."""

    files: dict[str, FixtureFile] = field(default_factory=dict)
    """Those that may be edited, each by the key of one of its cases."""
    proposals: dict[str, FileEdit] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    is_indivisible: bool = False
    """Its edits work only if all are saved."""

    @contextmanager
    def refusing(self, key: str) -> Iterator[None]:
        """Takes an error as the reason why this fixture gets no edit."""
        try:
            yield
        except (StudioError, OSError) as error:
            self.proposals.pop(key, None)
            self.refusals[key] = str(error)

    def edit_texts(self, edit: Callable[[SourceFile, str], FileEdit]) -> None:
        for key, file in self.files.items():
            with self.refusing(key):
                source = SourceFile(relative(file.path, file.root), TextFile.open(Path(file.path)).text)
                self.proposals[key] = edit(source, file.root)


async def _load(loader: Loader, file: FixtureFile) -> list[Case]:
    await asyncio.sleep(0)  # Other requests are served while a long draft is made.
    loaded = await loader.load(file)
    if isinstance(loaded, BrokenFixture):
        raise StudioError(f"It does not load: {loaded.problems[0]}")
    return loaded


class BulkService:
    """Holds the last draft, and the saves that can be undone. `unsaved` is the file with unsaved text in the editor."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._offered = _Draft()
        self._offered_id = ""
        self._saves: list[list[Replacement]] = []

    def _begin(self, keys: list[str], unsaved: str | None) -> _Draft:
        draft = _Draft()
        key_of: dict[FixtureFile, str] = {}
        for key in keys:
            if key in self._session.cases:
                key_of.setdefault(self._session.cases[key].file, key)
        chosen = set(keys)
        for file, key in key_of.items():
            if _is_same_file(file.path, unsaved):
                draft.refusals[key] = "It has unsaved text in the editor."
            elif self._has_other_rows(file, chosen):
                draft.refusals[key] = _ONLY_SOME_ROWS
            else:
                draft.files[key] = file
        return draft

    def _has_other_rows(self, file: FixtureFile, chosen: set[str]) -> bool:
        """Whether an edit of the file would reach rows that were not chosen, listed or not."""
        fixture = self._session.loader.tables.get(file.id)
        rows = {case.id.row for case in self._session.case_list.of_fixture(file.id) if case.key in chosen}
        return fixture is not None and None not in rows and not rows.issuperset(fixture.table.rows)

    def _offer(self, draft: _Draft) -> BulkDraft:
        self._offered = draft
        self._offered_id = os.urandom(8).hex()
        edits = [FixtureEdit(key, _diff(proposal), proposal.note) for key, proposal in draft.proposals.items()]
        return BulkDraft(self._offered_id, edits, draft.refusals)

    @asynccontextmanager
    async def _loader(self, draft: _Draft) -> AsyncIterator[Loader]:
        """It reads the files as they are now, with the edits drafted so far."""
        drafted = {proposal.path: proposal.after for proposal in draft.proposals.values()}
        settings = self._session.settings
        loader = Loader(FileTracker(drafted), self._session.hosting, settings.model, settings.variants)
        try:
            yield loader
        finally:
            await loader.close()

    def _current_result(self, key: str, file: FixtureFile, unsettled: set[str]) -> FixtureResult:
        session = self._session
        if key in session.skipped:
            raise StudioError("It is skipped.")
        if key not in session.results:
            raise StudioError("It has no result to accept.")
        if key in unsettled or has_changed(session, file):
            raise StudioError("Its result is stale. Run it again first.")
        return session.results[key]

    async def accept(self, keys: list[str], unsaved: str | None, causes_only: bool = False) -> BulkDraft:
        draft = self._begin(keys, unsaved)
        accepted: dict[str, tuple[Case, FixtureResult, set[int] | None]] = {}
        unsettled = self._session.unsettled
        async with self._loader(draft) as loader:
            for key, file in draft.files.items():
                with draft.refusing(key):
                    case, *others = await _load(loader, file)
                    if others:
                        raise StudioError("Its checks are shared with the other cases of its file.")
                    result = self._current_result(key, file, unsettled)
                    only = checks_of_cause(result, self._session.triage(result)) if causes_only else None
                    draft.proposals[key] = draft_acceptance(case, result, only)
                    accepted[key] = (case, result, only)
        async with self._loader(draft) as loader:
            for key, (case, result, only) in accepted.items():
                with draft.refusing(key):
                    edited, *_ = await _load(loader, case.file)
                    if failing := await verify_acceptance(case, edited, result, only):
                        proposal = draft.proposals[key]
                        cautions = [proposal.note, f"it still fails for another cause: {failing}"]
                        proposal.note = "; ".join(filter(None, cautions))
        return self._offer(draft)

    def tag(self, keys: list[str], unsaved: str | None, tag: str, is_removal: bool) -> BulkDraft:
        draft = self._begin(keys, unsaved)
        edit = labels.remove_tag if is_removal else labels.add_tag
        draft.edit_texts(partial(edit, tag=tag))
        return self._offer(draft)

    async def skip(self, keys: list[str], unsaved: str | None, reason: str | None) -> BulkDraft:
        draft = self._begin(keys, unsaved)
        draft.edit_texts(partial(labels.set_skip, reason=reason))
        if reason:
            # A fixture that does not load is an error whether it is skipped or not.
            async with self._loader(draft) as loader:
                for key in list(draft.proposals):
                    with draft.refusing(key):
                        await _load(loader, draft.files[key])
        return self._offer(draft)

    async def keep_mocks(self, key: str, unsaved: str | None) -> BulkDraft:
        draft = _Draft(is_indivisible=True)
        async with self._loader(draft) as loader:
            fixtures, suite = await draft_mocks(self._session, key, loader)
        draft.proposals[relative(suite.path, self._session.cases[key].file.root)] = suite
        draft.proposals |= {file.id: proposal for file, proposal in fixtures.items()}
        for name, proposal in draft.proposals.items():
            if _is_same_file(proposal.path, unsaved):
                raise StudioError(f"{name} has unsaved text in the editor.")
        async with self._loader(draft) as loader:
            for file in fixtures:
                await load_first(loader, file)
        return self._offer(draft)

    def save(self, draft_id: str, keys: list[str]) -> list[str]:
        """Writes these edits of the last draft, and gives their paths."""
        if draft_id != self._offered_id:
            raise StudioError("That draft is no longer held, so no file was changed. Try again.")
        if self._offered.is_indivisible and len(keys) < len(self._offered.proposals):
            raise StudioError("These edits work only together, so no file was changed. Take them all.")
        replacements = []
        for key in keys:
            proposal = self._offered.proposals[key]
            file = TextFile.open(Path(proposal.path))
            if file.data is None or file.text != proposal.before:
                raise StudioError(f"{key} has changed on disk since the draft, so no file was changed. Try again.")
            replacements.append(Replacement(file.path, file.data, file.encode(proposal.after)))
        replace_together(replacements)
        self._saves.append(replacements)
        return [str(each.path) for each in replacements]

    def undo(self, unsaved: str | None) -> list[str]:
        """Takes the last save back, and gives its paths."""
        if not self._saves:
            raise StudioError("There is no accept, tag or skip to undo.")
        for each in self._saves[-1]:
            if _is_same_file(each.path, unsaved):
                raise StudioError(f"{each.path.name} has unsaved text in the editor, so no file was changed.")
        replace_together([each.undone() for each in self._saves[-1]])
        return [str(each.path) for each in self._saves.pop()]
