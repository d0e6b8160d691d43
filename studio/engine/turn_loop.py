"""The one loop that takes a user and an agent through a conversation.

With `history: script`, every turn is a conversation of its own, in which the script plays the turns before it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Protocol

from studio.domain.events import TurnStarted, turns_of
from studio.domain.messages import Message
from studio.domain.problems import SourceError
from studio.engine.conversation import Conversation

Converse = Callable[[Conversation], Awaitable[None]]
"""Takes a new agent through a conversation."""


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


class _Part:
    """One turn. The whole conversation gets its events in order, so it shows nothing until those before it end."""

    def __init__(self, whole: Conversation, index: int) -> None:
        self._whole = whole
        self._index = index
        self._is_shown = False
        self._passed_on = 0
        self._has_started = False
        case = replace(whole.case, inputs=whole.case.inputs[: index + 1], scripted_turns=index)
        self._conversation = whole.branch(case, self._pass_on, lambda: self._is_shown)

    async def run(self, converse: Converse) -> None:
        await converse(self._conversation)
        turn = self._conversation.turn
        if turn.index < self._index:
            message = f"turn {self._index + 1} cannot start, since the script stops in turn {turn.index + 1}"
            raise SourceError(f"{message}: {turn.note}", self._whole.case.source.at_path("script"))

    def show(self) -> None:
        self._is_shown = True
        self._pass_on()

    def _pass_on(self) -> None:
        if not self._is_shown:
            return
        events = self._conversation.events
        for event in events[self._passed_on :]:
            # What an agent prints as it starts comes before any turn.
            if max(event.turn, 0) == self._index:
                self._has_started |= type(event) is TurnStarted
                self._whole.record(event)
        self._passed_on = len(events)

    def join(self) -> None:
        """Gives the whole conversation what grading needs to know of this turn."""
        whole = self._whole
        part = self._conversation
        if not self._has_started:
            whole.record(TurnStarted(self._index, whole.case.inputs[self._index]))
        whole.scripted_pasts[self._index] = turns_of(part.events)[: self._index]
        whole.turn = part.turn
        whole.mocks.environment = part.mocks.environment
        whole.instructions = part.instructions
        whole.tools = whole.tools | part.tools
        whole.unoffered_tools |= part.unoffered_tools
        if self._index in part.output_schemas:
            whole.output_schemas[self._index] = part.output_schemas[self._index]


async def converse_separately(whole: Conversation, converse: Converse) -> None:
    """Runs all turns at once. If some raise, the others still end, since their calls are paid for and must count."""
    parts = [_Part(whole, index) for index in range(len(whole.case.inputs))]
    tasks = [asyncio.create_task(part.run(converse)) for part in parts]
    try:
        for part, task in zip(parts, tasks, strict=True):
            part.show()
            await asyncio.wait([task])
            part.join()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        task.result()
    # The last turn's own state rests on the script's calls, and so would hide what the model did before.
    if whole.mocks.environment:
        await whole.mocks.environment.note_joined_state(turns_of(whole.events), whole.state_folder)
