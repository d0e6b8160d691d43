"""What a fixture puts before its user's messages: `history`, and the `system` of a turn."""

from studio.domain.messages import Message
from studio.domain.problems import Invalid
from studio.domain.values import Json, brief
from studio.loading.documents import Document
from studio.loading.fixture_spec import FixtureSpec
from studio.wire.registry import WIRES


def _read_message(item: Json, index: int) -> Message:
    try:
        (message,) = WIRES["chat"].read_messages([item])
    except ValueError as error:
        raise Invalid(f"this message cannot be read: {error}", index) from None
    except (AttributeError, LookupError, TypeError):
        raise Invalid(f"expected a Chat Completions message with a `role`, found {brief(item)}", index) from None
    if message.foreign_kinds:
        raise Invalid(f"content of type `{message.foreign_kinds[0]}` cannot be in a history", index)
    if not (message.text or message.attachments or message.calls or message.role == "tool"):
        raise Invalid("this message needs a `content` that is text", index)
    return message


def _refuse_unpaired(messages: list[Message]) -> None:
    """Providers refuse a call without a result, and a result without a call."""
    waiting: list[str] = []
    asked_at = 0
    for index, message in enumerate(messages):
        if message.role == "tool":
            if message.call_id not in waiting:
                raise Invalid(f"no call with the id {brief(message.call_id)} waits for this result", index)
            waiting.remove(message.call_id)
            continue
        if waiting:
            break
        waiting = [call.id for call in message.calls]
        asked_at = index
        if not all(waiting):
            raise Invalid("each call needs an `id`, which its result names in `tool_call_id`", index)
    if waiting:
        raise Invalid(f"the call {brief(waiting[0])} needs a `tool` message with its result", asked_at)


def earlier_messages(spec: FixtureSpec, is_own_agent: bool, document: Document) -> list[Message]:
    """The messages that `history` lists. Raises StudioError."""
    if not isinstance(spec.history, list):
        return []
    with document.at("history"):
        if is_own_agent:
            raise Invalid(
                "a list of messages cannot reach the memory of an agent's own code. "
                "Write them as turns with a `script`, and set `history: script`"
            )
        messages = [_read_message(item, index) for index, item in enumerate(spec.history)]
        _refuse_unpaired(messages)
    return messages


def system_messages(spec: FixtureSpec, is_own_agent: bool, document: Document) -> dict[int, str]:
    """By turn. Raises StudioError."""
    messages = {index: turn.system for index, turn in enumerate(spec.turns or ()) if turn.system}
    if messages and is_own_agent:
        message = "`system` has no effect here: the agent's own code writes its system messages"
        raise document.error(message, "turns", min(messages), "system")
    return messages
