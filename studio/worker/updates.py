"""What passes between the UI and the worker: pickled calls one way, and JSON lists of updates, one to a line, back."""

from typing import NamedTuple

from msgspec import Raw, Struct

from studio.domain.case_ids import ListedCase
from studio.domain.events import Event
from studio.domain.results import Verdict
from studio.domain.triage import EditedFile, Triage
from studio.domain.usage import Usage
from studio.features.instruction_audit.findings import LineAudit


class MethodCall(NamedTuple):
    """One with a ticket gets a Response."""

    method: str
    """Its dotted name, from the `Backend`."""
    args: tuple[object, ...]
    keywords: dict[str, object]
    ticket: int | None = None


class Pins(Struct):
    """Those of a project at one moment: the id of each case's pinned result."""

    root: str
    results: dict[str, int]


class _Update(Struct, tag=True, array_like=True):
    pass


class Listed(_Update):
    """The cases are now these."""

    cases: list[ListedCase]


class Instructions(_Update):
    """The files that hold each suite's instructions, by the suite's name."""

    paths: dict[str, list[str]]


class Queued(_Update):
    """These cases wait to run."""

    keys: list[str]


class Started(_Update):
    """A case has begun to run."""

    key: str


class Cancelled(_Update):
    """These cases will not finish."""

    keys: list[str]


class Outdated(_Update):
    """The results of these cases no longer hold, and nothing is running them."""

    keys: list[str]


class Skipping(_Update):
    """These cases are skipped, each for its reason."""

    reasons: dict[str, str]
    tags: dict[str, list[str]]


class Watching(_Update):
    """The file watcher has started or stopped."""

    is_watching: bool


class WorkerStopped(_Update):
    """From the client, which starts another worker."""

    reason: str


class Progressed(_Update):
    """New events of the case in focus."""

    key: str
    start: int
    """The index of the first of these events."""
    events: list[Event]


class Streamed(_Update):
    """The text so far of the reply that the case in focus waits for."""

    key: str
    text: str


class Finished(_Update):
    """A case's result, with what the list needs to show it."""

    key: str
    triage: Triage
    tags: list[str]
    flaky: bool
    loaded: bool
    result: Raw
    """A FixtureResult, decoded only if it is looked at."""
    calls: int = 0
    """For a variant: a digest of its tool calls, so that the grid can filter without decoding results."""

    @property
    def verdict(self) -> Verdict:
        return self.triage.now.verdict

    @property
    def score(self) -> float | None:
        return self.triage.now.score


class Audited(_Update):
    """The audit of a case's latest result."""

    key: str
    is_hollow: bool
    tried: int
    unnoticed: int
    """How many faults that matter it would miss."""
    harm: int
    """That of the worst."""
    audit: Raw
    """An Audit, decoded only if it is looked at."""
    untried: int


class Judged(_Update):
    """The labelled conversations have been judged again."""


class LinesAudited(_Update):
    """The audits of instructions are now these."""

    audits: list[LineAudit]


class Rebased(_Update):
    """The baseline has moved, or flips have been confirmed, and this is how these cases stand now."""

    triages: dict[str, Triage]


class FlipsWaiting(_Update):
    """This many flips are being confirmed, or wait for that."""

    flips: int


class Working(_Update):
    """How far a long experiment has come."""

    text: str


class Edited(_Update):
    """The files that differ from the baseline's are now these."""

    edits: list[EditedFile]


class Settled(_Update):
    """A batch has ended."""

    summary: str


class Spent(_Update):
    """What this worker has used so far."""

    usage: Usage
    requests: int
    """How many count against --max-calls."""
    paid_in_flight: int


class Notice(_Update):
    """An error that belongs to no case."""

    text: str


class Question(_Update):
    """Paid calls wait for the user's answer."""

    text: str | None
    """None withdraws the open question."""


class Response(_Update):
    """The value or the error for the call with this ticket."""

    ticket: int
    value: bytes
    """Pickled."""
    error: str | None = None


Update = (
    Listed
    | Instructions
    | Queued
    | Started
    | Cancelled
    | Outdated
    | Skipping
    | Watching
    | WorkerStopped
    | Progressed
    | Streamed
    | Finished
    | Audited
    | Judged
    | LinesAudited
    | Rebased
    | FlipsWaiting
    | Working
    | Edited
    | Settled
    | Spent
    | Notice
    | Question
    | Response
)
