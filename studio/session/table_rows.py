"""Which rows of a table a batch has to load, and which ones a save of the table puts out of date."""

from collections.abc import Iterable
from typing import NamedTuple

from studio.domain.case import outcomes_by_id
from studio.domain.case_ids import CaseId, FixtureFile
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.loading.data_files import unused_warnings
from studio.loading.discovery import relative
from studio.loading.loader import Loader, Outcomes
from studio.loading.rows import TableFixture
from studio.loading.tables import Row
from studio.session.case_list import CaseList


class TableChange(NamedTuple):
    """The cases that a saved table now has, and the keys of the listed ones that must run again."""

    ids: list[CaseId]
    outdated: list[str]


class _Origin(NamedTuple):
    """What a case was loaded from: its row, and the content of its template."""

    row: Row
    template: str


class TableRows:
    """Remembers the row that each case was last loaded from."""

    def __init__(self, loader: Loader, case_list: CaseList) -> None:
        self._loader = loader
        self._case_list = case_list
        self._loaded_from: dict[str, _Origin] = {}
        self._looked_up: set[FixtureFile] = set()

    def new_warnings(self) -> list[str]:
        """About data files among the fixtures that nothing uses. Each file is looked up once."""
        files = {*self._case_list.discovery.data_files, *self._loader.yaml_tables} - self._looked_up
        if not files:
            return []
        self._looked_up |= files
        used = {fixture.table.file for fixture in self._loader.tables.values()}
        return list(unused_warnings(sorted(file for file in files if relative(file.path, file.root) not in used)))

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._loaded_from.pop(key, None)

    def hash_of(self, key: str) -> str | None:
        origin = self._loaded_from.get(key)
        return origin.row.hash if origin else None

    def hashes_beside(self, key: str) -> set[str | None]:
        """Of all the rows that a case's table has now."""
        listed = self._case_list.by_key.get(key)
        fixture = self._loader.tables.get(listed.file.id) if listed else None
        return fixture.table.hashes if fixture else set()

    def note_loaded(self, file: FixtureFile, ids: Iterable[CaseId]) -> None:
        if fixture := self._loader.tables.get(file.id):
            for each in ids:
                if each.row in fixture.table.rows:
                    self._loaded_from[each.key] = _Origin(fixture.table.rows[each.row], fixture.template.content)

    async def load_some(self, file: FixtureFile, keys: set[str]) -> Outcomes | None:
        """Loads just the rows among `keys`. None if the whole fixture has to be loaded, and listed anew."""
        if file.id not in self._loader.tables:
            return None
        listed = self._case_list.of_fixture(file.id)
        wanted = [case.id for case in listed if case.key in keys]
        rows = {each.row for each in wanted if each.row is not None}
        if len(wanted) == len(listed) or any(each.row is None for each in wanted):
            return None
        outcomes = outcomes_by_id(file.id, await self._loader.load(file, rows))
        return outcomes if all(each in outcomes for each in wanted) else None

    def compare(self, file: FixtureFile, results: dict[str, FixtureResult]) -> TableChange | None:
        """Reads a saved table. None if all of the fixture is out of date."""
        listed = self._case_list.of_fixture(file.id)
        before = self._loader.tables.get(file.id)
        if before is None or not listed or any(case.id.row is None for case in listed):
            return None
        try:
            now = before.read_again()
        except StudioError:
            return None
        if now.table.columns != before.table.columns or now.template.content != before.template.content:
            return None
        outdated = []
        for case in listed:
            row = now.table.rows.get(case.id.row or "")
            if row and not self._still_holds(case.key, row, now, results):
                outdated.append(case.key)
        variants = dict.fromkeys(case.id.variant for case in listed)
        ids = [CaseId(file.id, row, variant) for row in now.row_ids(self._loader.keyword) for variant in variants]
        return TableChange(ids, outdated)

    def _still_holds(self, key: str, row: Row, now: TableFixture, results: dict[str, FixtureResult]) -> bool:
        before = self._loaded_from.get(key)
        if before is None or before.template != now.template.content or before.row.content != row.content:
            return False
        # An error may name the row's line, or one of the fixture that has moved.
        has_moved = now.is_inline or before.row.line != row.line
        return not has_moved or (key in results and not results[key].errors)
