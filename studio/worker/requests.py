"""What the UI can ask of the worker. Each request names the type of its response; `dispatch.py` has its handler."""

from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

from studio.domain.events import Event, RequestRef
from studio.domain.forks import Fork, Talk, TalkProgress
from studio.domain.problems import Problem
from studio.domain.results import FixtureResult, PastResult, Trial
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.features.audit.findings import Survivor
from studio.worker.bulk_drafts import BulkDraft

T = TypeVar("T")


class Request(Struct, Generic[T], tag=True, array_like=True):
    """A request whose response is a `T`. A field named `key` holds a case's key."""

    @classmethod
    def response_type(cls) -> Any:
        (base,) = vars(cls)["__orig_bases__"]
        return get_args(base)[0]


class Focus(Request[None]):
    """The case on screen, which runs first and reports its progress."""

    key: str | None


class Run(Request[None]):
    """Runs cases. A fresh run ignores stored replies."""

    keys: list[str]
    cause: str
    fresh: bool = False
    trials: int | None = None


class Saved(Request[None]):
    """The user saved from the studio, which reruns even while watching is paused."""

    path: str


class Cancel(Request[None]):
    """Cancels what is running."""


class Confirm(Request[None]):
    """Starts confirming every flip against the baseline."""


class Blame(Request[None]):
    """Looks for the changes since the baseline that broke the case. Updates tell what comes of it."""

    key: str


class Pause(Request[None]):
    """Pauses or resumes watching."""

    is_paused: bool


class StopRunning(Request[int]):
    """Before quitting. Gives the number of paid calls whose replies have yet to come."""


class FinishPaidCalls(Request[None]):
    """Responds once no paid call is in flight."""


class AbandonCalls(Request[None]):
    """Gives up the calls in flight."""


class AnswerQuestion(Request[None]):
    """Answers the open question about paying."""

    is_approved: bool


class ListModels(Request[list[str]]):
    """The models that the case's project names, then its providers."""

    key: str


class SwitchModel(Request[None]):
    """Reruns everything with one model, or with None, with the suites' own."""

    model: str | None


class ListVariants(Request[list[str]]):
    """The variants that the suites declare."""


class SwitchVariants(Request[None]):
    """Runs these variants from now on, or without any, the suites' own agents."""

    variants: list[str]


class GetBaseline(Request[tuple[FixtureResult, str] | None]):
    """What to compare the latest result with, and its name. If that is the baseline itself, it is the run before."""

    key: str


class GetHandoff(Request[str]):
    """The causes of these cases, as Markdown."""

    keys: list[str]


class ListPastResults(Request[list[PastResult]]):
    """The case's history."""

    key: str


class GetPastResult(Request[FixtureResult]):
    """One result of the case's history, in full."""

    key: str
    result_id: int


class Pin(Request[None]):
    """Makes a run the baseline, or without one, the current results of the case's project."""

    key: str
    run: int | None = None


class GetExchange(Request[tuple[Json, Json]]):
    """A stored request to a model, and its reply."""

    key: str
    reference: RequestRef


class ListFiles(Request[list[str]]):
    """The case's fixture, its suite, then whatever else they read."""

    key: str


class FindProblems(Request[list[Problem]]):
    """What would be wrong in the file if `text` were saved."""

    key: str
    path: str
    text: str


class DraftFix(Request[FileEdit]):
    """The edit that answers an event of a trial, or an error in loading."""

    key: str
    trial: int
    event: int | None


class DraftFrozenTurns(Request[FileEdit]):
    """Fixed turns in place of the simulated user of a trial."""

    key: str
    trial: int


class DraftGate(Request[FileEdit]):
    """A calledTool gate for a call of a trial."""

    key: str
    trial: int
    event: int | None


class DraftCheck(Request[FileEdit]):
    """The gate that catches a survivor of the case's audit."""

    key: str
    survivor: Survivor


class TryMessage(Request[FixtureResult]):
    """Runs the case with a further user message, and keeps nothing."""

    key: str
    after_turn: int
    text: str
    model: str | None


