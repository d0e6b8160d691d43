"""The agent that a suite describes with instructions, tools and a model."""

from weakref import WeakKeyDictionary

from studio.domain.case import Case
from studio.domain.suite import Suite
from studio.engine.conversation import Conversation
from studio.engine.dialogue import Dialogue
from studio.models.messages import Message, OutputFormat, RequestSetup, ToolOffer

_ANY_ARGUMENTS = {"type": "object", "properties": {}}
# Shared, so that a suite's tools and instructions are encoded and hashed once.
_setups: WeakKeyDictionary[Suite, dict[str, tuple[RequestSetup, RequestSetup | None]]] = WeakKeyDictionary()


def _setups_of(case: Case) -> tuple[RequestSetup, RequestSetup | None]:
    suite = case.suite
    known = _setups.setdefault(suite, {})
    if case.instructions not in known:
        tools = [
            ToolOffer(tool.name, tool.description, tool.input_schema.document if tool.input_schema else _ANY_ARGUMENTS)
            for tool in suite.tools.values()
        ]
        output = OutputFormat(suite.output_schema.document) if suite.output_schema else None
        closing = RequestSetup(case.instructions, [], output) if output else None
        known[case.instructions] = RequestSetup(case.instructions, tools, output), closing
    return known[case.instructions]


async def run_builtin(conversation: Conversation) -> None:
    case = conversation.case
    dialogue = None
    for text in case.inputs:
        if dialogue is None or not case.suite.agent.memory:
            dialogue = Dialogue(case.routes, *_setups_of(case), case.suite.tools)
        conversation.start_turn(text)
        dialogue.routes = conversation.routes
        dialogue.messages.append(Message("user", text))
        await conversation.run_steps(dialogue)
        conversation.end_turn()
        if conversation.guard_tripped:
            return
