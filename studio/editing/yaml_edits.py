"""Turns a change to a file's data into the smallest change to its text. Comments and layout elsewhere stay."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from textwrap import indent
from typing import Any

import yaml

from studio.domain.problems import SourceFile, StudioError
from studio.domain.scalars import plain
from studio.domain.values import Json, identity
from studio.editing.drafts import FileEdit
from studio.editing.yaml_writing import to_yaml
from studio.loading.documents import Document
from studio.loading.rows import SHARED_BY_ROWS, RowDocument
from studio.loading.yaml_values import parse_yaml

Splice = tuple[int, int, str]
"""The start and end of a stretch of text, and what replaces it."""


def unshared(value: Json) -> Json:
    """A copy in which what an anchor shares is separate, so that a change stays where it is made."""
    if isinstance(value, dict):
        return {key: unshared(child) for key, child in value.items()}
    if isinstance(value, list):
        return [unshared(child) for child in value]
    return value


def propose(source: SourceFile, root: str, note: str, change: Callable[[Json], object]) -> FileEdit:
    """Applies `change` to a copy of a file's data, and proposes the text that holds the result."""
    if isinstance(source, RowDocument):
        raise StudioError(SHARED_BY_ROWS)
    document = Document.of(source)
    data = unshared(document.parse())
    change(data)
    text = rewrite(document.text, data, document.file)
    return FileEdit(os.path.join(root, document.file), document.text, text, note)


def ensure(holder: dict[str, Json], key: str, empty: Json) -> Json:
    """Returns `holder[key]`, after setting it to `empty` if it is missing or of another type."""
    if not isinstance(holder.get(key), type(empty)):
        holder[key] = empty
    return holder[key]


@dataclass
class _Extent:
    """Where a value is written. An alias is a leaf, so that no edit reaches through it."""

    start: int
    end: int
    flow: bool = False
    items: "list[_Extent]" = field(default_factory=list)
    entries: "dict[str, tuple[_Extent, _Extent]]" = field(default_factory=dict)
    is_mapping: bool = False


def _extent(event: Any, events: Iterator[Any]) -> _Extent:
    """Reads the value that starts with `event` from the parser's events, and returns where it is written."""
    extent = _Extent(event.start_mark.index, event.end_mark.index)
    if not isinstance(event, yaml.CollectionStartEvent):
        return extent
    extent.flow = bool(event.flow_style)
    extent.is_mapping = isinstance(event, yaml.MappingStartEvent)
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        if extent.is_mapping:
            key = _extent(inner, events)
            value = _extent(next(events), events)
            extent.entries[inner.value] = (key, value)
        else:
            value = _extent(inner, events)
            extent.items.append(value)
        extent.end = value.end
    if extent.flow:
        extent.end = max(extent.end, inner.end_mark.index)  # type: ignore[union-attr]
    return extent


def _same(first: Json, second: Json) -> bool:
    return identity(plain(first)) == identity(plain(second))


