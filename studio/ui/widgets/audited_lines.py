"""An audit of instructions, as rows of the Audit pane and as marks in the editor's gutter."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from studio.domain.text import clip, plural
from studio.features.instruction_audit.findings import AuditedLine, LineAudit
from studio.ui.widgets.rows import Row, spans

LINE_STYLES = {True: "passed", False: "scored", None: "muted"}
_NAMED_FIXTURES = 3


class ShownLine(NamedTuple):
    audit: LineAudit
    line: AuditedLine

    @property
    def path(self) -> str | None:
        return os.path.normpath(os.path.join(self.audit.root, self.line.file)) if self.line.file else None

    @property
    def style(self) -> str:
        return "muted" if self.audit.staleness else LINE_STYLES[self.line.tested]

    @property
    def finding(self) -> str:
        line = self.line
        if line.tested is None:
            return "Not known: a fixture could not be run without it."
        if not line.tested:
            return "Untested: no fixture noticed when it was left out."
        named = ", ".join(key.partition("/")[2] for key in line.fixtures[:_NAMED_FIXTURES])
        if others := len(line.fixtures[_NAMED_FIXTURES:]):
            named += f" and {others:,} more"
        return f"Tested by {named}" + (", but another line backs it up." if line.is_backed_up else ".")


def summary_row(audit: LineAudit, where: str = "") -> Row:
    stale = f" · stale: {audit.staleness}" if audit.staleness else ""
    return Row(spans((f"Instructions: {audit.headline}", "strong"), (where, "muted"), (stale, "scored")), lines=2)


def line_items(audit: LineAudit) -> Iterator[ShownLine | Row]:
    """The untested come first."""
    yield summary_row(audit)
    yield from (ShownLine(audit, line) for line in sorted(audit.lines, key=lambda line: line.tested is not False))
    for reasons, style in ((audit.errors, "error"), (audit.left_out, "muted")):
        for reason in dict.fromkeys(reasons.values()):
            count = plural(sum(each == reason for each in reasons.values()), "fixture")
            yield Row(spans((f"Left out, {count}: {clip(reason, 300)}", style)), lines=2)


def draw_line(item: ShownLine, is_selected: bool) -> list[Row]:
    line = item.line
    number = f"{line.line or '':>3} "
    rows = [
        Row(spans(line.text), spans((f"  {line.mark} ", item.style), (number, "muted")), lines=4 if is_selected else 1)
    ]
    if is_selected:
        rows.append(Row(spans((f"{item.finding} {line.place}", "muted")), spans(" " * 8), lines=2))
    return rows


def lines_by_row(audits: list[LineAudit], path: str) -> dict[str, list[ShownLine]]:
    """By the stripped text of each line of this file, so that marks follow edits. The untested come first."""
    found: dict[str, list[ShownLine]] = {}
    shown = [ShownLine(audit, line) for audit in audits for line in audit.lines]
    for each in sorted(shown, key=lambda each: each.line.tested is not False):
        for row in each.line.rows if each.path == path else ():
            found.setdefault(row, []).append(each)
    return found
