"""Cases as their files have them now, and the results that still hold for them. Every draft starts from these."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile, parts_of
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult
from studio.editing.drafts import Draft, is_same_file
from studio.loading.discovery import SUITE_FILE, relative
from studio.loading.files import Dependent, FileTracker
from studio.loading.loader import Loader
from studio.loading.yaml_values import line_of
from studio.session.session import Session

_ONLY_SOME_ROWS = "All rows share this fixture, so an edit would reach the others too. Choose all, or edit the table."


@asynccontextmanager
async def private_loader(
    session: Session,
    unsaved: dict[str, str] | None = None,
    model: str | None = None,
    variants: Sequence[str] | None = None,
) -> AsyncIterator[Loader]:
    """A load through the session's own loader would hide a save from it. `unsaved` stands in for files on disk."""
    settings = session.settings
    if variants is None:
        variants = settings.variants
    loader = Loader(FileTracker(unsaved), session.hosting, model or settings.model, list(variants))
    try:
        yield loader
    finally:
        await loader.close()


async def load_file(loader: Loader, file: FixtureFile) -> list[Case]:
    """Raises StudioError."""
    await asyncio.sleep(0)  # Other requests are served while a long draft is made.
    loaded = await loader.load(file)
    if isinstance(loaded, BrokenFixture):
        raise StudioError(f"{file.id} does not load: {loaded.problems[0]}")
    return loaded


async def try_loading(
    session: Session,
    key: str,
    unsaved: dict[str, str] | None = None,
    model: str | None = None,
    path: str | None = None,
) -> Case | BrokenFixture:
    """`path` stands in for the fixture's own."""
    file = session.cases[key].file
    wanted = session.cases[key].id
    if wanted.variant and model:
        wanted = wanted._replace(variant=parts_of(wanted.variant).declared)
    fixture = session.loader.tables.get(file.id)
    edited = [relative(each, file.root) for each in unsaved or ()]
    rows = None
    if wanted.row is not None and fixture and fixture.table.file not in edited and not path:
        rows = [wanted.row]  # All of a large table would take seconds.
    async with private_loader(session, unsaved, model, [wanted.variant] if wanted.variant else []) as loader:
        loaded = await loader.load(file._replace(path=path or file.path), rows)
    if isinstance(loaded, BrokenFixture):
        return loaded
    if not loaded:
        return BrokenFixture([Problem("Its row is no longer in the table.")], None)
    return next((case for case in loaded if case.id == wanted), loaded[0])


async def load_case(
    session: Session, key: str, unsaved: dict[str, str] | None = None, model: str | None = None
) -> Case:
    """Raises StudioError."""
    loaded = await try_loading(session, key, unsaved, model)
    if isinstance(loaded, BrokenFixture):
        raise StudioError(*loaded.problems)
    return loaded


async def problems_in(session: Session, key: str, path: str, text: str) -> list[Problem]:
    """What would be wrong in the file if `text` were saved."""
    found = session.cases[key].file
    loaded = await try_loading(session, key, {path: text}, path=None if os.path.exists(path) else path)
    if not isinstance(loaded, BrokenFixture):
        return []
    file = relative(path, found.root)
    own = [problem for problem in loaded.problems if problem.file == file]
    if own or path != found.path or not loaded.by_row:
        return own
    return [Problem(str(problem), file, line_of(text, ("cases",))) for problem in loaded.problems]


def has_changed(session: Session, file: FixtureFile) -> bool:
    """Whether a fixture, its table or its suite.yaml is not what the session ran, even if no save was heard of."""
    paths = (file.path, os.path.join(file.suite, SUITE_FILE), *session.files.read_by(Dependent.table(file)))
    return any(session.files.outdated_readers(path) for path in paths)


def current_result(session: Session, key: str) -> FixtureResult:
    """Raises StudioError unless the case has a result that still holds."""
    if key in session.skipped:
        raise StudioError("It is skipped.")
    if key not in session.results:
        raise StudioError("It has no result yet. Run it first.")
    if not session.is_settled(key) or has_changed(session, session.cases[key].file):
        raise StudioError("Its result is stale. Run it again first.")
    return session.results[key]


def editable_files(session: Session, keys: list[str], unsaved: str | None, draft: Draft) -> dict[str, FixtureFile]:
    """The files of these cases, each by its first key. `draft` is told why any other can have no edit.

    `unsaved` is the file with unsaved text in the editor.
    """
    key_of: dict[FixtureFile, str] = {}
    for key in keys:
        if key in session.cases:
            key_of.setdefault(session.cases[key].file, key)
    chosen = set(keys)
    files = {}
    for file, key in key_of.items():
        if is_same_file(file.path, unsaved):
            draft.refusals[key] = "It has unsaved text in the editor."
        elif _has_other_rows(session, file, chosen):
            draft.refusals[key] = _ONLY_SOME_ROWS
        else:
            files[key] = file
    return files


def _has_other_rows(session: Session, file: FixtureFile, chosen: set[str]) -> bool:
    """Whether an edit of the file would reach rows that were not chosen, listed or not."""
    fixture = session.loader.tables.get(file.id)
    rows = {case.id.row for case in session.case_list.of_fixture(file.id) if case.key in chosen}
    return fixture is not None and None not in rows and not rows.issuperset(fixture.table.rows)
