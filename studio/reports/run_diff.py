"""Compares two runs, each given as its JSON report."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from studio.domain.problems import Problem, StudioError
from studio.domain.results import VERDICTS, Verdict
from studio.domain.usage import money
from studio.domain.values import format_version
from studio.reports.json_report import VERSION

_NOTICEABLE = 0.005


class _Check(msgspec.Struct):
    name: str
    passed: bool
    label: str = ""
    reason: str = ""


class _Error(msgspec.Struct):
    message: str


class _Usage(msgspec.Struct, rename="camel"):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class _Fixture(msgspec.Struct):
    id: str
    verdict: Verdict
    score: float | None = None
    checks: list[_Check] = []
    errors: list[_Error] = []
    usage: _Usage = msgspec.field(default_factory=_Usage)

    @property
    def why(self) -> str:
        reasons = [error.message for error in self.errors]
        reasons += [f"{check.label or check.name}: {check.reason}" for check in self.checks if not check.passed]
        return f" ({reasons[0]})" if reasons else ""


class Report(msgspec.Struct):
    version: int
    fixtures: list[_Fixture]


def read_report(path: str) -> Report:
    try:
        text = Path(path).read_text("utf-8-sig")
        if (version := format_version(text)) <= VERSION:
            return msgspec.json.decode(text, type=Report)
        message = f"this report has format version {version}; this release reads up to {VERSION}. Upgrade the studio"
    except UnicodeDecodeError:
        message = "this is not UTF-8 text. Write the report with --json FILE, not through a shell's `>`"
    except (OSError, RecursionError, msgspec.DecodeError) as error:
        message = f"not a report of `studio run --json`: {error}"
    raise StudioError(Problem(message, path))


def _sum(values: list[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _tokens(fixtures: list[_Fixture]) -> str:
    count = _sum([tokens for each in fixtures for tokens in (each.usage.input_tokens, each.usage.output_tokens)])
    return "unknown" if count is None else f"{count:,.0f}"


@dataclass
class RunDiff:
    pairs: list[tuple[_Fixture, _Fixture]]
    added: list[_Fixture]
    removed: list[_Fixture]

    @classmethod
    def between(cls, old: Report, new: Report) -> "RunDiff":
        before, after = ({fixture.id: fixture for fixture in report.fixtures} for report in (old, new))
        return cls(
            [(before[key], fixture) for key, fixture in after.items() if key in before],
            [fixture for key, fixture in after.items() if key not in before],
            [fixture for key, fixture in before.items() if key not in after],
        )

    def _moved(self, direction: int) -> list[tuple[_Fixture, _Fixture]]:
        return [
            (old, new)
            for old, new in self.pairs
            if direction * (VERDICTS.index(new.verdict) - VERDICTS.index(old.verdict)) > 0
        ]

    @property
    def regressed(self) -> bool:
        return bool(self._moved(-1))

    def lines(self) -> Iterator[str]:
        broke, better = self._moved(-1), self._moved(1)
        for old, new in broke:
            yield f"broke    {new.id}: {old.verdict} → {new.verdict}{new.why}"
        for old, new in better:
            yield f"{'fixed ' if new.verdict == 'passed' else 'better'}   {new.id}: {old.verdict} → {new.verdict}"
        scored = [
            (old, new, old.score, new.score)
            for old, new in self.pairs
            if old.score is not None and new.score is not None
        ]
        for old, new, was, now in scored:
            if old.verdict == new.verdict and abs(now - was) >= _NOTICEABLE:
                yield f"score    {new.id}: {was:.2f} → {now:.2f}"
        yield from (f"added    {fixture.id}: {fixture.verdict}" for fixture in self.added)
        if self.removed:
            yield f"absent   {len(self.removed):,} of the older run's, such as {self.removed[0].id}"
        olds, news = [old for old, _ in self.pairs], [new for _, new in self.pairs]
        fixed = sum(new.verdict == "passed" for _, new in better)
        yield f"{len(self.pairs):,} fixtures in both: {len(broke):,} broke, {fixed:,} fixed"
        if scored:
            was, now = (sum(row[column] for row in scored) / len(scored) for column in (2, 3))  # type: ignore[misc]
            yield f"mean score  {was:.3f} → {now:.3f} ({now - was:+.3f})"
        yield f"tokens      {_tokens(olds)} → {_tokens(news)}"
        yield f"cost        {' → '.join(money(_sum([each.usage.cost for each in side])) for side in (olds, news))}"
