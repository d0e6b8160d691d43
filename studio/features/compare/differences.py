"""A comparison as the UI shows it."""

from msgspec import Struct

from studio.domain.results import Trial


class Difference(Struct):
    """One case that is not as it was."""

    key: str
    change: str
    detail: str
    before: Trial | None
    now: Trial | None


class Differences(Struct):
    base: str
    """The name of what the working tree is compared with."""
    verdict: str
    notes: list[str]
    cases: list[Difference]