class KeepMessage(Request[FileEdit]):
    """The message last tried, as a turn of this fixture or of a new one."""

    key: str
    new_name: str | None


class CheckResult(Request[None]):
    """Fails if the result breaks the schema of this tool."""

    key: str
    name: str
    result: Json


class RunFork(Request[Trial]):
    """Runs and grades a fork. The `size` forks of a group share one question about paying."""

    fork: Fork
    group: str
    size: int


class StopForks(Request[None]):
    """Cancels those of a group that are still running."""

    group: str


class KeepFork(Request[FileEdit]):
    """The fork, which gave this trial, as a change to its fixture or as a new one."""

    fork: Fork
    trial: Trial
    new_name: str | None


class NeedsModel(Request[bool]):
    """Whether the case's suite runs on scripts."""

    key: str


class StartTalk(Request[None]):
    """Starts a conversation with the user, in place of any other."""

    talk: Talk


class ContinueTalk(Request[None]):
    """The user has added a message or a result."""

    talk: Talk


class WatchTalk(Request[TalkProgress]):
    """Responds once the progress has another version than this."""

    version: int


class StopTalk(Request[None]):
    """Ends the conversation with the user."""


class KeepTalk(Request[FileEdit]):
    """A conversation as a new fixture in the case's suite."""

    key: str
    events: list[Event]
    name: str


class DraftFixture(Request[FileEdit]):
    """A new fixture in the case's suite."""

    key: str
    name: str
    is_copy: bool


class DraftAcceptance(Request[BulkDraft]):
    """Checks that expect what happened. Here and below, `unsaved` is the file with unsaved text in the editor."""

    keys: list[str]
    unsaved: str | None
    causes_only: bool = False
    """Leaves alone the checks that fail for another cause than the one that the overview shows."""


class DraftTag(Request[BulkDraft]):
    """Adds a tag to fixtures, or removes it."""

    keys: list[str]
    unsaved: str | None
    tag: str
    is_removal: bool


class DraftSkip(Request[BulkDraft]):
    """Sets `skip`, or without a reason takes it away."""

    keys: list[str]
    unsaved: str | None
    reason: str | None


class DraftMocks(Request[BulkDraft]):
    """Mocks in place of the `passthrough` tools that the case called, in all fixtures of its suite."""

    key: str
    unsaved: str | None


class SaveEdits(Request[None]):
    """Saves these edits of the last bulk draft, all or none, and reruns once."""

    draft_id: str
    keys: list[str]


class UndoEdits(Request[int]):
    """Takes the last such save back. Gives the number of its files."""

    unsaved: str | None


class CreateSuite(Request[str]):
    """Writes a new suite in a project. Gives the path of its fixture."""

    root: str
    name: str


AnyRequest = (
    Focus
    | Run
    | Saved
    | Cancel
    | Confirm
    | Blame
    | Pause
    | StopRunning
    | FinishPaidCalls
    | AbandonCalls
    | AnswerQuestion
    | ListModels
    | SwitchModel
    | ListVariants
    | SwitchVariants
    | GetBaseline
    | GetHandoff
    | ListPastResults
    | GetPastResult
    | Pin
    | GetExchange
    | ListFiles
    | FindProblems
    | DraftFix
    | DraftGate
    | DraftFrozenTurns
    | DraftCheck
    | TryMessage
    | KeepMessage
    | CheckResult
    | RunFork
    | StopForks
    | KeepFork
    | NeedsModel
    | StartTalk
    | ContinueTalk
    | WatchTalk
    | StopTalk
    | KeepTalk
    | DraftFixture
    | DraftAcceptance
    | DraftTag
    | DraftSkip
    | DraftMocks
    | SaveEdits
    | UndoEdits
    | CreateSuite
)


class Envelope(Struct, array_like=True):
    """One line of the worker's input. A request with a ticket gets a Response."""

    request: AnyRequest
    ticket: int | None
