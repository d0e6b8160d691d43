"""The rows of a fixture's `cases`, from CSV, TSV, JSON Lines or YAML."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from studio.domain import limits
from studio.domain.fields import as_typed
from studio.domain.problems import KeyPath, Problem, StudioError
from studio.domain.scalars import plain
from studio.domain.text import clip, plural
from studio.domain.values import Json, brief, decode
from studio.loading.documents import Document
from studio.loading.positions import line_of
from studio.loading.yaml_values import Located, parse_located, read_bare

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".yaml", ".yml")
_NO_ROWS = "the table has no rows, so it would test nothing"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;\t|])"?[,;\t]*\n', re.IGNORECASE)

csv.field_size_limit(limits.FILE_BYTES)


class Row(NamedTuple):
    """One row of a table. If it has a `fault`, its case is an error."""

    line: int
    values: dict[str, Json]
    fault: str | None = None

    @property
    def content(self) -> str:
        """Equal for two rows that give the same case. Python's own equality would take 1 for true."""
        return repr((self.values, self.fault))


@dataclass(frozen=True, slots=True)
class Table:
    """Rows by their ids, in the order of their file."""

    file: str
    columns: list[str]
    rows: dict[str, Row]
    has_types: bool
    """False for CSV and TSV, where every cell is text."""


def _error(message: str, file: str, line: int) -> StudioError:
    return StudioError(Problem(message, file, line))


def _records(text: str, separator: str, file: str, *, is_padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record that is not blank, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=is_padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = 'a quoted cell does not end where it should. Close it with ", and write each " inside it as ""'
        raise _error(message, file, line) from None


def _refuse_other_separator(header: str, separator: str, file: str, line: int) -> None:
    """For a table of one column, whose name may really be several."""
    for other, name in _SEPARATORS.items():
        if other != separator and other in header:
            message = f"the columns are separated by {name}. Save the table with {_SEPARATORS[separator]}"
            if other == "\t":
                raise _error(f"{message}, or name it .tsv", file, line)
            raise _error(f"{message}, or put `sep={other}` on a line above the header", file, line)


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


def _delimited_rows(text: str, separator: str, file: str) -> Iterator[Row]:
    if declared := _DECLARED_SEPARATOR.match(text):
        separator = declared[1]
        text = "\n" + text[declared.end() :]
    records = _records(text, separator, file)
    first = next(records, None)
    if first is None:
        return
    line, header = first
    if len(header) == 1:
        _refuse_other_separator(header[0], separator, file, line)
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
        yield Row(line, values, fault)


def _mapping_row(line: int, value: Json) -> Row:
    if isinstance(value, dict):
        return Row(line, value)
    return Row(line, {}, f"a row is a mapping from column names to values, not {brief(plain(value))}")


def _json_row(line: int, text: str) -> Row:
    try:
        row = _mapping_row(line, decode(text))
    except (ValueError, RecursionError) as error:
        return Row(line, {}, f"not valid JSON: {error}. Each line holds one whole object")
    fractions = [name for name, value in row.values.items() if isinstance(value, float)]
    if fractions:
        spelled = json.loads(text, parse_float=read_bare)  # So that 1.10 stays "1.10" in text.
        row.values.update({name: spelled[name] for name in fractions if name in spelled})
    return row


def _json_rows(text: str) -> Iterator[Row]:
    for line, written in enumerate(text.split("\n"), 1):
        if written.strip():
            yield _json_row(line, written)


def _id_of(row: Row, number: int) -> tuple[str, str | None]:
    """The row's id, and what is wrong with the one that it gives itself."""
    written = row.values.get("id")
    if isinstance(written, dict | list):
        return str(number), f"an `id` is text or a number, not {brief(plain(written))}"
    name = as_typed(written).strip()
    if not name.isprintable():
        return str(number), "this row's `id` holds a line break or an invisible character"
    if len(name) > limits.ROW_ID_CHARACTERS:
        return str(number), f"this row's `id` is longer than the limit of {limits.ROW_ID_CHARACTERS} characters"
    return name or str(number), None


def _table(rows: Iterable[Row], file: str, *, has_types: bool) -> Table:
    by_id: dict[str, Row] = {}
    columns: dict[str, Json] = {}
    for number, row in enumerate(rows, 1):
        if number > limits.ROWS:
            raise _error(f"the table has more than the limit of {limits.ROWS:,} rows. Split it", file, row.line)
        name, fault = _id_of(row, number)
        if name in by_id:
            fault = f"the row on line {by_id[name].line} has the id `{name}` too. Change one"
        while name in by_id:
            name = f"{name} (row {number})"
        if fault and not row.fault:
            row = row._replace(fault=fault)
        by_id[name] = row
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
    if extension == "jsonl":
        return _table(_json_rows(document.text), file, has_types=True)
    return listed_table(document)