def _list_changes(old: list[Json], new: list[Json]) -> list[tuple[range, range]]:
    """The stretches in which two lists differ, as positions in each."""
    old_items = [identity(plain(item)) for item in old]
    new_items = [identity(plain(item)) for item in new]
    changes = []
    matcher = SequenceMatcher(None, old_items, new_items, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            changes.append((range(old_start, old_end), range(new_start, new_end)))
    if len(old) == len(new):
        differing = sum(before != after for before, after in zip(old_items, new_items, strict=True))
        if differing <= sum(max(len(before), len(after)) for before, after in changes):
            return [(range(len(old)), range(len(new)))]
    return changes


def _indented(text: str, column: int) -> str:
    return indent(text, " " * column, lambda line: line != "\n")


class _Patcher:
    """Collects the splices that turn a text's old data into the new."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.splices: list[Splice] = []

    def _line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        """Returns the position past the line's newline. A block scalar already ends there."""
        if self.text[position - 1] == "\n":
            return position
        newline = self.text.find("\n", position)
        if newline == -1:
            return len(self.text)
        return newline + 1

    def _insert_lines(self, position: int, column: int, value: Json) -> None:
        lines = _indented(to_yaml(value), column)
        if position > 0 and self.text[position - 1] != "\n":
            lines = "\n" + lines
        self.splices.append((position, position, lines))

    def _replace_entry(self, key: _Extent, value: _Extent, entry: dict[str, Json], flow: bool) -> None:
        """Writes a key and its value anew, keeping the comment that follows them."""
        if flow:
            self.splices.append((key.start, value.end, to_yaml(entry, flow=True)[1:-1]))
            return
        column = key.start - self._line_start(key.start)
        first, *rest = to_yaml(entry).splitlines(keepends=True)
        end = self._line_end(value.end)
        comment = self.text[value.end : end].rstrip("\n")
        lines = _indented("".join(rest), column)
        self.splices.append((key.start, end, f"{first[:-1]}{comment}\n{lines}"))

    def patch(self, extent: _Extent, old: Json, new: Json) -> bool:
        """Collects the splices for one value. Returns False if it has to be replaced whole."""
        if _same(old, new):
            return True
        if extent.is_mapping and isinstance(new, dict) and extent.entries:
            return self._patch_mapping(extent, old, new)
        if extent.items and isinstance(new, list) and new:
            return self._patch_list(extent, old, new)
        return False

    def _starts_line(self, position: int) -> bool:
        return not self.text[self._line_start(position) : position].strip()

    def _remove(self, parts: list[tuple[int, int]], removed: set[int], flow: bool) -> None:
        """Takes items or entries out. `parts` has the start and end of each, and at least one stays."""
        first_kept = min(set(range(len(parts))) - removed)
        for index in sorted(removed):
            start, end = parts[index]
            if index < first_kept and (flow or not self._starts_line(parts[0][0])):
                self.splices.append((start, parts[index + 1][0], ""))
            elif flow:
                self.splices.append((parts[index - 1][1], end, ""))
            else:
                self.splices.append((self._line_start(start), self._line_end(end), ""))

    def _patch_mapping(self, extent: _Extent, old: dict[str, Json], new: dict[str, Json]) -> bool:
        """Edits values in place. A removed key gives its place to an added one, as in a rename."""
        added = [key for key in new if key not in extent.entries and not (key in old and _same(old[key], new[key]))]
        removed = [key for key in old if key not in new]
        if not extent.entries.keys() >= set(removed):
            return False
        if len(removed) > len(added) and len(removed) == len(extent.entries):
            return False
        while removed and added:
            renamed = added.pop(0)
            self._replace_entry(*extent.entries[removed.pop(0)], {renamed: new[renamed]}, extent.flow)
        parts = [(key.start, value.end) for key, value in extent.entries.values()]
        self._remove(parts, {index for index, key in enumerate(extent.entries) if key in removed}, extent.flow)
        for key, (key_extent, value_extent) in extent.entries.items():
            if key in new and not self.patch(value_extent, old[key], new[key]):
                self._replace_entry(key_extent, value_extent, {key: new[key]}, extent.flow)
        if added:
            self._add_entries(extent, {key: new[key] for key in added}, is_first=added == list(new)[: len(added)])
        return True

    def _add_entries(self, extent: _Extent, entries: dict[str, Json], is_first: bool) -> None:
        first_key, _ = next(iter(extent.entries.values()))
        last_key, last_value = list(extent.entries.values())[-1]
        column = last_key.start - self._line_start(last_key.start)
        if extent.flow:
            self.splices.append((last_value.end, last_value.end, f", {to_yaml(entries, flow=True)[1:-1]}"))
        elif is_first and self._starts_line(first_key.start):
            self._insert_lines(self._line_start(first_key.start), column, entries)
        else:
            self._insert_lines(self._line_end(last_value.end), column, entries)

    @cached_property
    def _all_dashes(self) -> list[int]:
        """From the scanner, since a comment between a dash and its item may hold a hyphen too."""
        tokens: Iterator[Any] = yaml.scan(self.text, yaml.CBaseLoader)
        return [token.start_mark.index for token in tokens if token.id == yaml.BlockEntryToken.id]

    def _dashes(self, extent: _Extent) -> list[int]:
        """Where each item of a block list has its dash."""
        return [self._all_dashes[bisect_left(self._all_dashes, item.start) - 1] for item in extent.items]

    def _replace_item(self, item: _Extent, value: Json, flow: bool) -> None:
        text = to_yaml(value, flow=True)
        if not flow and isinstance(value, dict) and not item.flow:
            block = to_yaml(value)
            if block.count("\n") == 1:
                text = block.rstrip("\n")
        if self.text[item.end - 1] == "\n":
            text += "\n"
        self.splices.append((item.start, item.end, text))

    def _insert_items(self, extent: _Extent, position: int, values: list[Json]) -> None:
        if extent.flow:
            text = to_yaml(values, flow=True)[1:-1]
            if position == 0:
                self.splices.append((extent.items[0].start, extent.items[0].start, f"{text}, "))
            else:
                end = extent.items[position - 1].end
                self.splices.append((end, end, f", {text}"))
            return
        dash = self._dashes(extent)[0]
        start = self._line_start(dash)
        if position == 0:
            self._insert_lines(start, dash - start, values)
        else:
            self._insert_lines(self._line_end(extent.items[position - 1].end), dash - start, values)

    def _patch_list(self, extent: _Extent, old: list[Json], new: list[Json]) -> bool:
        """Edits, adds and removes single items, so that the others stay as they are written."""
        starts = [item.start for item in extent.items]
        if not extent.flow:
            starts = self._dashes(extent)
            if not self._starts_line(starts[0]) and not _same(old[0], new[0]):
                return False
        removed: set[int] = set()
        for before, after in _list_changes(old, new):
            for old_index, new_index in zip(before, after, strict=False):
                if not self.patch(extent.items[old_index], old[old_index], new[new_index]):
                    self._replace_item(extent.items[old_index], new[new_index], extent.flow)
            removed.update(before[len(after) :])
            if inserted := after[len(before) :]:
                self._insert_items(extent, before.stop, [new[index] for index in inserted])
        parts = [(start, item.end) for start, item in zip(starts, extent.items, strict=True)]
        self._remove(parts, removed, extent.flow)
        return True


def rewrite(text: str, data: Json, file: str) -> str:
    """`text`, changed so that it holds `data`. The result is read back, and refused unless it holds just that."""
    patcher = _Patcher(text)
    old = parse_yaml(text, file)
    events = iter(yaml.parse(text, yaml.CBaseLoader))
    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    try:
        if root and patcher.patch(_extent(root, events), old, data):
            edited = text
            for start, end, replacement in sorted(patcher.splices, key=lambda splice: splice[:2])[::-1]:
                edited = edited[:start] + replacement + edited[end:]
            if _same(parse_yaml(edited, file), data):
                return edited
    except (StudioError, yaml.YAMLError):
        pass
    has_alias = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.CBaseLoader))
    cause = "through an anchor" if has_alias else "because of how it is laid out"
    if not text.endswith("\n"):
        cause += ", or since it lacks a final newline"
    raise StudioError(f"This edit would change something else in {file}, {cause}. Make it by hand.")
