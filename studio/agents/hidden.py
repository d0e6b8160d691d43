"""Puts the mocked calls, which an agent never saw, back into the history that it sends."""

from dataclasses import dataclass

from studio.domain.messages import Message


def _same(first: Message, second: Message) -> bool:
    return (first.role, first.text.strip(), first.call_id) == (second.role, second.text.strip(), second.call_id)


@dataclass(slots=True)
class _Handover:
    prompt: Message
    """The last message of the agent's request."""
    seen: Message
    """What the agent got."""
    hidden: list[Message]
    """The steps before the last: calls with all their results."""
    last_step: list[Message]
    """The model's own form of `seen`, then the results of its mocked calls."""

    def is_seen_in(self, message: Message) -> bool:
        if self.seen.calls or message.calls:
            return [call.id for call in message.calls] == [call.id for call in self.seen.calls]
        return _same(message, self.seen)


class HiddenHistory:
    def __init__(self) -> None:
        self._handovers: list[_Handover] = []

    def remember(self, prompt: Message, seen: Message, added: list[Message]) -> None:
        last = max((index for index, message in enumerate(added) if message.role == "assistant"), default=len(added))
        self._handovers.append(_Handover(prompt, seen, added[:last], added[last:]))

    def _answers_another(self, handover: _Handover, prompt: Message) -> bool:
        return not _same(prompt, handover.prompt) and any(_same(prompt, other.prompt) for other in self._handovers)

    def restore(self, messages: list[Message], by_prompt: bool) -> list[Message]:
        """Works from the end, since agents trim their oldest messages and users repeat themselves.

        `by_prompt` also finds a turn whose reply the agent rewrote or dropped, by the message before it.
        """
        restored, end = list(messages), len(messages)
        for handover in reversed(self._handovers):
            for index in reversed(range(end)):
                if handover.is_seen_in(messages[index]) and not self._answers_another(handover, messages[index - 1]):
                    restored[index : index + 1] = handover.hidden + handover.last_step
                elif by_prompt and index and _same(messages[index - 1], handover.prompt):
                    has_a_stand_in = handover.seen.calls or messages[index].role == "assistant"
                    restored[index:index] = handover.hidden + ([] if has_a_stand_in else handover.last_step)
                else:
                    continue
                end = index
                break
        return restored
