"""The judges' part of the Audit pane: their errors on the labels, and what to label next."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from studio.domain.problems import Source, StudioError
from studio.domain.text import plural
from studio.ui.panes.base import Pane
from studio.ui.state import CaseStatus
from studio.ui.widgets.rows import Row, spans

if TYPE_CHECKING:
    from studio.features.judges.findings import Disagreement, Findings, JudgeAudit

FetchFindings = Callable[[list[str]], Awaitable["Findings | None"]]
_MOST_DISAGREEMENTS = 50
_MOST_DOUBTS = 5


class JudgedRow(NamedTuple):
    """A labelled conversation that a judge gets wrong, or else a score to label."""

    key: str
    rows: tuple[Row, ...]
    judge: Source
    disagreement: "Disagreement | None" = None
    trial: int = 0
    check: int = 0


def is_to_label(item: object) -> bool:
    return isinstance(item, JudgedRow) and item.disagreement is None


def _disagreement(each: "Disagreement", judge: Source) -> JudgedRow:
    kind = "missed " if each.is_miss else "false alarm "
    title = spans((kind, "failed"), (each.name.partition("/")[2], "strong"), (f"  {each.label}", "muted"))
    rows = Row(title, spans(("  ✗ ", "failed")), lines=2), Row(spans(each.opinion), spans("    "), lines=3)
    return JudgedRow(each.key, rows, judge, each)


def _of_judge(audit: "JudgeAudit") -> Iterator[JudgedRow | Row]:
    yield Row(spans((audit.name, "strong"), (f"  {plural(audit.labels, 'label')}", "muted")), lines=2)
    for line in audit.describe():
        yield Row(spans(line), spans("  "), lines=2)
    for why in audit.unjudged[:1]:
        yield Row(spans((why, "muted")), spans(("  ! ", "error")), lines=3)
    yield from (_disagreement(each, audit.source) for each in audit.disagreements[:_MOST_DISAGREEMENTS])
    if further := len(audit.disagreements[_MOST_DISAGREEMENTS:]):
        yield Row(spans((f"    and {further:,} more", "muted")))


def _items(findings: "Findings") -> Iterator[JudgedRow | Row]:
    for audit in findings.judges:
        if audit.labels or audit.draw:
            yield from _of_judge(audit)
    yield from (Row(spans((note, "muted")), lines=2) for note in findings.caveats())
    if doubts := findings.to_label(_MOST_DOUBTS):
        yield Row(spans(("Label next", "strong"), (f"  {findings.describe_order()}", "muted")), lines=2)
    for audit, doubt in doubts:
        body = spans(doubt.key.partition("/")[2], (f"  {findings.explain(audit, doubt)}", "muted"))
        row = Row(body, spans(("  ? ", "scored")), lines=2)
        yield JudgedRow(doubt.key, (row,), audit.source, None, doubt.trial, doubt.check)
    for problem in findings.errors + findings.warnings:
        yield Row(spans((str(problem), "scored")), spans(("! ", "scored")), lines=3)
    yield Row(())


class JudgesSection:
    """It asks the worker only while its pane is on screen, so that it costs a save nothing."""

    def __init__(self, pane: Pane[Any], fetch: FetchFindings) -> None:
        self.items: list[JudgedRow | Row] = []
        self.version = 0
        self._pane = pane
        self._fetch = fetch
        self._scope: object = None
        self._asked_at: object = None
        self._is_asking = False

    def refresh(self, cases: list[CaseStatus]) -> None:
        """One request at a time, since each loads the fixtures again."""
        state = self._pane.state
        scope = (state.overview, len(cases))
        moment = (scope, state.list_version, state.history_version, state.judges_version)
        if scope != self._scope:
            self._scope = scope
            self.items = []
        if moment != self._asked_at and not self._is_asking:
            self._asked_at = moment
            self._is_asking = True
            self._pane.run_worker(self._load([status.key for status in cases], scope))

    async def _load(self, keys: list[str], scope: object) -> None:
        with suppress(StudioError):  # The worker has stopped, and the next one's first run loads them again.
            findings = await self._fetch(keys)
            if scope == self._scope:
                self.items = list(_items(findings)) if findings else []
                self.version += 1
        self._is_asking = False
        self._pane.sync()
