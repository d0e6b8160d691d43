"""What the UI and its worker process say to each other, as JSON lines."""

from msgspec import Raw, Struct

from studio.domain.case_ids import ListedCase
from studio.domain.events import Event
from studio.domain.results import Verdict
from studio.domain.usage import Usage
from studio.domain.values import Json


class Request(Struct, array_like=True):
    """Calls a method of the worker's Service. One with a ticket gets a Response."""

    method: str
    args: list[Json]
    ticket: int | None = None


class _Update(Struct, tag=True, array_like=True):
    pass


class Listed(_Update):
    cases: list[ListedCase]


class Queued(_Update):
    ids: list[str]


class Started(_Update):
    id: str


class Cancelled(_Update):
    ids: list[str]


class Outdated(_Update):
    ids: list[str]


class Watching(_Update):
    is_watching: bool


class WorkerStopped(_Update):
    """From the client, which starts another worker."""

    reason: str


class Progressed(_Update):
    id: str
    start: int
    """The index of the first of these events."""
    events: list[Event]


class Streamed(_Update):
    id: str
    text: str


class Finished(_Update):
    id: str
    verdict: Verdict
    score: float | None
    previous_score: float | None
    previous_checks: dict[str, float]
    """The scores of the run before, by `check_keys`."""
    tags: list[str]
    flaky: bool
    loaded: bool
    result: Raw
    """A FixtureResult, decoded only if it is looked at."""


class Settled(_Update):
    summary: str


class Spent(_Update):
    usage: Usage
    requests: int
    """How many count against --max-calls."""
    paid_in_flight: int


class Notice(_Update):
    text: str


class Question(_Update):
    text: str | None
    """None withdraws the open question."""


class Response(_Update):
    ticket: int
    value: Raw
    error: str | None = None


Update = (
    Listed
    | Queued
    | Started
    | Cancelled
    | Outdated
    | Watching
    | WorkerStopped
    | Progressed
    | Streamed
    | Finished
    | Settled
    | Spent
    | Notice
    | Question
    | Response
)
