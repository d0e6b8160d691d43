"""Edits to many fixtures at once: drafted for review, saved together and undone together."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from difflib import unified_diff
from functools import partial
from pathlib import Path

from studio.authoring import labels
from studio.authoring.accepting.fixture import draft_acceptance, verify_acceptance
from studio.authoring.saving import Replacement, TextFile, replace_together
from studio.domain.case import BrokenFixture, Case
from studio.domain.problems import SourceFile, StudioError
from studio.domain.proposals import Proposal
from studio.domain.results import FixtureResult
from studio.loading.discovery import SUITE_FILE, relative
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.session.session import Session
from studio.worker.bulk_drafts import BulkDraft, FixtureEdit

_UNSAVED = "It has unsaved text in the editor."


def _diff(proposal: Proposal) -> list[str]:
    before = (proposal.before or "").split("\n")
    return list(unified_diff(before, proposal.text.split("\n"), n=2, lineterm=""))[2:]


def _is_same_file(path: str | Path, other: str | None) -> bool:
    return other is not None and os.path.realpath(path) == os.path.realpath(other)


class BulkService:
    """Holds the last draft, and the saves that can be undone. `unsaved` is the file with unsaved text in the editor."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._proposals: dict[str, Proposal] = {}
        self._refusals: dict[str, str] = {}
        self._saves: list[list[Replacement]] = []

    def _begin(self, keys: list[str], unsaved: str | None) -> list[str]:
        """Drops the last draft, and gives one case of each file that may be edited."""
        self._proposals = {}
        self._refusals = {}
        by_path: dict[str, str] = {}
        for key in keys:
            if key in self._session.cases:
                by_path.setdefault(self._session.cases[key].file.path, key)
        for path, key in by_path.items():
            if _is_same_file(path, unsaved):
                self._refusals[key] = _UNSAVED
        return [key for key in by_path.values() if key not in self._refusals]

    def _refuse(self, key: str, error: Exception) -> None:
        self._proposals.pop(key, None)
        self._refusals[key] = str(error)

    def _draft(self) -> BulkDraft:
        edits = [FixtureEdit(key, _diff(proposal), proposal.summary) for key, proposal in self._proposals.items()]
        return BulkDraft(edits, self._refusals)

    @asynccontextmanager
    async def _loader(self) -> AsyncIterator[Loader]:
        """It reads the files as they are now, with the edits drafted so far."""
        drafted = {self._session.cases[key].file.path: proposal.text for key, proposal in self._proposals.items()}
        loader = Loader(FileTracker(drafted), self._session.hosting, self._session.settings.model)
        try:
            yield loader
        finally:
            await loader.close()

    async def _load(self, loader: Loader, key: str) -> list[Case]:
        await asyncio.sleep(0)  # Other requests are served while a long draft is made.
        loaded = await loader.load(self._session.cases[key].file)
        if isinstance(loaded, BrokenFixture):
            raise StudioError(f"It does not load: {loaded.problems[0]}")
        return loaded

    def _current_result(self, key: str, unsettled: set[str]) -> FixtureResult:
        session = self._session
        file = session.cases[key].file
        if key in session.skipped:
            raise StudioError("It is skipped.")
        if key not in session.results:
            raise StudioError("It has no result to accept.")
        paths = (file.path, os.path.join(file.suite, SUITE_FILE))
        if key in unsettled or any(session.files.outdated_readers(path) for path in paths):
            raise StudioError("Its result is stale. Run it again first.")
        return session.results[key]

    async def accept(self, keys: list[str], unsaved: str | None) -> BulkDraft:
        accepted: dict[str, tuple[Case, FixtureResult]] = {}
        unsettled = self._session.unsettled
        keys = self._begin(keys, unsaved)
        async with self._loader() as loader:
            for key in keys:
                try:
                    case, *others = await self._load(loader, key)
                    if others:
                        raise StudioError("Its checks are shared with the other cases of its file.")
                    result = self._current_result(key, unsettled)
                    self._proposals[key] = draft_acceptance(case, result)
                    accepted[key] = (case, result)
                except StudioError as error:
                    self._refuse(key, error)
        async with self._loader() as loader:
            for key, (case, result) in accepted.items():
                try:
                    edited, *_ = await self._load(loader, key)
                    await verify_acceptance(case, edited, result)
                except StudioError as error:
                    self._refuse(key, error)
        return self._draft()

    def _label(self, keys: list[str], unsaved: str | None, edit: Callable[[SourceFile, str], Proposal]) -> None:
        for key in self._begin(keys, unsaved):
            file = self._session.cases[key].file
            try:
                source = SourceFile(relative(file.path, file.root), TextFile.open(Path(file.path)).text)
                self._proposals[key] = edit(source, file.root)
            except (StudioError, OSError) as error:
                self._refuse(key, error)

    def tag(self, keys: list[str], unsaved: str | None, tag: str, is_removal: bool) -> BulkDraft:
        edit = labels.remove_tag if is_removal else labels.add_tag
        self._label(keys, unsaved, partial(edit, tag=tag))
        return self._draft()

    async def skip(self, keys: list[str], unsaved: str | None, reason: str | None) -> BulkDraft:
        self._label(keys, unsaved, partial(labels.set_skip, reason=reason))
        if reason:
            # A fixture that does not load is an error whether it is skipped or not.
            async with self._loader() as loader:
                for key in list(self._proposals):
                    try:
                        await self._load(loader, key)
                    except StudioError as error:
                        self._refuse(key, error)
        return self._draft()

    def save(self, keys: list[str]) -> list[str]:
        """Writes these edits of the last draft, and gives their paths."""
        replacements = []
        for key in keys:
            if key not in self._proposals:
                raise StudioError("The draft was lost, so no file was changed. Try again.")
            proposal = self._proposals[key]
            file = TextFile.open(Path(proposal.path))
            if file.data is None or file.text != proposal.before:
                raise StudioError(f"{key} has changed on disk since the draft, so no file was changed. Try again.")
            replacements.append(Replacement(file.path, file.data, file.encode(proposal.text)))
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
