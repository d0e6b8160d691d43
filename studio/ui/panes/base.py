"""What the panes have in common."""

from typing import ClassVar, TypeVar

from textual.content import Content

from studio.domain.events import CallFailed, Log, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.problems import Problem, Source
from studio.domain.text import visible
from studio.domain.values import Json, as_text, decode, pretty
from studio.ui.keys import OPEN
from studio.ui.messages import CommandChosen
from studio.ui.state import ScreenState
from studio.ui.widgets.row_list import RowList

T = TypeVar("T")
Location = Source | Problem


class Pane(RowList[T]):
    """A list that shows part of the state. It posts its messages straight to the screen, which is quicker."""

    name_on_screen: ClassVar[str]
    hints: ClassVar[tuple[str, ...]]
    """The commands that the footer offers here."""
    stretches: ClassVar[bool] = True
    """Whether it takes a share of the lines that no pane needs."""

    def __init__(self, state: ScreenState, id: str) -> None:
        super().__init__(id)
        self.state = state
        self._note = ""

    def sync(self) -> None:
        """Brings the rows up to date with the state."""
        raise NotImplementedError

    def location(self) -> Location | None:
        """Where the selected row is written."""
        return event_location(self.state, self.state.event)

    def detail(self) -> tuple[str, str] | None:
        """The selected row in full, with a title."""
        return event_detail(self.state, self.state.event)

    def opened(self, item: T) -> None:
        self.screen.post_message(CommandChosen(OPEN.name))

    def set_note(self, note: str) -> None:
        if note != self._note:
            self._note = note
            self.border_subtitle = Content(visible(note))


def readable(value: Json) -> str:
    """JSON with indentation, also where it came as a string."""
    try:
        parsed = decode(value) if isinstance(value, str) else value
    except ValueError:
        return as_text(value)
    return pretty(parsed) if isinstance(parsed, dict | list) else as_text(value)


def call_location(state: ScreenState, call: ToolCall) -> Source | None:
    shown = state.view.shown
    if not shown or call.name not in shown.mocks or call.rejected:
        return None
    source = shown.mocks[call.name].source
    if call.mock == "capped":
        return source.at("maxExecutions")
    if call.answering_pattern is not None:
        return source.at("patterns", call.answering_pattern)
    return source.at("default") if call.mock == "default" else source


def event_location(state: ScreenState, index: int | None) -> Source | None:
    view = state.view
    if index is None or not view.result:
        return None
    event = view.events[index]
    file = view.result.file
    if isinstance(event, ToolCall):
        if source := call_location(state, event):
            return source
        event = view.step_at(index) or event
    if isinstance(event, ModelCall) and event.script_index is not None:
        return Source(file, ("script", event.script_index))
    # Keys that a file does not have are passed over, so this finds any of the three forms.
    return Source(file, ("turns", "inputs", event.turn, "input"))


def event_detail(state: ScreenState, index: int | None) -> tuple[str, str] | None:
    if index is None:
        return None
    event = state.view.events[index]
    if isinstance(event, ToolCall):
        outcome = f"Error\n{event.error}" if event.error else f"Result\n{readable(event.result)}"
        detail = f"Arguments\n{readable(event.args)}\n\n{outcome}"
        step = state.view.step_at(index)
        if isinstance(step, ModelCall) and step.reasoning:
            detail += f"\n\nReasoning, not graded\n{step.reasoning}"
        return event.name, detail
    if isinstance(event, ModelCall) and event.reasoning:
        return f"Turn {event.turn + 1}", f"{readable(event.text)}\n\nReasoning, not graded\n{event.reasoning}".lstrip()
    return f"Turn {event.turn + 1}", readable(_text_of(event))


def _text_of(event: TurnStarted | ModelCall | Log | CallFailed | TurnEnded) -> str:
    match event:
        case TurnStarted():
            return event.input
        case ModelCall() | Log():
            return event.text
        case CallFailed():
            return event.message
        case TurnEnded():
            return event.note or event.output
