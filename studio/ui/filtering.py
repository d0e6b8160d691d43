"""Which cases the filter lists, and in which order."""

import math
from collections.abc import Callable
from typing import Literal, get_args

from studio.domain.results import VERDICTS
from studio.ui.state import CaseStatus

TRAITS = (*VERDICTS[::-1], "failing", "flaky", "broke", "fixed", "changed", "rewritten", "hollow", "marked", "skipped")
"""What can follow `is:`."""
Order = Literal["name", "verdict", "score", "cost", "latency"]
ORDERS: tuple[Order, ...] = get_args(Order)


def _traits(status: CaseStatus) -> list[str]:
    traits = ["marked"] if status.is_marked else []
    if status.activity == "skipped":
        return [*traits, "skipped"]
    if not status.latest:
        return traits
    triage = status.latest.triage
    traits.append(triage.now.verdict)
    if triage.now.verdict != "passed":
        traits.append("failing")
    if status.latest.flaky or triage.change == "flaky":
        traits.append("flaky")
    if status.is_hollow:
        traits.append("hollow")
    if triage.has_broken:
        traits.append("broke")
    if triage.change in ("fixed", "rewritten"):
        traits.append(triage.change)
    if triage.has_changed:
        traits.append("changed")
    return traits


def matches(status: CaseStatus, query: str) -> bool:
    """Words must all hold: text in the id, `#tag`, or `is:` with the start of a trait."""
    for word in query.lower().split():
        if word.startswith(("#", "tag:")):
            tag = word.removeprefix("#").removeprefix("tag:")
            holds = any(each.lower().startswith(tag) for each in status.tags)
        elif word.startswith("is:"):
            holds = any(trait.startswith(word.removeprefix("is:")) for trait in _traits(status))
        else:
            holds = word in status.key.lower()
        if not holds:
            return False
    return True


def unknown_term(query: str) -> str | None:
    """The first `is:` word that names no trait."""
    for word in query.lower().split():
        if word.startswith("is:") and not any(trait.startswith(word.removeprefix("is:")) for trait in TRAITS):
            return word
    return None


def sort_key(order: Order) -> Callable[[CaseStatus], float]:
    """The worst, the dearest or the slowest comes first, and what is unknown comes last."""

    def rank(status: CaseStatus) -> float:
        if not status.latest:
            return math.inf
        now = status.latest.triage.now
        if order == "verdict":
            return VERDICTS.index(now.verdict)
        if order == "score":
            return math.inf if now.score is None else now.score
        amount = now.cost if order == "cost" else now.latency_ms
        return math.inf if amount is None else -amount

    return rank
