"""What names a case: its fixture, its row and its variant."""

from typing import NamedTuple


class FixtureFile(NamedTuple):
    """Where a fixture is. Its paths are absolute."""

    id: str
    path: str
    suite: str
    root: str
    clash: str | None = None
    """Another file with the same id."""


class CaseId(NamedTuple):
    fixture: str
    row: str | None = None
    variant: str | None = None

    @property
    def name(self) -> str:
        """The id that reports show, such as `weather/cities[oslo]`. The variants of a case share it."""
        if self.row is None:
            return self.fixture
        return f"{self.fixture}[{self.row}]"

    @property
    def key(self) -> str:
        """What the session, history, exports and the UI know the case by."""
        return case_key(self.name, self.variant)


def case_key(name: str, variant: str | None) -> str:
    return name if variant is None else f"{name}@{variant}"


def split_key(key: str) -> tuple[str, str | None]:
    """The name and the variant in a key. A row's id may hold an `@` of its own."""
    through_row, bracket, rest = key.rpartition("]")
    name, _, variant = rest.partition("@")
    return through_row + bracket + name, variant or None


class ListedCase(NamedTuple):
    """A case as a session lists it. Until its file has loaded, a fixture is listed as one case a variant."""

    key: str
    id: CaseId
    file: FixtureFile

    @classmethod
    def whole(cls, file: FixtureFile, variant: str | None = None) -> "ListedCase":
        return cls(case_key(file.id, variant), CaseId(file.id, variant=variant), file)
