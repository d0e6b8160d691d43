"""The cases of a session in order, their latest results, and which rows of a table a save changes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from studio.domain.case import outcomes_by_id
from studio.domain.case_ids import CaseId, FixtureFile, ListedCase
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Verdict
from studio.loading.discovery import Discovery, relative
from studio.loading.loader import Loader, Outcomes
from studio.loading.rows import TableFixture
from studio.loading.tables import TableRow, unused_warnings


class ListChange(NamedTuple):
    added: list[str]
    removed: list[str]


class CaseList:
    """A fixture is listed as one case for each variant when it is found, and as its rows once it has loaded."""

    def __init__(self, variants: Sequence[str] = ()) -> None:
        self._variants: Sequence[str | None] = variants or [None]
        self.discovery = Discovery()
        self.by_key: dict[str, ListedCase] = {}
        self._by_fixture: dict[str, list[ListedCase]] = {}

    def __iter__(self) -> Iterator[ListedCase]:
        for cases in self._by_fixture.values():
            yield from cases

    def of_fixture(self, fixture: str) -> list[ListedCase]:
        return self._by_fixture.get(fixture, [])

    def keys_of(self, fixtures: Iterable[str]) -> list[str]:
        return [case.key for fixture in fixtures for case in self._by_fixture.get(fixture, ())]

    def use_discovery(self, discovery: Discovery) -> ListChange:
        """A fixture whose file has moved counts as added."""
        before = self.by_key
        by_fixture = {}
        for file in discovery.fixtures.values():
            known = self._by_fixture.get(file.id)
            is_same_file = known is not None and known[0].file == file
            if not known or not is_same_file:
                known = [ListedCase.whole(file, variant) for variant in self._variants]
            by_fixture[file.id] = known
        self.discovery = discovery
        self._by_fixture = by_fixture
        self.by_key = {case.key: case for case in self}
        added = [key for key, case in self.by_key.items() if before.get(key) != case]
        return ListChange(added, [key for key in before if key not in self.by_key])

    def use_variants(self, variants: Sequence[str]) -> ListChange:
        self._variants = variants or [None]
        self._by_fixture = {}
        return self.use_discovery(self.discovery)

    def list_unloaded(self, file: FixtureFile) -> ListChange:
        """Lists a fixture as it is listed when it is found."""
        return self.use_loaded(file, [CaseId(file.id, variant=variant) for variant in self._variants])

    def use_loaded(self, file: FixtureFile, ids: list[CaseId]) -> ListChange:
        """Lists the cases that a fixture has just loaded to."""
        before = self._by_fixture[file.id]
        if [case.id for case in before] == ids:
            return ListChange([], [])
        cases = {each.key: ListedCase(each.key, each, file) for each in ids}
        added = [key for key in cases if key not in self.by_key]
        removed = [case.key for case in before if case.key not in cases]
        for key in removed:
            del self.by_key[key]
        self.by_key |= cases
        self._by_fixture[file.id] = list(cases.values())
        return ListChange(added, removed)


class Results(dict[str, FixtureResult]):
    """The latest result of each case. Change it only through `put`, which keeps the count."""

    def __init__(self) -> None:
        self.verdicts: Counter[Verdict] = Counter()

    def put(self, key: str, result: FixtureResult | None) -> None:
        if old := self.pop(key, None):
            self.verdicts[old.verdict] -= 1
        if result:
            self[key] = result
            self.verdicts[result.verdict] += 1


class TableChange(NamedTuple):
    """The cases that a saved table now has, and the keys of the listed ones that must run again."""

    ids: list[CaseId]
    outdated: list[str]


class _RowSource(NamedTuple):
    """What a case was loaded from: its row, and the content of its template."""

    row: TableRow
    template: str


class TableRows:
    """Remembers the row that each case was last loaded from."""

    def __init__(self, loader: Loader, case_list: CaseList) -> None:
        self._loader = loader
        self._case_list = case_list
        self._loaded_from: dict[str, _RowSource] = {}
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
                    self._loaded_from[each.key] = _RowSource(fixture.table.rows[each.row], fixture.template.content)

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

    def _still_holds(self, key: str, row: TableRow, now: TableFixture, results: dict[str, FixtureResult]) -> bool:
        before = self._loaded_from.get(key)
        if before is None or before.template != now.template.content or before.row.content != row.content:
            return False
        # An error may name the row's line, or one of the fixture that has moved.
        has_moved = now.is_inline or before.row.line != row.line
        return not has_moved or (key in results and not results[key].errors)
