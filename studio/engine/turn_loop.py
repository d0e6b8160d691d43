"""The one loop that takes a user and an agent through a conversation."""

from collections.abc import Iterable
from typing import Protocol

from studio.domain.messages import Message
from studio.engine.conversation import Conversation


class User(Protocol):
    async def speak(self, heard: str | None) -> Message | None:
        """The next message, or None to end the conversation. `heard` is the agent's last output."""


class Agent(Protocol):
    @property
    def can_go_on(self) -> bool:
        """False once it has stopped for good."""

    async def respond(self, message: Message) -> None:
        """Takes one turn. It records its model calls, its tool calls and its output in the conversation."""


class FixedUser:
    """Says what the fixture lists, whatever the agent answers."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._messages = iter(messages)

    async def speak(self, heard: str | None) -> Message | None:
        return next(self._messages, None)


async def converse(conversation: Conversation, user: User, agent: Agent) -> None:
    heard = None
    while message := await user.speak(heard):
        conversation.start_turn(message)
        await agent.respond(message)
        conversation.end_turn()
        if conversation.guard_tripped or not agent.can_go_on:
            return
        heard = conversation.turn.output
