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


@dataclass
class _Span:
    """Where a value is written. An alias is a leaf, so that no edit reaches through it."""

    start: int
    end: int
    flow: bool = False
    items: "list[_Span] | None" = None
    entries: "dict[str, tuple[_Span, _Span]]" = field(default_factory=dict)
    is_mapping: bool = False


def _span(event: Any, events: Iterator[Any]) -> _Span:
    span = _Span(event.start_mark.index, event.end_mark.index)
    if not isinstance(event, yaml.CollectionStartEvent):
        return span
    span.flow, span.is_mapping = bool(event.flow_style), isinstance(event, yaml.MappingStartEvent)
    span.items = None if span.is_mapping else []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        last = _span(inner, events)
        if span.items is None:
            key, last = last, _span(next(events), events)
            span.entries[inner.value] = key, last
        else:
            span.items.append(last)
        span.end = last.end
    if span.flow:
        span.end = max(span.end, inner.end_mark.index)  # type: ignore[union-attr]
    return span


def _same(first: Json, second: Json) -> bool:
    return identity(plain(first)) == identity(plain(second))


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.splices: list[Splice] = []

    def _line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        """Past the newline. A block scalar already ends there."""
        return position if self.text[position - 1] == "\n" else self.text.find("\n", position) + 1 or len(self.text)

    def _insert_lines(self, position: int, column: int, value: Json) -> None:
        lead = "" if position == 0 or self.text[position - 1] == "\n" else "\n"
        self.splices.append(
            (position, position, lead + indent(to_yaml(value), " " * column, lambda line: line != "\n"))
        )

    def _replace_entry(self, key: _Span, value: _Span, entry: dict[str, Json], flow: bool) -> None:
        if flow:
            self.splices.append((key.start, value.end, to_yaml(entry, flow=True)[1:-1]))
            return
        column = key.start - self._line_start(key.start)
        first, *rest = to_yaml(entry).splitlines(keepends=True)
        end = self._line_end(value.end)
        comment = self.text[value.end : end].rstrip("\n")
        lines = indent("".join(rest), " " * column, lambda line: line != "\n")
        self.splices.append((key.start, end, f"{first[:-1]}{comment}\n{lines}"))

    def patch(self, span: _Span, old: Json, new: Json) -> bool:
        """False if the value has to be replaced whole."""
        if _same(old, new):
            return True
        if span.is_mapping and isinstance(new, dict) and span.entries:
            return self._patch_mapping(span, old, new)
        if span.items and isinstance(new, list) and new:
            return self._patch_list(span, span.items, old, new)
        return False

    def _patch_mapping(self, span: _Span, old: dict[str, Json], new: dict[str, Json]) -> bool:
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
        if len(old) == len(new):
            for item, before, after in zip(items, old, new, strict=True):
                if not self.patch(item, before, after):
                    ending = "\n" if self.text[item.end - 1] == "\n" else ""
                    self.splices.append((item.start, item.end, to_yaml(after, flow=True) + ending))
            return True
        kept = next(
            (index for index, pair in enumerate(zip(old, new, strict=False)) if not _same(*pair)),
            min(len(old), len(new)),
        )
        if kept == 0:
            return False
        grown = len(new) - len(old)
        keeps_tail = grown > 0 and _same(old[kept:], new[kept + grown :])
        inserted = new[kept : kept + grown] if keeps_tail else new[kept:]
        start, end = items[kept - 1].end, items[kept - 1 if keeps_tail else -1].end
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
    editor, old = _Editor(text), parse_yaml(text, file)
    events = iter(yaml.parse(text, yaml.CBaseLoader))
    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    try:
        if root and editor.patch(_span(root, events), old, data):
            edited = text
            for start, end, replacement in sorted(editor.splices, key=lambda splice: splice[0])[::-1]:
                edited = edited[:start] + replacement + edited[end:]
            if _same(parse_yaml(edited, file), data):
                return edited
    except (StudioError, yaml.YAMLError):
        pass
    cause = "through an anchor" if text.endswith("\n") else "through an anchor, or since it lacks a final newline"
    raise StudioError(f"This edit would change something else in {file}, {cause}. Make it by hand.")
