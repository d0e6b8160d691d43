"""A user that a model plays."""

from studio.domain.case import Simulation
from studio.domain.matching import is_blank
from studio.domain.messages import Message
from studio.domain.problems import SourceError, StudioError, UnusableReply
from studio.engine.conversation import STOP_NOTES, Conversation
from studio.models.caller import Answer
from studio.models.request import RequestSetup
from studio.wire.values import Prompt

STOP = "###STOP###"
# These texts are part of each request, so a change to them voids the stored replies.
_RULES = f"""\
You play a person who is chatting with an assistant. You are the one who wants something, and never the assistant.
Write only this person's next message, in a sentence or two.

- Work towards your goal step by step. Answer what the assistant asks.
- Invent no facts. If your goal does not give a detail, say that you do not know it.
- When the assistant asks you to confirm or to choose, answer and wait. It has not acted yet, so do not end the chat.
- End the chat only once the assistant has said that all of your goal is done, or that it cannot be done.
- To end the chat, write {STOP} and nothing else."""
_OPENING = "The assistant is waiting. Write your message to it."
_SAID_NOTHING = "stopped before it said anything, so nothing was evaluated"
_SILENCE = "(The assistant gave no answer.)"


def _instructions(simulation: Simulation) -> str:
    text = f"{_RULES}\n\nYour goal:\n{simulation.goal}"
    if simulation.persona:
        text += f"\n\nWho you are:\n{simulation.persona}"
    return text


def _opening(history: list[Message]) -> str:
    speakers = {"user": "You", "assistant": "Assistant"}
    said = [f"{speakers[each.role]}: {each.text}" for each in history if each.role in speakers and each.text]
    if not said:
        return _OPENING
    return "\n".join(["The chat so far:", *said, "", _OPENING])


def _only_stops(written: str) -> bool:
    """Marks around the word, as in **###STOP###**, are no message."""
    return STOP in written and not written.replace(STOP, "").strip().strip("*`\"'.# \n")


class SimulatedUser:
    """Says the fixture's own messages, and then its model's. That model gets the agent's outputs and nothing else."""

    def __init__(self, conversation: Conversation, simulation: Simulation) -> None:
        self._conversation = conversation
        self._simulation = simulation
        self._fixed = iter(conversation.case.user_messages())
        self._setup = RequestSetup(Prompt(_instructions(simulation)))
        # The roles are swapped, since the model writes the user's side.
        self._messages = [Message.of("user", _opening(conversation.case.history))]
        self._has_stopped = False

    async def speak(self, heard: str | None) -> Message | None:
        if self._has_stopped:
            return None
        if heard is not None:
            self._messages.append(Message.of("user", _SILENCE if is_blank(heard) else heard))
        message = next(self._fixed, None) or await self._make_up_message()
        if message:
            self._messages.append(Message.of("assistant", message.text))
        return message

    def _failure(self, what: str) -> SourceError:
        return SourceError(f"the simulated user {what}", self._conversation.case.source.at_path("user"))

    def _read(self, answer: Answer) -> str:
        if answer.reply.finish != "reply":
            raise UnusableReply(f"failed: {STOP_NOTES[answer.reply.finish]}")
        if is_blank(answer.event.text):
            raise UnusableReply("gave an empty message")
        if self._conversation.turn.index < 0 and _only_stops(answer.event.text):
            raise UnusableReply(_SAID_NOTHING)
        return answer.event.text

    async def _ask_model(self) -> str:
        route = self._simulation.route
        try:
            return await self._conversation.ask_for_usable(route, self._setup, self._messages, "user", self._read)
        except UnusableReply as unusable:
            raise self._failure(str(unusable)) from None
        except StudioError as error:
            raise StudioError(f"the simulated user failed: {error}") from None

    async def _make_up_message(self) -> Message | None:
        conversation = self._conversation
        turns = conversation.turn.index + 1
        written = self._simulation.edited.get(turns) or await self._ask_model()
        self._has_stopped = STOP in written
        if _only_stops(written):
            if not turns:
                raise self._failure(_SAID_NOTHING)
            return None
        if turns >= self._simulation.max_turns:
            # A farewell beside the stop word needs no turn of its own.
            conversation.ran_out_of_turns = not self._has_stopped
            return None
        conversation.is_user_simulated = True
        return Message.of("user", written.replace(STOP, "").strip())
