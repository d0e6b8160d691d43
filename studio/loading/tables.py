"""The rows of a fixture's `cases`, from CSV, TSV, JSON, JSON Lines or YAML.

It also finds the table of a fixture, and tells the tables that are kept among the fixtures from those fixtures.
"""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from studio.domain import limits
from studio.domain.case_ids import FixtureFile
from studio.domain.fields import as_typed
from studio.domain.problems import KeyPath, Problem, StudioError
from studio.domain.scalars import plain
from studio.domain.text import clip, plural
from studio.domain.values import Json, brief, decode
from studio.loading.discovery import is_fixture_name, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker, read_bytes
from studio.loading.yaml_values import Located, line_of, parse_located, read_bare
from studio.source_code.conventions import import_roots

EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml")
_NO_ROWS = "the table has no rows, so it would test nothing"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;\t|])"?[,;\t]*\n', re.IGNORECASE)
_SAMPLE_RECORDS = 20
_BEFORE_JSON_ITEM = re.compile(r"\s*[\[,]\s*")
_BETWEEN_WORDS = re.compile(r"[\s_-]+")

csv.field_size_limit(limits.FILE_BYTES)

_FIXTURE_KEYS = {"gates", "scorers", "script", "mockTools"}


class TableRow(NamedTuple):
    """One row of a table. If it has a `fault`, its case is an error."""

    line: int
    values: dict[str, Json]
    fault: str | None = None
    is_numbered: bool = False
    """Its id depends on its place in the table, as it has no `id` or shares that with other rows."""

    @property
    def content(self) -> str:
        """Equal for two rows that give the same case. Python's own equality would take 1 for true."""
        return repr((self.values, self.fault, self.is_numbered))

    @property
    def hash(self) -> str | None:
        """What finds a numbered row again after it has moved."""
        if not self.is_numbered:
            return None
        return blake2b(repr(sorted(self.values.items())).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Table:
    """Rows by their ids, in the order of their file."""

    file: str
    columns: list[str]
    rows: dict[str, TableRow]
    has_types: bool
    """False for CSV and TSV, where every cell is text."""

    @cached_property
    def hashes(self) -> set[str | None]:
        return {row.hash for row in self.rows.values()}


def _loosely(name: str) -> str:
    return _BETWEEN_WORDS.sub("", name).casefold()


def _key_for(name: str, values: dict[str, Json]) -> str | None:
    """The key that is written so, or else the only one that differs just in its letter case or its word breaks."""
    if name in values:
        return name
    wanted = _loosely(name)
    near = [key for key in values if _loosely(key) == wanted]
    return near[0] if len(near) == 1 else None


def value_at(path: str, value: Json) -> Json:
    """The value of a column, or of a dotted path into one. A key may hold dots of its own. Raises LookupError."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = decode(value)  # A cell of CSV can only nest as JSON.
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        raise LookupError(path)
    names = path.split(".")
    for length in range(len(names), 0, -1):
        key = _key_for(".".join(names[:length]), value)
        if key is not None:
            rest = names[length:]
            return value_at(".".join(rest), value[key]) if rest else value[key]
    raise LookupError(path)


def _error(message: str, file: str, line: int) -> StudioError:
    return StudioError(Problem(message, file, line))


def _records(text: str, separator: str, file: str, *, is_padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record that is not blank, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=is_padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = 'a quoted cell does not end where it should. Close it with ", and write each " inside it as ""'
        raise _error(message, file, line) from None


def _separator_of(text: str, usual: str) -> str:
    """The one that splits the header, and the most rows into as many cells. `usual` wins a tie."""

    def fit(separator: str) -> tuple[bool, int, bool]:
        records = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        widths = [len(cells) for cells in islice((cells for cells in records if any(cells)), _SAMPLE_RECORDS)]
        if not widths or widths[0] == 1:
            return False, 0, separator == usual
        return True, widths.count(widths[0]), separator == usual

    return max(_SEPARATORS, key=fit)


def _header(cells: list[str], file: str, line: int) -> list[str]:
    """The name of each column, up to the last that has one."""
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise _error(f"two columns are named `{clip(name)}`. Rename one", file, line)
        seen.add(name)
    return names


def _delimited_rows(text: str, separator: str, file: str) -> Iterator[TableRow]:
    if declared := _DECLARED_SEPARATOR.match(text):
        separator = declared[1]
        text = "\n" + text[declared.end() :]
    else:
        separator = _separator_of(text, separator)
    records = _records(text, separator, file)
    first = next(records, None)
    if first is None:
        return
    line, header = first
    if len(header) > 1 and all(name.startswith(" ") for name in header[1:]):
        # A space that follows every separator of the header belongs to the separator.
        records = _records(text, separator, file, is_padded=True)
        line, header = next(records)
    names = _header(header, file, line)
    for line, cells in records:
        values: dict[str, Json] = dict.fromkeys(names, "")
        values.update(zip(names, cells, strict=False))
        values.pop("", None)
        fault = None
        if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
            fault = f"this row has {plural(len(cells), 'cell')}, and the header names {plural(len(names), 'column')}"
            if len(cells) > len(names):
                fault += f". Put quotes around text that holds {_SEPARATORS[separator]}"
        elif cells == header:
            fault = "this row repeats the header. Remove it"
        yield TableRow(line, values, fault)


def _mapping_row(line: int, value: Json) -> TableRow:
    if isinstance(value, dict):
        return TableRow(line, value)
    return TableRow(line, {}, f"a row is a mapping from column names to values, not {brief(plain(value))}")


def _json_row(line: int, text: str) -> TableRow:
    try:
        row = _mapping_row(line, decode(text))
    except (ValueError, RecursionError) as error:
        return TableRow(line, {}, f"not valid JSON: {error}. Each line holds one whole object")
    fractions = [name for name, value in row.values.items() if isinstance(value, float)]
    if fractions:
        spelled = json.loads(text, parse_float=read_bare)  # So that 1.10 stays "1.10" in text.
        row.values.update({name: spelled[name] for name in fractions if name in spelled})
    return row


def _json_rows(text: str) -> Iterator[TableRow]:
    for line, written in enumerate(text.split("\n"), 1):
        if written.strip():
            yield _json_row(line, written)


def _array_rows(text: str, count: int) -> Iterator[TableRow]:
    """Of a valid JSON array with that many items."""
    decoder = json.JSONDecoder()
    line = 1
    start = 0
    end = 0
    for _ in range(count):
        before = _BEFORE_JSON_ITEM.match(text, end)
        assert before
        line += text.count("\n", start, before.end())
        start = before.end()
        _, end = decoder.raw_decode(text, start)
        yield _json_row(line, text[start:end])


def _json_table(text: str, file: str) -> Iterator[TableRow]:
    """Either extension may hold an array or JSON Lines, since data sets are published both ways."""
    is_one_value = text.lstrip().startswith("[") or text.lstrip().partition("\n")[0].strip() == "{"
    if not is_one_value:
        return _json_rows(text)
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _json_rows(text)
        raise _error(f"not valid JSON: {error.msg}", file, error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise _error(f"not valid JSON: {error}", file, 1) from None
    if not isinstance(value, list):
        raise _error(f"a table is an array of objects, or one object a line, not {brief(value)}", file, 1)
    return _array_rows(text, len(value))


def _id_of(row: TableRow) -> tuple[str, str | None]:
    """The id that a row gives itself, which may be empty, and what is wrong with it."""
    written = row.values.get("id", row.values.get("ID", row.values.get("Id")))
    if isinstance(written, dict | list):
        return "", f"an `id` is text or a number, not {brief(plain(written))}"
    name = as_typed(written).strip()
    if not name.isprintable():
        return "", "this row's `id` holds a line break or an invisible character"
    if len(name) > limits.ROW_ID_CHARACTERS:
        return "", f"this row's `id` is longer than the limit of {limits.ROW_ID_CHARACTERS} characters"
    return name, None


def _table(rows: Iterable[TableRow], file: str, *, has_types: bool) -> Table:
    listed = list(islice(rows, limits.ROWS + 1))
    if len(listed) > limits.ROWS:
        raise _error(f"the table has more than the limit of {limits.ROWS:,} rows. Split it", file, listed[-1].line)
    ids = [_id_of(row) for row in listed]
    own_ids = Counter(own_id for own_id, _ in ids)
    uses: Counter[str] = Counter()
    by_id: dict[str, TableRow] = {}
    columns: dict[str, Json] = {}
    for number, (row, (own_id, fault)) in enumerate(zip(listed, ids, strict=True), 1):
        stem = own_id or str(number)
        name = stem
        # An id that we make up never takes one that a row gives itself.
        while name in by_id or (name != own_id and name in own_ids):
            uses[stem] += 1
            name = f"{stem}#{uses[stem] + 1}"
        by_id[name] = TableRow(row.line, row.values, row.fault or fault, not own_id or own_ids[own_id] > 1)
        columns |= row.values
    if not by_id:
        raise _error(_NO_ROWS, file, 1)
    if not columns:
        first = next(iter(by_id.values()))
        raise _error(first.fault or "the table has no columns", file, first.line)
    return Table(file, list(columns), by_id, has_types)


@lru_cache(maxsize=4)
def parse_once(document: Document) -> Located:
    """For a file with a table, which is read again for each row that runs alone. Raises StudioError."""
    return parse_located(document.text, document.file)


@lru_cache(maxsize=4)
def listed_table(document: Document, path: KeyPath = ()) -> Table:
    """The table that is written as a YAML list, at `path` in a document. Raises StudioError."""
    items, item_lines = parse_once(document)
    for key in path:
        items = items[key]
    if not isinstance(items, list | None):
        raise document.error(f"a table is a list of mappings, not {brief(plain(items))}", *path)
    if not items:
        raise document.error(_NO_ROWS, *path)
    lines = item_lines.get(id(items)) or [line_of(document.text, path)] * len(items)
    return _table(map(_mapping_row, lines, items), document.file, has_types=True)


@lru_cache(maxsize=8)
def parse_table(document: Document) -> Table:
    """The table in a file, by the file's extension. Raises StudioError."""
    file = document.file
    extension = file.lower().rpartition(".")[2]
    if extension == "csv":
        return _table(_delimited_rows(document.text, ",", file), file, has_types=False)
    if extension == "tsv":
        return _table(_delimited_rows(document.text, "\t", file), file, has_types=False)
    if extension in ("json", "jsonl"):
        return _table(_json_table(document.text, file), file, has_types=True)
    return listed_table(document)


def table_of(path: str, root: str) -> Table | None:
    """The table of the fixture at `path`, as the files are now. Its `file` is absolute. None if it cannot be read."""
    file = FixtureFile("", path, "", root)
    files = FileTracker()
    reader = Dependent.table(file)
    with suppress(StudioError, LookupError, TypeError):
        document = Document(file.path, files.read(file.path, reader))
        written = parse_once(document).value["cases"]
        if not isinstance(written, str):
            return listed_table(document, ("cases",))
        for base in import_roots(file.root):
            table = os.path.normpath(os.path.join(base, written))
            if os.path.isfile(table):
                return parse_table(Document(table, files.read(table, reader)))
    return None


def locate_row(file: FixtureFile, row: str) -> tuple[str, int] | None:
    """The path of a fixture's table and the line of one row, as the files are now. None if the row is not there."""
    table = table_of(file.path, file.root)
    if table is None or row not in table.rows:
        return None
    return table.file, table.rows[row].line


def _is_named_by_a_fixture(table: FixtureFile) -> bool:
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
    return (bool(items) and has_only_rows) or _is_named_by_a_fixture(file)


def unused_warnings(tables: list[FixtureFile]) -> Iterator[str]:
    """A warning for each of these data files that no fixture names."""
    for table in tables:
        if not _is_named_by_a_fixture(table):
            name = relative(table.path, table.root)
            yield f"{name}: warning: no fixture uses this table. To run its rows, write `cases: {name}` in one"
