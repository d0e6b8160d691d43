"""A history of messages, and the model that extends it."""

from dataclasses import dataclass, field

from studio.domain.messages import Message, made_up_call_id
from studio.domain.providers import Route
from studio.models.request import RequestSetup


@dataclass(slots=True)
class Dialogue:
    routes: list[Route]
    """Empty for the scripted model."""
    setup: RequestSetup
    closing_setup: RequestSetup | None
    """Without tools, for an agent that has structured output."""
    messages: list[Message] = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)

    def add_reply(self, message: Message) -> None:
        """Repairs empty and reused call ids, the same way on every run."""
        for call in message.calls:
            number = len(self.call_ids)
            while not call.id or call.id in self.call_ids:
                call.id = made_up_call_id(number)
                number += 1
            self.call_ids.add(call.id)
        self.messages.append(message)
