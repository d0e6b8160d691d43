"""Turns a change to a file's data into the smallest change to its text. Comments and layout elsewhere stay."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

import yaml

from studio.authoring.yaml_writing import to_yaml
from studio.domain.problems import StudioError
from studio.domain.scalars import plain
from studio.domain.values import Json, identity
from studio.loading.yaml_values import parse_yaml

Splice = tuple[int, int, str]
"""The start and end of a stretch of text, and what replaces it."""


@dataclass
class _Span:
    """Where a value is written. An alias is a leaf, so that no edit reaches through it."""

    start: int
    end: int
    flow: bool = False
    items: "list[_Span]" = field(default_factory=list)
    entries: "dict[str, tuple[_Span, _Span]]" = field(default_factory=dict)
    is_mapping: bool = False


def _span(event: Any, events: Iterator[Any]) -> _Span:
    """Reads the value that starts with `event` from the parser's events, and returns where it is written."""
    span = _Span(event.start_mark.index, event.end_mark.index)
    if not isinstance(event, yaml.CollectionStartEvent):
        return span
    span.flow = bool(event.flow_style)
    span.is_mapping = isinstance(event, yaml.MappingStartEvent)
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        if span.is_mapping:
            key = _span(inner, events)
            value = _span(next(events), events)
            span.entries[inner.value] = (key, value)
        else:
            value = _span(inner, events)
            span.items.append(value)
        span.end = value.end
    if span.flow:
        span.end = max(span.end, inner.end_mark.index)  # type: ignore[union-attr]
    return span


def _same(first: Json, second: Json) -> bool:
    return identity(plain(first)) == identity(plain(second))


def _count_same_at_start(old: list[Json], new: list[Json]) -> int:
    for index, (before, after) in enumerate(zip(old, new, strict=False)):
        if not _same(before, after):
            return index
    return min(len(old), len(new))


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

    def _replace_entry(self, key: _Span, value: _Span, entry: dict[str, Json], flow: bool) -> None:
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

    def patch(self, span: _Span, old: Json, new: Json) -> bool:
        """Collects the splices for one value. Returns False if it has to be replaced whole."""
        if _same(old, new):
            return True
        if span.is_mapping and isinstance(new, dict) and span.entries:
            return self._patch_mapping(span, old, new)
        if span.items and isinstance(new, list) and new:
            return self._patch_list(span, span.items, old, new)
        return False

    def _patch_mapping(self, span: _Span, old: dict[str, Json], new: dict[str, Json]) -> bool:
        """Edits values in place. A removed key gives its place to an added one, as in a rename."""
        added = [key for key in new if key not in span.entries and not (key in old and _same(old[key], new[key]))]
        removed = [key for key in old if key not in new]
        if len(removed) > len(added) or not span.entries.keys() >= set(removed):
            return False
        for key in removed:
            renamed = added.pop(0)
            self._replace_entry(*span.entries[key], {renamed: new[renamed]}, span.flow)
        for key, (key_span, value_span) in span.entries.items():
            if key in new and not self.patch(value_span, old[key], new[key]):
                self._replace_entry(key_span, value_span, {key: new[key]}, span.flow)
        if added:
            entries = {key: new[key] for key in added}
            last_key, last_value = list(span.entries.values())[-1]
            if span.flow:
                self.splices.append((last_value.end, last_value.end, f", {to_yaml(entries, flow=True)[1:-1]}"))
            else:
                column = last_key.start - self._line_start(last_key.start)
                self._insert_lines(self._line_end(last_value.end), column, entries)
        return True

    def _patch_list(self, span: _Span, items: list[_Span], old: list[Json], new: list[Json]) -> bool:
        """Edits items in place, or keeps the unchanged start and writes what follows it."""
        if len(old) == len(new):
            for item, before, after in zip(items, old, new, strict=True):
                if not self.patch(item, before, after):
                    ending = "\n" if self.text[item.end - 1] == "\n" else ""
                    self.splices.append((item.start, item.end, to_yaml(after, flow=True) + ending))
            return True
        kept = _count_same_at_start(old, new)
        if kept == 0:
            return False
        grown = len(new) - len(old)
        keeps_tail = grown > 0 and _same(old[kept:], new[kept + grown :])
        start = items[kept - 1].end
        if keeps_tail:
            inserted = new[kept : kept + grown]
            end = start
        else:
            inserted = new[kept:]
            end = items[-1].end
        if span.flow:
            self.splices.append((start, end, "".join(f", {to_yaml(item, flow=True)}" for item in inserted)))
            return True
        dash = self.text.rfind("-", 0, items[0].start)
        self.splices.append((self._line_end(start), self._line_end(end), ""))
        if inserted:
            self._insert_lines(self._line_end(end), dash - self._line_start(dash), inserted)
        return True


def rewrite(text: str, data: Json, file: str) -> str:
    """`text`, changed so that it holds `data`. The result is read back, and refused unless it holds just that."""
    patcher = _Patcher(text)
    old = parse_yaml(text, file)
    events = iter(yaml.parse(text, yaml.CBaseLoader))
    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    try:
        if root and patcher.patch(_span(root, events), old, data):
            edited = text
            for start, end, replacement in sorted(patcher.splices, key=lambda splice: splice[0])[::-1]:
                edited = edited[:start] + replacement + edited[end:]
            if _same(parse_yaml(edited, file), data):
                return edited
    except (StudioError, yaml.YAMLError):
        pass
    cause = "through an anchor"
    if not text.endswith("\n"):
        cause += ", or since it lacks a final newline"
    raise StudioError(f"This edit would change something else in {file}, {cause}. Make it by hand.")
