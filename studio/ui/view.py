"""One conversation as the panes show it, and where it comes from."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from studio.domain.events import CallFailed, Event, Log, ModelCall, ToolCall, Turn, TurnEnded, TurnStarted, turns_of
from studio.domain.results import FixtureResult, Trial
from studio.domain.triage import Cause
from studio.domain.values import Json
from studio.reports.diagnosis import Diagnosis, corrected, diagnose


class Showing(Enum):
    """Which of a case's conversations is on screen."""

    LATEST = auto()
    STALE = auto()
    """The latest there is, though the files have changed since."""
    RUNNING = auto()
    EARLIER_RUN = auto()
    TRIED_MESSAGE = auto()


@dataclass
class ConversationView:
    """One conversation, as the panes show it."""

    result: FixtureResult | None = None
    shown: FixtureResult | None = None
    """Where the conversation comes from: `result`, or the last one that loaded."""
    trial: Trial | None = None
    live_events: list[Event] = field(default_factory=list)
    """The events so far, while there is no finished trial."""
    showing: Showing = Showing.LATEST
    run: int | None = None
    """The number of an earlier run."""
    streamed: str = ""
    cause: Cause | None = None
    """Why `result` did not pass, as its baseline shows."""

    @cached_property
    def events(self) -> list[Event]:
        return self.trial.events if self.trial else self.live_events

    @property
    def is_running(self) -> bool:
        return self.showing is Showing.RUNNING

    @property
    def is_last_finished(self) -> bool:
        return self.showing in (Showing.LATEST, Showing.STALE)

    @property
    def label(self) -> str:
        """For the screen only."""
        labels = {
            Showing.LATEST: "",
            Showing.STALE: "stale",
            Showing.RUNNING: "running",
            Showing.EARLIER_RUN: f"run {self.run}",
            Showing.TRIED_MESSAGE: "not kept yet",
        }
        return labels[self.showing]

    @cached_property
    def turns(self) -> list[Turn]:
        return turns_of(self.events)

    @cached_property
    def calls(self) -> dict[int, ToolCall]:
        return {index: event for index, event in enumerate(self.events) if isinstance(event, ToolCall)}

    @cached_property
    def telling_arguments(self) -> dict[str, set[str]]:
        """For each tool, the arguments in which its calls differ."""
        first_arguments: dict[str, Json] = {}
        telling: dict[str, set[str]] = {}
        for call in self.calls.values():
            keys = telling.setdefault(call.name, set())
            if isinstance(call.args, dict):
                first = first_arguments.setdefault(call.name, call.args)
                keys.update(key for key, value in call.args.items() if first.get(key) != value)
        return telling

    @cached_property
    def stops(self) -> list[int]:
        """The events that the conversation lists."""
        return [index for index, event in enumerate(self.events) if self._is_listed(index, event)]

    def _is_listed(self, index: int, event: Event) -> bool:
        if isinstance(event, ModelCall) and event.purpose == "user":  # The turn that it starts stands for it.
            return not any(isinstance(each, TurnStarted) for each in self.events[index + 1 : index + 2])
        if isinstance(event, ModelCall):
            return bool(event.text) or index + 1 not in self.calls  # Its calls stand for a step that says nothing.
        if isinstance(event, TurnEnded):
            said = [step.text for step in self.turns[event.turn].steps.values()]
            return bool(event.note or not event.output or event.output not in said)
        return not isinstance(event, Log) or bool(event.text.strip())

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if not self.result or self.is_running:
            return None
        diagnosis = diagnose(self.result, self.trial if self.shown is self.result else None)
        return corrected(diagnosis, self.cause if self.trial is self.result.telling_trial else None)

    def turn_at(self, event: int | None) -> Turn | None:
        if event is None or not self.turns:
            return None
        return self.turns[self.events[event].turn]

    def call_at(self, event: int | None) -> int | None:
        """The call under the cursor, else the nearest in its turn."""
        turn = self.turn_at(event)
        if event is None or not turn or not turn.calls:
            return None
        here = self.events[event]
        later = [index for index in turn.calls if index >= event]
        is_its_step = later and (not isinstance(here, ModelCall) or turn.calls[later[0]].step == here.step)
        if is_its_step:
            return later[0]
        return max((index for index in turn.calls if index < event), default=None)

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
