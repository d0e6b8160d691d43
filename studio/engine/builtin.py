"""The agent that a suite describes with instructions, tools and a model."""

from weakref import WeakKeyDictionary

from studio.domain.case import Case
from studio.domain.messages import Message
from studio.domain.suite import Suite
from studio.engine.conversation import Conversation
from studio.engine.steps import Dialogue, run_steps
from studio.models.request import RequestSetup
from studio.wire.values import OutputFormat, Prompt, ToolOffer

Setups = tuple[RequestSetup, RequestSetup | None]
"""For steps and, if the agent has structured output, for the call without tools that asks for it."""
# By suite and instructions. They are shared, so that a suite's tools and instructions are encoded and hashed once.
_setups: WeakKeyDictionary[Suite, dict[str, Setups]] = WeakKeyDictionary()


def _make_setups(case: Case) -> Setups:
    suite = case.suite
    tools = [ToolOffer.of(tool) for tool in suite.tools.values()]
    if suite.output_schema is None:
        return RequestSetup(Prompt(case.instructions, tools)), None
    output = OutputFormat(suite.output_schema.document)
    return RequestSetup(Prompt(case.instructions, tools, output)), RequestSetup(Prompt(case.instructions, [], output))


def _new_dialogue(case: Case) -> Dialogue:
    known = _setups.setdefault(case.suite, {})
    if case.instructions not in known:
        known[case.instructions] = _make_setups(case)
    setup, closing_setup = known[case.instructions]
    dialogue = Dialogue(case.routes, setup, closing_setup)
    for message in case.history:
        dialogue.messages.append(message)
        dialogue.call_ids.update(call.id for call in message.calls)
    return dialogue


class BuiltInAgent:
    can_go_on = True

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._dialogue: Dialogue | None = None

    async def respond(self, message: Message) -> None:
        case = self._conversation.case
        if self._dialogue is None or not case.suite.agent.memory:
            self._dialogue = _new_dialogue(case)
        if system := case.system_messages.get(self._conversation.turn.index):
            self._dialogue.messages.append(Message.of("system", system))
        self._dialogue.messages.append(message)
        await run_steps(self._conversation, self._dialogue)
