"""The cases of a session, in the order of their files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from studio.domain.case_ids import CaseId, FixtureFile, ListedCase
from studio.domain.results import FixtureResult, Verdict
from studio.loading.discovery import Discovery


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
