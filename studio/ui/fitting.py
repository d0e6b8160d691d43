"""Gives each pane the lines that its content needs.

A new layout costs several key presses' time and moves what the user is reading. So it waits until the cursor has
rested, and happens only where something is cut off that need not be.
"""

import time
from collections.abc import Callable
from typing import Any

from textual.widget import Widget

from studio.ui.panes.base import Pane
from studio.ui.widgets.bars import DiagnosisBar

_REST_SECONDS = 0.25
_BORDER_LINES = 2
_SPARE_LINES = 3
"""A tab or the diagnosis shrinks only when it can give back this many."""


def share_lines(needs: list[int], total: int) -> list[int]:
    """Meets the small needs in full, and splits what remains evenly among the others."""
    shares = [0] * len(needs)
    smallest_first = sorted(range(len(needs)), key=needs.__getitem__)
    for served, index in enumerate(smallest_first):
        shares[index] = min(needs[index], total // (len(needs) - served))
        total -= shares[index]
    return shares


def fit_column(panes: list[Pane[Any]], total: int) -> None:
    """Lines that nobody needs go to the panes that stretch, so that the next fixture is likely to fit as well."""
    needs = [pane.lines_needed(total) + _BORDER_LINES for pane in panes]
    shares = share_lines(needs, total)
    is_needed = False
    for pane, share in zip(panes, shares, strict=True):
        height = pane.outer_size.height
        if height < share or (height > share and not pane.stretches):
            is_needed = True
    if not is_needed:
        return
    stretching = [index for index, pane in enumerate(panes) if pane.stretches]
    for line in range(total - sum(shares)):
        shares[stretching[line % len(stretching)]] += 1
    for pane, share in zip(panes, shares, strict=True):
        pane.styles.height = f"{share}fr"


def _resize(widget: Widget, lines: int) -> None:
    spare = widget.outer_size.height - lines
    if spare < 0 or spare >= _SPARE_LINES:
        widget.styles.height = lines


def fit_tab(pane: Pane[Any], holder: Widget, conversation: Pane[Any], total: int) -> None:
    """A tab may take a third of the lines, or half while it has the keys, and any that the conversation leaves."""
    most = total // 2 if pane.has_focus else total // 3
    most = max(most, total - conversation.lines_needed(total) - _BORDER_LINES)
    _resize(holder, max(_BORDER_LINES + 1, min(most, pane.lines_needed(most) + _BORDER_LINES)))


def fit_diagnosis(bar: DiagnosisBar, total: int) -> None:
    _resize(bar, max(2, min(bar.lines_needed(), total // 3)))


class Rest:
    """Calls `fit` once after any change, as soon as the cursor has stayed in one place for a moment."""

    def __init__(self, owner: Widget, fit: Callable[[], None]) -> None:
        self._owner = owner
        self._fit = fit
        self._place: object = None
        self._moved_at = 0.0
        self.is_waiting = False

    def note_change(self, place: object) -> None:
        if place != self._place:
            self._place = place
            self._moved_at = time.monotonic()
        if not self.is_waiting:
            self.is_waiting = True
            self._owner.set_timer(_REST_SECONDS, self._fit_if_rested)

    def _fit_if_rested(self) -> None:
        remaining = self._moved_at + _REST_SECONDS - time.monotonic()
        if remaining > 0:
            self._owner.set_timer(remaining, self._fit_if_rested)
        else:
            self.is_waiting = False
            self._fit()
