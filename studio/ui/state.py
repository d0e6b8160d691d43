"""What the UI knows: the fixtures, their results, and the one cursor that drives every pane."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from studio.domain.case_ids import ListedCase
from studio.domain.events import CallFailed, Event, Log, ModelCall, ToolCall, Turn, TurnEnded, turns_of
from studio.domain.results import FixtureResult, Trial, Verdict
from studio.domain.usage import Usage, total
from studio.reports.diagnosis import Diagnosis, diagnose
from studio.session import protocol


@dataclass(slots=True)
class Entry:
    case: ListedCase
    activity: str = "queued"
    """`queued`, `running`, `cancelled`, `stale`, or empty."""
    latest: protocol.Finished | None = None
    last_loaded: protocol.Finished | None = None

    @property
    def verdict(self) -> Verdict | None:
        """None while it is unknown or out of date."""
        return self.latest.verdict if self.latest and not self.activity else None

    @property
    def standing(self) -> str:
        return self.verdict or self.activity

    @property
    def needs_attention(self) -> bool:
        return self.verdict not in (None, "passed")


def _decode(finished: protocol.Finished | None) -> FixtureResult | None:
    return msgspec.json.decode(finished.result, type=FixtureResult) if finished else None


@dataclass
class View:
    """One conversation, as the panes show it."""

    result: FixtureResult | None = None
    shown: FixtureResult | None = None
    """Where the conversation comes from: `result`, or the last one that loaded."""
    trial: Trial | None = None
    events: list[Event] = field(default_factory=list)
    label: str = ""
    """`stale`, `running`, or which earlier run this is."""
    streamed: str = ""

    @cached_property
    def turns(self) -> list[Turn]:
        return turns_of(self.events)

    @cached_property
    def calls(self) -> dict[int, ToolCall]:
        return {index: event for index, event in enumerate(self.events) if isinstance(event, ToolCall)}

    @cached_property
    def stops(self) -> list[int]:
        """The events that the conversation lists."""
        return [index for index, event in enumerate(self.events) if self._is_listed(index, event)]

    def _is_listed(self, index: int, event: Event) -> bool:
        if isinstance(event, ModelCall):
            return bool(event.text) or index + 1 not in self.calls  # Its calls stand for a step that says nothing.
        if isinstance(event, TurnEnded):
            said = [step.text for step in self.turns[event.turn].steps.values()]
            return bool(event.note or not event.output or event.output not in said)
        return not isinstance(event, Log) or bool(event.text.strip())

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if not self.result or self.label == "running":
            return None
        return diagnose(self.result, self.trial if self.shown is self.result else None)

    def turn_at(self, event: int | None) -> Turn | None:
        return None if event is None or not self.turns else self.turns[self.events[event].turn]

    def call_at(self, event: int | None) -> int | None:
        """The call under the cursor, else the nearest in its turn."""
        turn = self.turn_at(event)
        if event is None or not turn or not turn.calls:
            return None
        here = self.events[event]
        later = [index for index in turn.calls if index >= event]
        is_its_step = later and (not isinstance(here, ModelCall) or turn.calls[later[0]].step == here.step)
        return later[0] if is_its_step else max((index for index in turn.calls if index < event), default=None)

    def step_at(self, event: int | None) -> ModelCall | CallFailed | None:
        """The model call that the cursor is on, or that made the tool call under it, or that comes next."""
        if event is None:
            return None
        here = self.events[event]
        for indexes in (range(event, -1, -1), range(event, len(self.events))):
            for each in map(self.events.__getitem__, indexes):
                if each.turn != here.turn:
                    break
                is_aside = isinstance(each, ModelCall) and each.purpose == "side" and each is not here
                if isinstance(each, ModelCall | CallFailed) and not is_aside:
                    return each
        return None


class State:
    def __init__(self, cases: list[ListedCase]) -> None:
        self.entries: dict[str, Entry] = {}
        self.counts: Counter[str] = Counter()
        self.selected: str | None = None
        self.view = View()
        self.event: int | None = None
        self.check: int | None = None
        self.usage = Usage()
        self.paid_in_flight = 0
        self.is_paused = False
        self.is_watching: bool | None = None
        """None until the worker has started."""
        self._usage_of_earlier_workers = Usage()
        self.model: str | None = None
        self.list_version = self.results_version = 0
        self._place_before_run: int | None = None
        self._list(cases)

    @property
    def entry(self) -> Entry | None:
        return self.entries.get(self.selected or "")

    def _list(self, cases: list[ListedCase]) -> None:
        if cases == [entry.case for entry in self.entries.values()]:
            return
        position = list(self.entries).index(self.selected) if self.selected else 0
        self.entries = {case.key: self.entries.get(case.key) or Entry(case) for case in cases}
        for case in cases:
            self.entries[case.key].case = case
        self.counts = Counter(entry.standing for entry in self.entries.values())
        self.list_version += 1
        if self.selected not in self.entries:
            self.select(cases[min(position, len(cases) - 1)].key if cases else None)

    def _set_activity(self, key: str, activity: str, finished: protocol.Finished | None = None) -> None:
        if entry := self.entries.get(key):
            self.counts[entry.standing] -= 1
            entry.activity, entry.latest = activity, finished or entry.latest
            entry.last_loaded = finished if finished and finished.loaded else entry.last_loaded
            self.counts[entry.standing] += 1
            self.results_version += 1

    def _has_result(self, key: str) -> bool:
        return key in self.entries and self.entries[key].latest is not None

    def _set_waiting(self, ids: list[str], activity: str) -> None:
        for key in ids:
            self._set_activity(key, activity)
        shows_the_latest = self.view.label in ("", "stale")
        if self.selected in ids and (self.view.label == "running" or (activity == "stale" and shows_the_latest)):
            self.show_latest(keep_place=True)

    def apply(self, update: protocol.Update) -> None:
        match update:
            case protocol.Started():
                self._set_activity(update.id, "running")
            case protocol.Finished():
                self._set_activity(update.id, "", update)
                if update.id == self.selected:
                    self.show_latest(keep_place=True)
            case protocol.Queued():
                self._set_waiting(update.ids, "queued")
            case protocol.Cancelled():
                self._set_waiting([key for key in update.ids if not self._has_result(key)], "cancelled")
                self._set_waiting([key for key in update.ids if self._has_result(key)], "stale")
            case protocol.Outdated():
                self._set_waiting(update.ids, "stale")
            case protocol.Watching():
                self.is_watching = update.is_watching
            case protocol.WorkerStopped():
                self.is_watching = False
                self.paid_in_flight = 0
                self._usage_of_earlier_workers = self.usage
                self._set_waiting(list(self.entries), "stale")
            case protocol.Listed():
                self._list(update.cases)
            case protocol.Spent():
                self.usage = total([self._usage_of_earlier_workers, update.usage])
                self.paid_in_flight = update.paid_in_flight
            case protocol.Progressed() if update.id == self.selected:
                self._show_live(update)
            case protocol.Streamed() if update.id == self.selected and self.view.label == "running":
                self.view.streamed = update.text

    def _show_live(self, update: protocol.Progressed) -> None:
        was_live = self.view.label == "running"
        known = self.view.events if was_live else []
        if update.start > len(known):
            return
        if not was_live:
            self._place_before_run = self.event
        follows = not was_live or not update.start or self.event is None or self.event >= len(known) - 2
        self.view = View(self.view.result, None, None, known[: update.start] + update.events, "running")
        self.check = None
        if follows:
            self.event = len(self.view.events) - 1

    def select(self, key: str | None) -> None:
        self.selected = key
        self.show_latest()

    def show_latest(self, keep_place: bool = False) -> None:
        entry = self.entry
        result = _decode(entry.latest) if entry else None
        shown = result
        label = ""
        if entry and result and not result.trials and entry.last_loaded:
            shown = _decode(entry.last_loaded)
            label = "stale"
        if entry and result and entry.activity == "stale":
            label = "stale"
        place = self._place_before_run if self.view.label == "running" else self.event
        self.show(result, shown, shown.telling_trial if shown else None, label, place if keep_place else None)

    def show(
        self,
        result: FixtureResult | None,
        shown: FixtureResult | None,
        trial: Trial | None,
        label: str,
        place: int | None = None,
    ) -> None:
        """Opens at the first failure, else at `place`."""
        view = self.view = View(result, shown, trial, trial.events if trial else [], label)
        diagnosis = view.diagnosis
        self.check = diagnosis.check if diagnosis else None
        place = diagnosis.event if diagnosis and diagnosis.event is not None else place
        self.event = min(place or 0, len(view.events) - 1) if view.events else None

    def move(self, event: int | None, check: int | None = None) -> None:
        self.event = self.event if event is None else event
        self.check = check
