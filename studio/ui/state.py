"""What the UI knows: the fixtures, their results, and the one cursor that drives every pane."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Verdict
from studio.domain.triage import Change, EditedFile, Triage
from studio.domain.usage import Usage, total
from studio.features.instruction_audit.findings import LineAudit
from studio.ui.view import ConversationView, Showing
from studio.worker import updates

_decoder = msgspec.json.Decoder(FixtureResult)
Activity = Literal["queued", "running", "cancelled", "stale", "skipped"]
"""Why a case has no verdict at the moment."""
ACTIVITY_MARKS = {"queued": "·", "running": "…", "cancelled": "-", "stale": "-", "skipped": "-"}
AFTER_AN_EDIT = "The agent was edited since the baseline, and blame can find the line that broke this."


@dataclass(slots=True)
class CaseStatus:
    """How one listed case stands."""

    case: ListedCase
    activity: Activity | None = "queued"
    latest: updates.Finished | None = None
    last_loaded: updates.Finished | None = None
    """The latest result that has a conversation, which is shown while the fixture does not load."""
    is_marked: bool = False
    skip_reason: str = ""
    tags: Sequence[str] = ()
    """As of when it last ran or was skipped."""
    audited: updates.Audited | None = None
    """It is dropped as soon as the result may be out of date."""

    @property
    def key(self) -> str:
        return self.case.key

    @property
    def path(self) -> str:
        """Its place in the tree, where a fixture holds its rows and variants as a folder would."""
        case = self.case.id
        path = case.fixture
        for part in (case.row, case.variant):
            if part is not None:
                path += "/" + part.replace("/", "∕")
        return path

    @property
    def short_name(self) -> str:
        """Its key without the folders."""
        case = self.case.id
        return case._replace(fixture=case.fixture.rpartition("/")[2]).key

    @property
    def suite_name(self) -> str:
        return self.key.partition("/")[0]

    @property
    def verdict(self) -> Verdict | None:
        """None while it is unknown or out of date."""
        return self.latest.verdict if self.latest and not self.activity else None

    @property
    def standing(self) -> Verdict | Activity | None:
        return self.verdict or self.activity

    @property
    def change(self) -> Change | None:
        return self.latest.triage.change if self.latest and not self.activity else None

    @property
    def is_hollow(self) -> bool:
        return self.audited is not None and self.audited.is_hollow

    @property
    def needs_attention(self) -> bool:
        return self.verdict not in (None, "passed")


def decode_result(finished: updates.Finished) -> FixtureResult:
    return _decoder.decode(finished.result)


class ScreenState:
    """The worker's updates change it through `apply`, and the user through `select`, `show` and `move`."""

    def __init__(self, cases: list[ListedCase]) -> None:
        self.cases: dict[str, CaseStatus] = {}
        self.counts: Counter[Verdict | Activity | None] = Counter()
        self.selected: str | None = None
        self.view = ConversationView()
        self.event: int | None = None
        self.check: int | None = None
        self.usage = Usage()
        self.paid_in_flight = 0
        self.confirming = 0
        """How many flips are being confirmed."""
        self.is_paused = False
        self.is_watching: bool | None = None
        """None until the worker has started."""
        self._usage_of_earlier_workers = Usage()
        self.model: str | None = None
        self.overview: str | None = None
        """The folder whose overview is on screen. It is empty for that of all fixtures."""
        self.instructions: str | None = None
        """The file whose row is selected, if any. Its suite's overview is then on screen."""
        self.instructions_of: dict[str, list[str]] = {}
        self.line_audits: list[LineAudit] = []
        self.edits: list[EditedFile] = []
        self.changes: Counter[Change | None] = Counter()
        """Of the current results, against their baselines."""
        self.list_version = 0
        self.results_version = 0
        self.audits_version = 0
        self.judges_version = 0
        self.history_version = 0
        self._place_before_run: int | None = None
        self._list(cases)

    @property
    def selected_case(self) -> CaseStatus | None:
        return self.cases.get(self.selected or "")

    @property
    def required_case(self) -> CaseStatus:
        """The selected one. Raises StudioError if there is none."""
        if not self.selected_case:
            raise StudioError("No fixture is selected.")
        return self.selected_case

    @property
    def is_busy(self) -> bool:
        return bool(self.counts["running"] or self.counts["queued"] or self.confirming)

    @property
    def marked(self) -> list[CaseStatus]:
        return [status for status in self.cases.values() if status.is_marked]

    def has_broken_by_an_edit(self, status: CaseStatus) -> bool:
        """It broke, and all that was edited in its suite is the agent. Advice to add to the agent would mislead."""
        if not status.latest or not status.latest.triage.has_broken or status.verdict == "error":
            return False
        edits = [edit for edit in self.edits if status.suite_name in edit.suites]
        return bool(edits) and all(edit.is_the_agents for edit in edits)

    def _count(self) -> None:
        self.counts = Counter(status.standing for status in self.cases.values())
        self.changes = Counter(status.change for status in self.cases.values())

    def _rebase(self, triages: dict[str, Triage]) -> None:
        for key, triage in triages.items():
            if key in self.cases and (latest := self.cases[key].latest):
                latest.triage = triage
        self._count()
        self.results_version += 1
        if self.selected in triages and self.view.showing is Showing.LATEST:
            self.view = replace(self.view, cause=triages[self.selected].cause)  # Panes know a view by its identity.

    def _list(self, cases: list[ListedCase]) -> None:
        if cases == [status.case for status in self.cases.values()]:
            return
        position = list(self.cases).index(self.selected) if self.selected else 0
        self.cases = {case.key: self.cases.get(case.key) or CaseStatus(case) for case in cases}
        for case in cases:
            self.cases[case.key].case = case
        self._count()
        self.list_version += 1
        if self.selected not in self.cases:
            self.select(cases[min(position, len(cases) - 1)].key if cases else None)

    def _set_activity(self, key: str, activity: Activity | None, finished: updates.Finished | None = None) -> None:
        if status := self.cases.get(key):
            self.counts[status.standing] -= 1
            self.changes[status.change] -= 1
            status.activity = activity
            status.audited = None
            if finished:
                status.latest = finished
                status.tags = finished.tags
                if finished.loaded:
                    status.last_loaded = finished
            self.counts[status.standing] += 1
            self.changes[status.change] += 1
            self.results_version += 1

    def _take_audit(self, update: updates.Audited) -> None:
        status = self.cases.get(update.key)
        if status and status.verdict == "passed":
            status.audited = update
            self.audits_version += 1
            if update.is_hollow:
                self.results_version += 1

    def _has_result(self, key: str) -> bool:
        return key in self.cases and self.cases[key].latest is not None

    def _set_waiting(self, keys: list[str], activity: Activity | None) -> None:
        for key in keys:
            self._set_activity(key, activity)
        turns_stale = activity == "stale" and self.view.is_last_finished
        if self.selected in keys and (self.view.is_running or turns_stale):
            self.show_latest(keep_place=True)

    def _skip(self, update: updates.Skipping) -> None:
        reasons = update.reasons
        for key in reasons.keys() & self.cases.keys():
            self._set_activity(key, "skipped")
            status = self.cases[key]
            status.skip_reason = reasons[key]
            status.tags = update.tags[key]
            status.latest = None
            status.last_loaded = None
        if self.selected in reasons:
            self.show_latest()

    def apply(self, update: updates.Update) -> None:
        match update:
            case updates.Started():
                self._set_activity(update.key, "running")
            case updates.Finished():
                self._set_activity(update.key, None, update)
                if update.key == self.selected:
                    self.show_latest(keep_place=True)
            case updates.Audited():
                self._take_audit(update)
            case updates.Judged():
                self.judges_version += 1
            case updates.LinesAudited():
                self.line_audits = update.audits
                self.audits_version += 1
            case updates.Rebased():
                self._rebase(update.triages)
                self.history_version += 1
            case updates.Settled():
                self.history_version += 1
            case updates.Instructions():
                self.instructions_of = update.paths
                self.list_version += 1
            case updates.FlipsWaiting():
                self.confirming = update.flips
            case updates.Edited():
                self.edits = update.edits
            case updates.Queued():
                self._set_waiting(update.keys, "queued")
            case updates.Cancelled():
                self._set_waiting([key for key in update.keys if not self._has_result(key)], "cancelled")
                self._set_waiting([key for key in update.keys if self._has_result(key)], "stale")
            case updates.Outdated():
                self._set_waiting(update.keys, "stale")
            case updates.Skipping():
                self._skip(update)
            case updates.Watching():
                self.is_watching = update.is_watching
            case updates.WorkerStopped():
                self.is_watching = False
                self.paid_in_flight = 0
                self.confirming = 0
                self._usage_of_earlier_workers = self.usage
                self._set_waiting(list(self.cases), "stale")
            case updates.Listed():
                self._list(update.cases)
            case updates.Spent():
                self.usage = total([self._usage_of_earlier_workers, update.usage])
                self.paid_in_flight = update.paid_in_flight
            case updates.Progressed() if update.key == self.selected:
                self._show_live(update)
            case updates.Streamed() if update.key == self.selected and self.view.is_running:
                self.view.streamed = update.text

    def _show_live(self, update: updates.Progressed) -> None:
        was_live = self.view.is_running
        known = self.view.events if was_live else []
        if update.start > len(known):
            return
        if not was_live:
            self._place_before_run = self.event
        follows = not was_live or not update.start or self.event is None or self.event >= len(known) - 2
        self.view = ConversationView(
            self.view.result, None, None, known[: update.start] + update.events, Showing.RUNNING
        )
        self.check = None
        if follows:
            self.event = len(self.view.events) - 1

    def select(self, key: str | None) -> None:
        self.selected = key
        self.show_latest()

    def show_latest(self, keep_place: bool = False) -> None:
        status = self.selected_case
        result = decode_result(status.latest) if status and status.latest else None
        shown = result
        showing = Showing.LATEST
        if status and result and not result.trials and status.last_loaded:
            shown = decode_result(status.last_loaded)
            showing = Showing.STALE
        if status and result and status.activity == "stale":
            showing = Showing.STALE
        place = None
        if keep_place:
            place = self._place_before_run if self.view.is_running else self.event
        trial = shown.telling_trial if shown else None
        cause = status.latest.triage.cause if status and status.latest else None
        self.show(ConversationView(result, shown, trial, showing=showing, cause=cause), place)

    def show(self, view: ConversationView, place: int | None = None) -> None:
        """Opens at the first failure, else at the event `place`."""
        self.view = view
        self.check = None
        if diagnosis := view.diagnosis:
            self.check = diagnosis.check
            if diagnosis.event is not None:
                place = diagnosis.event
        self.event = min(place or 0, len(view.events) - 1) if view.events else None

    def move(self, event: int | None, check: int | None = None) -> None:
        """Moves the cursor. Without an `event`, it stays on the one it is on."""
        if event is not None:
            self.event = event
        self.check = check
