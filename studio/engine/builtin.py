"""The agent that a suite describes with instructions, tools and a model.

In each step it asks the model and answers its calls. The gateway rejects a call and finalizes a turn in the same way.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from studio.domain.case import Case
from studio.domain.events import GUARD_MESSAGE, Purpose, ToolCall
from studio.domain.messages import Attachment, Call, Message, Text, made_up_call_id
from studio.domain.mocks import with_files
from studio.domain.providers import Route
from studio.domain.suite import Suite, Tool
from studio.domain.text import clip
from studio.domain.values import as_text
from studio.engine.conversation import STOP_NOTES, Conversation
from studio.models.caller import Answer
from studio.models.request import RequestSetup, withholds_schema
from studio.wire.values import OutputFormat, Prompt, ToolOffer, ask_for_format

_Setups = tuple[RequestSetup, RequestSetup | None]
"""For steps and, if the agent has structured output, for the call without tools that asks for it."""
# By suite and instructions. They are shared, so that a suite's tools and instructions are encoded and hashed once.
_setups: WeakKeyDictionary[Suite, dict[str, _Setups]] = WeakKeyDictionary()


@dataclass(slots=True)
class _Dialogue:
    """A history of messages, and the model that extends it."""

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


def rejection_of(call: Call, tools: dict[str, Tool]) -> str | None:
    """Why the call cannot run, if it cannot."""
    if call.name not in tools:
        return f"there is no tool {call.name}. The tools are: {clip(', '.join(tools), 500) or 'none'}"
    schema = tools[call.name].input_schema
    if call.fault is None and schema and (why := schema.explain(call.args)):
        return f"the arguments break the inputSchema of {call.name}: {why}"
    return call.fault


def _result_message(call: Call, event: ToolCall, files: dict[str, Attachment]) -> Message:
    error = GUARD_MESSAGE if event.unanswered else event.error
    if error is not None:
        return Message("tool", [Text(as_text({"error": error}))], call_id=call.id, is_error=True)
    attached: list[Attachment] = []

    def attach(path: str) -> str:
        attached.append(files[path])
        return f"(attached: {files[path].name})"

    result = with_files(event.result, attach) if files else event.result
    return Message("tool", [Text(as_text(result)), *attached], call_id=call.id)


async def _ask_for_output(
    conversation: Conversation, routes: list[Route], setup: RequestSetup, messages: list[Message], purpose: Purpose
) -> Answer:
    assert setup.prompt.output
    messages.append(Message.of("user", f"Call no more tools. {ask_for_format(setup.prompt.output)}"))
    answer = await conversation.ask(routes, setup, messages, purpose)
    message = answer.reply.message
    if message.calls:
        message = Message.of("assistant", message.text)  # Its calls get no result, so they may not stay.
    messages.append(message)
    conversation.set_output(answer.event.text)
    return answer


async def finalize(
    conversation: Conversation, routes: list[Route], setup: RequestSetup | None, messages: list[Message]
) -> None:
    """Ends a turn that was cut short. With a `setup` for it, the model gets one more call to give its output."""
    if setup is None or conversation.turn.has_reached_its_end:
        conversation.script.skip_rest_of_turn()
        return
    turn = conversation.turn
    answer = await _ask_for_output(conversation, routes, setup, messages, "finalization")
    turn.finalized = True
    if answer.reply.finish != "reply":
        turn.note += f"; in finalization {STOP_NOTES[answer.reply.finish]}"
    elif not turn.output:
        turn.note += "; the finalization call gave no text"


async def _answer_call(conversation: Conversation, call: Call) -> Message:
    event = conversation.count_call(call, conversation.turn.steps)
    rejection = rejection_of(call, conversation.tools)
    event.rejected = rejection is not None
    if conversation.guard_tripped:
        pass  # The rest of the batch is recorded too, so that it counts against limits and bans.
    elif rejection:
        event.error = rejection
    else:
        await conversation.answer_call(event, call.args)
    conversation.record(event)
    conversation.script.observe(event)
    mock = conversation.case.mocks.get(call.name)
    return _result_message(call, event, mock.files if mock else {})


async def _enforce_format(conversation: Conversation, dialogue: _Dialogue, answer: Answer) -> None:
    """A server that was not given the schema, so that it would call tools, gets it now if its reply is off."""
    schema = conversation.case.suite.output_schema
    turn = conversation.turn
    if turn.stop != "reply" or not schema or not answer.route or not dialogue.setup.prompt.tools:
        return
    if withholds_schema(dialogue.setup, answer.route) and schema.explain_text(turn.output):
        assert dialogue.closing_setup
        again = await _ask_for_output(
            conversation, dialogue.routes, dialogue.closing_setup, dialogue.messages, "format"
        )
        turn.stop = again.reply.finish


async def _run_steps(conversation: Conversation, dialogue: _Dialogue) -> None:
    """The built-in agent's turn, up to its closing reply."""
    turn = conversation.turn
    while not conversation.guard_tripped and not conversation.end_if_calls_are_made():
        dialogue.routes = conversation.routes
        if turn.steps >= conversation.case.max_steps:
            conversation.run_out_of_steps()
            break
        answer = await conversation.ask(dialogue.routes, dialogue.setup, dialogue.messages, "step")
        message = answer.reply.message
        dialogue.add_reply(message)
        conversation.hear(answer.event.text)
        for call in message.calls:
            dialogue.messages.append(await _answer_call(conversation, call))
        turn.steps += 1
        if not message.calls:
            turn.stop = answer.reply.finish
            await _enforce_format(conversation, dialogue, answer)
            return
    await finalize(conversation, dialogue.routes, dialogue.closing_setup, dialogue.messages)


def _make_setups(case: Case) -> _Setups:
    suite = case.suite
    tools = [ToolOffer.of(tool) for tool in suite.tools.values()]
    if suite.output_schema is None:
        return RequestSetup(Prompt(case.instructions, tools)), None
    output = OutputFormat(suite.output_schema.document)
    return RequestSetup(Prompt(case.instructions, tools, output)), RequestSetup(Prompt(case.instructions, [], output))


def _new_dialogue(case: Case) -> _Dialogue:
    known = _setups.setdefault(case.suite, {})
    if case.instructions not in known:
        known[case.instructions] = _make_setups(case)
    setup, closing_setup = known[case.instructions]
    dialogue = _Dialogue(case.routes, setup, closing_setup)
    for message in case.history:
        dialogue.messages.append(message)
        dialogue.call_ids.update(call.id for call in message.calls)
    return dialogue


class BuiltInAgent:
    can_go_on = True

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._dialogue: _Dialogue | None = None

    async def respond(self, message: Message) -> None:
        case = self._conversation.case
        if self._dialogue is None or not case.suite.agent.memory:
            self._dialogue = _new_dialogue(case)
        if system := case.system_messages.get(self._conversation.turn.index):
            self._dialogue.messages.append(Message.of("system", system))
        self._dialogue.messages.append(message)
        await _run_steps(self._conversation, self._dialogue)
