"""Fills a row's values into the `{{name}}` placeholders of a fixture."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from studio.domain.fields import as_typed
from studio.domain.problems import Invalid, KeyPath
from studio.domain.scalars import Cell, is_null, plain
from studio.domain.templates import as_template_text
from studio.domain.text import clip, did_you_mean
from studio.domain.values import Json, brief, decode, dumps
from studio.loading.tables import Table, TableRow, value_at
from studio.loading.yaml_values import read_bare

_BRACES = re.compile(r"\{\{(?P<literal>\{\{[^{}]*\}\})\}\}|\{\{(?P<placeholder>[^{}]+)\}\}")
_READINGS = ("text", "json")
_NO_SKIP = ("", "false", "no", "n", "f", "off", "0", "0.0", "none", "null", "-")


class Placeholder(NamedTuple):
    """`{{column}}`, or `{{column | reading}}`."""

    column: str
    reading: str


@dataclass(frozen=True, slots=True)
class _Slot:
    """A text of the fixture that holds placeholders."""

    path: KeyPath
    parts: list[str | Placeholder]

    @property
    def is_in_check(self) -> bool:
        path = self.path[2:] if self.path[0] == "turns" else self.path
        return path[:1] in (("gates",), ("scorers",))

    @property
    def is_file_name(self) -> bool:
        path = self.path[2:] if self.path[0] == "turns" else self.path
        return path[:1] == ("files",) or self.path[-1] == "$file"

    @property
    def is_filled_by_mock(self) -> bool:
        """Whether a mock will look for `${…}` in it."""
        if self.path[0] != "mockTools":
            return False
        in_patterns = self.path[2:3] == ("patterns",)
        return self.path[2:] == ("default",) or (in_patterns and self.path[4:5] == ("template",))


def _parts(text: str) -> Iterator[str | Placeholder]:
    position = 0
    for found in _BRACES.finditer(text):
        yield text[position : found.start()]
        position = found.end()
        if found["literal"]:
            yield found["literal"]
        else:
            column, _, reading = found["placeholder"].partition("|")
            yield Placeholder(column.strip(), reading.strip())
    yield text[position:]


def _as_text(value: Json) -> str:
    if isinstance(value, dict | list):
        return dumps(plain(value))
    return str(as_typed(value))


def _as_cell(text: str) -> Json:
    """A whole value from CSV. It is text, which may also spell a number or a boolean."""
    spelled = plain(read_bare(text.strip()))
    if isinstance(spelled, str | None):
        spelled = None
    return _cell_or_text(Cell(text, spelled, text, as_template_text(text)))


def _cell_or_text(cell: Cell) -> Json:
    if cell.spelled is None and cell.text == cell.in_regex == cell.in_template:
        return cell.text
    return cell


def _value_of(placeholder: Placeholder, slot: _Slot, row: TableRow) -> Json:
    """Raises Invalid for a value that cannot go into this slot."""
    column = placeholder.column
    try:
        value = value_at(column, row.values)
    except LookupError:
        raise Invalid(f"this row has no `{column}`", *slot.path) from None
    if is_null(value):
        value = None
    text = _as_text(value)
    is_whole_null = value is None and len(slot.parts) == 1 and placeholder.reading != "text"
    if slot.is_in_check and not text.strip() and not is_whole_null:
        raise Invalid(f"`{column}` is empty, and a check needs it", *slot.path)
    if slot.is_file_name and isinstance(value, str):
        path = PureWindowsPath(text)  # It knows both kinds of slash.
        if path.anchor or ".." in path.parts:
            raise Invalid(f"`{column}` goes into a path, so it cannot be absolute or hold `..`", *slot.path)
    if slot.is_filled_by_mock and "${" in text:
        raise Invalid(f"`{column}` holds `${{`, which this part of a mock would fill in again", *slot.path)
    if placeholder.reading == "text":
        return text
    if placeholder.reading == "json" and isinstance(value, str):
        try:
            return decode(value)
        except (ValueError, RecursionError):
            raise Invalid(f"`{column}` should be JSON, not {brief(value)}", *slot.path) from None
    return value


def _fill_slot(slot: _Slot, row: TableRow, has_types: bool) -> Json:
    first = slot.parts[0]
    if len(slot.parts) == 1 and isinstance(first, Placeholder):
        value = _value_of(first, slot, row)
        if not isinstance(value, str):
            return value
        if not has_types and not first.reading:
            return _as_cell(value)
        return _cell_or_text(Cell(value, None, value, as_template_text(value)))
    text = ""
    in_regex = ""
    in_template = ""
    for part in slot.parts:
        if isinstance(part, str):
            text += part
            in_regex += part
            in_template += part
        else:
            filling = _as_text(_value_of(part, slot, row))
            text += filling
            in_regex += re.escape(filling)
            in_template += as_template_text(filling)
    return _cell_or_text(Cell(text, None, in_regex, in_template))


def _is_in_a_row(column: str, table: Table) -> bool:
    for row in table.rows.values():
        with suppress(LookupError):
            value_at(column, row.values)
            return True
    return False


def _nested_columns(values: dict[str, Json]) -> Iterator[str]:
    for column, value in values.items():
        if isinstance(value, dict):
            yield from (f"{column}.{key}" for key in (*value, *_nested_columns(value)))


def _explain_unknown(name: str, table: Table) -> str:
    message = f"{table.file} has no column `{name}`."
    first_row = next(iter(table.rows.values()))
    if near := did_you_mean(name, [*table.columns, *_nested_columns(first_row.values)]):
        return f"{message} {near}"
    columns = clip(", ".join(table.columns), 300)
    if table.has_types:
        message += f" It has: {columns}."
    else:
        message += f" Its first line must name the columns, and has: {columns}."
    return message + " For the braces themselves, write {{{{" + name + "}}}}"


class FixtureTemplate:
    """A fixture's data, with its placeholders found once for all rows."""

    def __init__(self, data: dict[str, Json]) -> None:
        self.data = {key: value for key, value in data.items() if key != "cases" and not key.startswith("x-")}
        self.content = repr(self.data)
        """Equal for two templates that give the same cases."""
        self._slots: dict[KeyPath, _Slot] = {}
        self._ways_to_slots: set[KeyPath] = set()
        self._find_slots(self.data, ())

    def _find_slots(self, value: Json, path: KeyPath) -> None:
        if isinstance(value, dict):
            for key, child in value.items():
                self._find_slots(child, (*path, key))
        elif isinstance(value, list):
            for index, child in enumerate(value):
                self._find_slots(child, (*path, index))
        elif isinstance(value, str) and _BRACES.search(value):
            self._slots[path] = _Slot(path, [part for part in _parts(value) if part])
            self._ways_to_slots.update(path[:length] for length in range(len(path) + 1))

    def mistakes(self, table: Table) -> Iterator[Invalid]:
        """Of the placeholders that no row could fill."""
        for slot in self._slots.values():
            for part in slot.parts:
                if isinstance(part, str):
                    continue
                if not _is_in_a_row(part.column, table):
                    yield Invalid(_explain_unknown(clip(part.column), table), *slot.path)
                elif part.reading and part.reading not in _READINGS:
                    yield Invalid(f"a placeholder takes `| text` or `| json`, not `| {clip(part.reading)}`", *slot.path)

    def depends_on_row(self, path: KeyPath) -> bool:
        """Whether the value at `path` holds a placeholder, or came out of one."""
        while path and not self._is_written(path):
            path = path[:-1]  # A shorthand, or a row's own list or mapping.
        return path in self._ways_to_slots and path != ()

    def _is_written(self, path: KeyPath) -> bool:
        value: Json = self.data
        for key in path:
            if not isinstance(value, dict | list):
                return False
            try:
                value = value[key]  # type: ignore[index]
            except (LookupError, TypeError):
                return False
        return True

    def fill(self, row: TableRow, has_types: bool) -> dict[str, Json]:
        """The fixture's data for one row. Raises Invalid."""
        data: dict[str, Json] = self._fill(self.data, (), row, has_types)
        if ("skip",) in self._slots and _as_text(data["skip"]).strip().lower() in _NO_SKIP:
            del data["skip"]
        if ("tags",) in self._ways_to_slots and isinstance(data["tags"], list):
            data["tags"] = [tag for tag in data["tags"] if tag not in ("", None)]
        return data

    def _fill(self, value: Json, path: KeyPath, row: TableRow, has_types: bool) -> Json:
        if path not in self._ways_to_slots:
            return value
        if isinstance(value, dict):
            return {key: self._fill(child, (*path, key), row, has_types) for key, child in value.items()}
        if isinstance(value, list):
            return [self._fill(child, (*path, index), row, has_types) for index, child in enumerate(value)]
        return _fill_slot(self._slots[path], row, has_types)
