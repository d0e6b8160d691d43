"""Tables that are kept among the fixtures."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from studio.domain.case_ids import FixtureFile
from studio.domain.values import Json
from studio.loading.discovery import is_fixture_name, relative
from studio.loading.files import read_bytes

_FIXTURE_KEYS = {"gates", "scorers", "script", "mockTools"}


def is_named_by_a_fixture(table: FixtureFile) -> bool:
    """Searches the text of its suite's fixtures, since those that are not selected are never loaded."""
    name = relative(table.path, table.root).removeprefix("src/").encode()
    for path in Path(table.suite, "fixtures").rglob("*"):
        with suppress(OSError):
            if is_fixture_name(path.name) and name in read_bytes(str(path)):
                return True
    return False


def is_table(file: FixtureFile, items: list[Json]) -> bool:
    """Whether a YAML list is a table. Fixtures that were written as a list by mistake must stay an error."""
    has_only_rows = all(isinstance(item, dict) and _FIXTURE_KEYS.isdisjoint(item) for item in items)
    return (bool(items) and has_only_rows) or is_named_by_a_fixture(file)


def unused_warnings(tables: list[FixtureFile]) -> Iterator[str]:
    """A warning for each of these data files that no fixture names."""
    for table in tables:
        if not is_named_by_a_fixture(table):
            name = relative(table.path, table.root)
            yield f"{name}: warning: no fixture uses this table. To run its rows, write `cases: {name}` in one"
