"""Changes to a conversation as it runs, which no file holds."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from msgspec import Struct

from studio.domain.events import Event, ModelCall, ToolCall, TurnStarted
from studio.domain.problems import StudioError
from studio.domain.values import Json, composed, decode, identity

if TYPE_CHECKING:  # The UI starts sooner without the validator.
    from studio.domain.schemas import Schema

TYPED = "typed"
"""Stands as the mock of a call whose result or error the user gave."""
FAILURE = "the service is unavailable"


class MessageEdit(Struct, tag=True):
    """Another message of the user's."""

    turn: int
    text: str


class ReplyEdit(Struct, tag=True):
    """Another text for a reply of the agent's. Any calls of that reply stay."""

    turn: int
    step: int
    before: str
    text: str


class CallEdit(Struct, tag=True):
    """The result or the error of one call."""

    turn: int
    step: int
    name: str
    args: Json
    equals_before: int
    """How many equal calls its turn has had answered before it."""
    result: Json = None
    error: str | None = None

    @property
    def place(self) -> Hashable:
        """Finds the call again, in whatever order the calls of a step arrive."""
        return self.turn, self.name, identity(composed(self.args)), self.equals_before


Edit = MessageEdit | ReplyEdit | CallEdit


class Fork(Struct):
    """One trial of a case, with edits."""

    key: str
    trial: int
    edits: list[Edit] = []
    model: str | None = None
    """It takes over from the script."""
    takeover: tuple[int, int] = (0, 0)
    """The turn and the step at which it does."""

    def with_edit(self, edit: Edit, model: str | None) -> "Fork":
        """`model` goes on after the edit, unless one has taken over already."""
        takeover = (edit.turn, 0)
        if not isinstance(edit, MessageEdit):
            takeover = (edit.turn, edit.step + 1)
        if self.model:
            takeover = min(takeover, self.takeover)
        return Fork(self.key, self.trial, [*self.edits, edit], self.model or model, takeover)


class OpenCall(Struct):
    """A call that waits for the user to give its result."""

    call: CallEdit
    schema: Json
    skeleton: Json


class Talk(Struct):
    """All that the user has put into a conversation that they hold with the agent of a case's suite."""

    key: str
    model: str | None = None
    messages: list[str] = []
    answers: list[CallEdit] = []


class TalkProgress(Struct):
    """How far such a conversation has got."""

    version: int = 0
    events: list[Event] = []
    streamed: str = ""
    open_call: OpenCall | None = None
    awaits_consent: bool = False
    error: str | None = None
    """Why it has stopped."""


def was_answered(call: ToolCall) -> bool:
    """Whether the studio gave the call its result or its error, and so could give another."""
    return not (call.rejected or call.blocked or call.passthrough or call.unanswered)


def edit_of(events: list[Event], index: int) -> Edit:
    """An edit that leaves this event as it is. Raises StudioError for one that cannot be edited."""
    event = events[index]
    if isinstance(event, TurnStarted):
        return MessageEdit(event.turn, event.input)
    if isinstance(event, ModelCall) and event.is_the_agents:
        return ReplyEdit(event.turn, event.step, event.text, event.text)
    if not isinstance(event, ToolCall):
        raise StudioError("Select a message, a reply or a tool call.")
    if not was_answered(event):
        raise StudioError("No mock was asked to answer this call, so it has no result to change.")
    earlier = [each for each in events[:index] if isinstance(each, ToolCall) and was_answered(each)]
    equals = [each for each in earlier if each.turn == event.turn and each.signature == event.signature]
    return CallEdit(event.turn, event.step, event.name, event.args, len(equals), event.result, event.error)


def read_result(text: str, is_text: bool) -> Json:
    """A result as the user typed it: JSON, or else plain text. Raises StudioError for JSON that is broken."""
    if is_text:
        return text
    try:
        return decode(text)
    except ValueError as error:
        if text.lstrip().startswith(("{", "[")):
            raise StudioError(f"This is not valid JSON: {error}") from None
        return text


def check_result(result: Json, schema: "Schema | None") -> None:
    """Raises StudioError if the result breaks its tool's schema."""
    if schema and (why := schema.explain(result)):
        raise StudioError(f"This breaks the tool's outputSchema: {why}")
