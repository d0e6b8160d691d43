"""Fixtures that are listed but not run. They have no result, so no report can count them as passed or failed."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from studio.domain.case_ids import case_key
from studio.domain.text import clip
from studio.reports.summary import names


class Skipped(Struct):
    """A case whose fixture has `skip`, or whose suite lacks its variant."""

    id: str
    suite: str
    file: str
    reason: str
    variant: str | None = None
    tags: Sequence[str] = ()

    @property
    def key(self) -> str:
        return case_key(self.id, self.variant)


def describe_skipped(skipped: Sequence[Skipped]) -> Iterator[str]:
    """Yields a line for each reason, with the fixtures that give it."""
    by_reason: dict[str, list[str]] = {}
    for each in skipped:
        by_reason.setdefault(each.reason, []).append(each.key)
    for reason, keys in by_reason.items():
        yield f"Skipped {names(keys)}: {clip(reason, 300)}"


def and_skipped(tally: str, count: int) -> str:
    """Adds the number of skipped fixtures to a tally of verdicts."""
    if not count:
        return tally
    return f"{tally}, {count} skipped"
