"""New fixtures and suites, for a session that is open."""

import os
from pathlib import Path

from studio.domain.case import BrokenFixture
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import StudioError
from studio.editing.drafts import FileEdit, Saved
from studio.features.scaffold.starter import create_suite, starter_fixture
from studio.loading.discovery import relative
from studio.loading.files import Dependent, FileTracker
from studio.session.current import try_loading
from studio.session.session import Session


def new_fixture_path(beside: FixtureFile, name: str) -> str:
    """Raises StudioError for a name that is taken, or that leads out of the suite's fixtures."""
    folder = Path(beside.suite, "fixtures")
    path = Path(os.path.normpath(folder / f"{name.strip().removesuffix('.yaml')}.yaml"))
    if not path.is_relative_to(folder) or any(part.startswith((".", "#")) for part in path.relative_to(folder).parts):
        raise StudioError("Give a name inside the suite's fixtures/, such as followups/rain.")
    if path.exists() or path.with_suffix(".yml").exists():
        raise StudioError(f"{relative(str(path), beside.root)} exists already.")
    return str(path)


class Creating:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def fixture(self, key: str, name: str, is_copy: bool) -> FileEdit:
        """A new one in the case's suite."""
        file = self._session.cases[key].file
        path = new_fixture_path(file, name)
        if is_copy:
            text = FileTracker().read(file.path, Dependent.fixture(file))
        else:
            loaded = await try_loading(self._session, key)
            suite = None if isinstance(loaded, BrokenFixture) else loaded.suite
            text = starter_fixture(Path(path), Path(file.root), suite)
        return FileEdit(path, None, text, "a new fixture")

    async def suite(self, root: str, name: str) -> Saved:
        """Writes one. The last of its files is its fixture."""
        written: dict[str, bytes | None] = {str(path): path.read_bytes() for path in create_suite(Path(root), name)}
        return Saved(dict.fromkeys(written), written)
