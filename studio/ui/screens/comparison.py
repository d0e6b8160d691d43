"""Two conversations side by side, with what is unchanged folded away."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import ClassVar

from textual.strip import Strip

from studio.domain.results import Trial
from studio.domain.text import plural
from studio.features.compare.differences import Difference, Differences
from studio.reports.conversation_diff import Pair, TranscriptLine, Words, paired_lines, word_changes
from studio.ui.keys import OPEN, Keys
from studio.ui.screens.sheets import FOLDING_KEYS, Sheet, folding_hints
from studio.ui.widgets.hits import Search
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_CHANGED_LINES = 12
_FEW_LINES = 2
_ALL_LINES = 200
_REMOVED = ("-", "removed")
_ADDED = ("+", "added")


def _unchanged_stretches(pairs: list[Pair]) -> list[range]:
    """What can be folded. The user message that led to a change stays in view."""
    kept = set()
    user_message = 0
    for number, (old, new) in enumerate(pairs):
        if new and new.role == "user":
            user_message = number
        if old != new:
            kept.add(number)
            if any(line and line.turn is not None for line in (old, new)):
                kept.add(user_message)
    stretches = []
    for is_kept, group in groupby(range(len(pairs)), key=kept.__contains__):
        numbers = list(group)
        if not is_kept and len(numbers) > 1:
            stretches.append(range(numbers[0], numbers[-1] + 1))
    return stretches


def _side(line: TranscriptLine, words: Words, sign: tuple[str, str], lines: int) -> Row:
    """One half of a changed pair. `sign` is its mark in the margin, with the style of what changed."""
    body = spans(*((text, sign[1] if is_changed else "plain") for text, is_changed in words))
    return Row(body, spans(sign, (_label(line), "accent")), lines=lines)


def _alone(line: TranscriptLine, sign: tuple[str, str], lines: int) -> Row:
    """A line that only one side has. A result only follows from its call, so it is drawn faintly."""
    style = "muted" if line.role == "result" else sign[1]
    return Row(spans((line.text, style)), spans(sign, (_label(line), "accent")), lines=lines)


def _label(line: TranscriptLine) -> str:
    turn = "" if line.turn is None else line.turn + 1
    return f"{turn:>2} {line.role:<7}"


class ComparisonRows(RowList[int | range]):
    """An item is the number of a pair of lines, or a folded stretch of them. A line that is the same shows once."""

    BINDINGS: ClassVar = FOLDING_KEYS
    may_leave_gap = False

    def __init__(self, old: Trial, new: Trial, names: tuple[str, str]) -> None:
        super().__init__()
        self._names = names
        self._pairs = paired_lines(old, new)
        self._stretches = _unchanged_stretches(self._pairs)
        self._folded = set(self._stretches)
        changed = [number for number, pair in enumerate(self._pairs) if pair[0] != pair[1]]
        self.summary = f"{plural(len(changed), 'row')} changed" if changed else "no difference"
        self._list_rows(self._folded, min(changed, default=0))
        self.context = range((self.index or 0) + 1)

    def _list_rows(self, closed: set[range], cursor: int) -> None:
        stretch_of = {number: stretch for stretch in closed for number in stretch}
        items = [stretch_of.get(number, number) for number in range(len(self._pairs))]
        self.items = list(dict.fromkeys(items))
        self.index = self.items.index(items[cursor]) if items else None

    @property
    def _cursor(self) -> int:
        item = self.current or 0
        return item.start if isinstance(item, range) else item

    def find(self, text: str) -> None:
        search = Search(text)
        with_hits = {number for number, (_, new) in enumerate(self._pairs) if new and search.occurs_in(new.text)}
        self._list_rows({stretch for stretch in self._folded if with_hits.isdisjoint(stretch)}, self._cursor)
        super().find(text)

    def _fold(self, stretches: set[range]) -> None:
        self._folded = stretches
        self.search = Search()
        self._list_rows(stretches, self._cursor)
        self.go_to(self.index or 0)

    def action_fold(self) -> None:
        closed = {item for item in self.items if isinstance(item, range)}
        self._fold(closed ^ {stretch for stretch in self._stretches if self._cursor in stretch})

    def action_fold_all(self) -> None:
        self._fold(set() if self._folded else set(self._stretches))

    def opened(self, item: int | range) -> None:
        self.action_fold()

    def draw(self, item: int | range, is_selected: bool) -> Sequence[Row]:
        """One row across the screen, or two that go side by side."""
        if isinstance(item, range):
            return [Row(spans((f"⋮ {len(item)} rows the same", "muted")), spans("  "), is_searched=False)]
        old, new = self._pairs[item]
        lines = _ALL_LINES if is_selected else _FEW_LINES
        if old and new and old != new:
            before, after = word_changes(old.text, new.text)
            lines = max(lines, _CHANGED_LINES)
            return [_side(old, before, _REMOVED, lines), _side(new, after, _ADDED, lines)]
        if old and new:
            return [Row(spans((new.text, "muted")), spans((f" {_label(new)}", "muted")), lines=lines)]
        return [_alone(line, sign, lines) for line, sign in ((old, _REMOVED), (new, _ADDED)) if line]

    def _side_by_side(self, rows: Sequence[Row], width: int, background: str) -> list[Strip]:
        half = (width - 1) // 2
        left, right = (self.painter.lay_out(row, half, background) for row in rows)
        blank = self.painter.lay_out(Row(()), half, background)[0]
        divider = self.painter.lay_out(Row(spans(("│", "muted"))), width - 2 * half, background)[0]
        return [Strip.join([first, divider, second]) for first, second in zip_longest(left, right, fillvalue=blank)]

    def strips_of(self, index: int, width: int) -> list[Strip]:
        is_selected = index == self.index
        rows = self.draw(self.items[index], is_selected)
        if len(rows) == 1:
            return super().strips_of(index, width)
        old, new = rows
        old = old._replace(lead=(("▸" if is_selected else " ", "accent"), *old.lead))
        sides = [self.highlight(row, index, number, (width - 1) // 2) for number, row in enumerate((old, new))]
        return self._side_by_side(sides, width, "marked" if is_selected else "normal")

    def heading(self, width: int) -> list[Strip]:
        names = [
            Row(spans(" ", sign, (f" {name}", "strong")))
            for sign, name in zip((_REMOVED, _ADDED), self._names, strict=True)
        ]
        return self._side_by_side(names, width, "bar")


class _DifferenceRows(RowList[Difference | Row]):
    def __init__(self, differences: Differences) -> None:
        super().__init__()
        notes = [Row(spans(note), lines=3) for note in differences.notes]
        self.items = [Row(spans((differences.verdict, "strong")), lines=3), *notes, Row(()), *differences.cases]
        self.index = len(self.items) - len(differences.cases) if differences.cases else None

    def draw(self, item: Difference | Row, is_selected: bool) -> Sequence[Row]:
        if isinstance(item, Row):
            return [item]
        style = {"broke": "failed", "worse": "failed", "fixed": "passed"}.get(item.change, "scored")
        return [Row(spans((item.key, "strong"), f"  {item.detail}"), spans((f"{item.change:<10}", style)), lines=3)]


class DifferencesSheet(Sheet[None]):
    """What differs between two versions of many cases. Each opens with its two conversations side by side."""

    BINDINGS: ClassVar = [OPEN.binding()]

    def __init__(self, differences: Differences, keys: Keys) -> None:
        hint = f"{keys.shown('open')} side by side" if differences.cases else ""
        super().__init__(f"{differences.base} → now", _DifferenceRows(differences), hint)
        self._base = differences.base
        self._keys = keys

    def action_open(self) -> None:
        if isinstance(item := self._rows.current, Difference) and item.before and item.now:
            names = (f"{self._base}: {item.before.verdict}", f"now: {item.now.verdict}")
            rows = ComparisonRows(item.before, item.now, names)
            self.app.push_screen(Sheet(f"{item.key}: {rows.summary}", rows, folding_hints(self._keys)))
