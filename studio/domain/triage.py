"""How a case stands against its baseline, and why."""

from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from studio.domain.results import Verdict

Change = Literal["broke", "worse", "rewritten", "fixed", "flaky", "failing", "changed", "same"]
"""`worse`: its verdict is no worse, but a check that passed now fails. `flaky`: it flipped, and does so on both sides.
`rewritten`: it passes and did not, but its fixture was changed, so that proves nothing of the agent.
`changed`: it still passes, with other calls."""
CHANGES: tuple[Change, ...] = get_args(Change)
"""The most urgent first."""


ConfirmationState = Literal["confirmed", "unconfirmed", "unclear", "unconfirmable", "explained", "flaky"]
CONFIRMATION_WORDS: dict[ConfirmationState, str] = {
    "confirmed": "confirmed",
    "unconfirmed": "unconfirmed",
    "unclear": "cannot tell",
    "unconfirmable": "cannot be confirmed",
    "explained": "the baseline's agent now does the same",
    "flaky": "flaky on both sides",
}


class Confirmation(Struct, array_like=True, frozen=True, gc=False):
    """What is known of whether a flip on a real model is more than chance."""

    state: ConfirmationState
    note: str = ""
    """The trials that passed, such as `0/5 against 5/5`, or why there can be none."""

    @property
    def is_open(self) -> bool:
        return self.state in ("unconfirmed", "unclear", "unconfirmable")


class Cause(Struct, array_like=True, gc=False):
    """Why a case did not pass, or what it does differently."""

    summary: str
    """Free of the case's own values, so that cases with one cause have one summary."""
    detail: str = ""
    next_step: str = ""
    turn: int | None = None
    trial: int = 0
    event: int | None = None
    check: int | None = None
    instead: str = ""
    """How its calls differ from the baseline's, where they do so in the turn that failed."""

    @property
    def where_and_what(self) -> str:
        text = self.instead or self.detail
        if self.turn is None or f"turn {self.turn + 1}" in text[:20].lower():
            return text
        return f"turn {self.turn + 1} {text}"


class Measures(Struct, array_like=True, gc=False):
    """What the overview sums up of one result. Cost and latency are those of one conversation."""

    verdict: Verdict
    score: float | None
    cost: float | None
    latency_ms: int | None
    model: str | None


class Triage(Struct, array_like=True, gc=False):
    """One result against its baseline."""

    change: Change
    cause: Cause | None
    now: Measures
    baseline: Measures | None = None
    baseline_name: str = ""
    """Such as `as pinned` or `at the last commit`."""
    baseline_checks: dict[str, float] = {}
    """The scores that differ from the baseline's, as they were there, by `check_keys`."""
    confirmation: Confirmation | None = None
    """Only the UI has one, for a flip that chance could explain."""

    @property
    def has_broken(self) -> bool:
        return self.change in ("broke", "worse")

    @property
    def has_changed(self) -> bool:
        """In its verdict, a check or its calls."""
        if self.change == "failing" and self.baseline:
            return self.baseline.verdict != self.now.verdict or bool(self.baseline_checks)
        return self.change not in ("same", "failing")


class EditedFile(Struct):
    """A file that differs from its version in the baseline."""

    file: str
    suites: list[str]
    lines: list[tuple[Literal["+", "-"], int, str]] = []
    """Each with its number in its own version. There are none for a file that is large, is no text or may hold keys."""
    is_the_agents: bool = False
    """It is known to be code or a prompt of the agent, which blame can search."""


class Edits(NamedTuple):
    """Those that may explain why one case did not pass."""

    files: list[EditedFile]
    since: str
    """Such as `the baseline`."""
    are_the_cause: bool = False
    """The case broke, and its fixture is as it was."""
