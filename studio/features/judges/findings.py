"""What an audit finds of each judge, and the words for it."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from studio.domain.problems import Problem, Source
from studio.domain.text import plural
from studio.reports.statistics import wilson_interval

_MOST_DRAWN = 200
_MOST_IN_A_LINE = 3


def _interval(count: int, total: int) -> str:
    low, high = wilson_interval(count, total)
    return f"{low:.0%} to {high:.0%}"


class Errors(Struct, rename="camel"):
    """Misses and false alarms are never added up: most conversations pass, so a sum would hide the misses."""

    missed: int = 0
    failures: int = 0
    false_alarms: int = 0
    passes: int = 0

    @classmethod
    def among(cls, verdicts: Iterable[tuple[bool, bool]]) -> Self:
        """Each pair says whether the label passes a conversation, and whether the judge does."""
        errors = cls()
        for should_pass, passes in verdicts:
            if should_pass:
                errors.passes += 1
                errors.false_alarms += not passes
            else:
                errors.failures += 1
                errors.missed += passes
        return errors

    def describe(self, was: Self | None = None, *, with_intervals: bool = True) -> list[str]:
        """A line on the misses, and one on the false alarms."""
        misses = f"misses {self.missed:,} of {plural(self.failures, 'failure')}"
        alarms = f"{plural(self.false_alarms, 'false alarm')} in {self.passes:,} pass{'' if self.passes == 1 else 'es'}"
        interval = "95% interval"
        if was:
            interval += " now"
            misses += f", was {was.missed:,}"
            alarms += f", was {was.false_alarms:,}"
        if with_intervals and self.failures:
            misses += f" ({interval} {_interval(self.missed, self.failures)})"
        if with_intervals and self.passes:
            alarms += f" ({interval} {_interval(self.false_alarms, self.passes)})"
        return [
            misses if self.failures else "misses unknown, with no label of fail",
            alarms if self.passes else "false alarms unknown, with no label of pass",
        ]


class Disagreement(Struct):
    """A labelled conversation that the judge gets wrong today."""

    key: str
    name: str
    """That of its case, which may be gone. `key` is then another row's."""
    is_miss: bool
    label: str
    """Its verdict, who made it, and its note."""
    opinion: str
    """The judge's score and reason."""
    conversation: str
    source: Source


class Doubt(Struct):
    """A judge's score that has no label, and why it may be wrong."""

    key: str
    trial: int
    check: int
    """Its place among the checks of its trial."""
    why: str
    priority: tuple[int, float]
    options: list[str]
    """What `studio label` needs beside the key."""


class Draw(Struct):
    size: int
    errors: Errors | None
    """None until every conversation that was drawn is labelled and judged."""

    def describe(self) -> list[str]:
        drawn = f"{plural(self.size, 'conversation')} drawn at random"
        if self.errors is None:
            return [f"There is a rate once all {drawn} are labelled."]
        return [f"Of {drawn}: {line}" for line in self.errors.describe()]


class JudgeAudit(Struct):
    suite: str
    name: str
    source: Source
    labels: int
    errors: Errors
    """Among the labelled conversations that it has judged."""
    disagreements: list[Disagreement]
    unjudged: list[str]
    """For each other labelled conversation, what kept it from judging that."""
    was: Errors | None = None
    """On the same labels, before its rubric, its model or its threshold last changed."""
    next: list[Doubt] = []
    unrun: list[str] = []
    """The unlabelled cases that have no stored conversation."""
    draw: Draw | None = None

    def describe(self, *, with_intervals: bool = True) -> list[str]:
        lines = []
        if len(self.unjudged) < self.labels:
            lines += self.errors.describe(self.was, with_intervals=with_intervals)
        if self.unjudged:
            lines.append(f"{len(self.unjudged):,} of {plural(self.labels, 'label')} not judged")
        return lines + (self.draw.describe() if self.draw else [])


def headline(judges: list[JudgeAudit]) -> str:
    """For one line of the screen, so the counts come before the name."""
    told = [f"{'; '.join(audit.describe(with_intervals=False))} ({audit.name})" for audit in judges[:_MOST_IN_A_LINE]]
    if further := judges[_MOST_IN_A_LINE:]:
        told.append(plural(len(further), "further judge"))
    return " · ".join(told)


class Findings(Struct):
    judges: list[JudgeAudit] = []
    errors: list[Problem] = []
    warnings: list[Problem] = []

    @property
    def is_drawn(self) -> bool:
        return any(audit.draw for audit in self.judges)

    @property
    def disputed(self) -> int:
        return sum(doubt.priority[0] > 0 for audit in self.judges for doubt in audit.next)

    def to_label(self, most: int) -> list[tuple[JudgeAudit, Doubt]]:
        """The most doubtful scores of all judges, or else those that were drawn."""
        doubts = [(audit, doubt) for audit in self.judges for doubt in audit.next]
        if self.is_drawn:
            return doubts[:_MOST_DRAWN]
        return sorted(doubts, key=lambda pair: pair[1].priority, reverse=True)[:most]

    def describe_order(self) -> str:
        count = sum(len(audit.next) for audit in self.judges)
        if self.is_drawn:
            return f"{count:,} left of the random draw"
        if self.disputed:
            return f"the likeliest errors among {plural(count, 'unlabelled score')}"
        return f"of {plural(count, 'unlabelled score')} that nothing disputes"

    def explain(self, audit: JudgeAudit, doubt: Doubt) -> str:
        return ", ".join(filter(None, [doubt.why, audit.name if len(self.judges) > 1 else ""]))

    def caveats(self) -> list[str]:
        if any(audit.labels for audit in self.judges):
            return [
                "These counts are no error rate, since doubtful scores are labelled first. A random draw gives one."
            ]
        return []
