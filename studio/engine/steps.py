"""The steps of one turn: ask the model, answer its calls, and finalize if it is cut short."""

from studio.domain.events import GUARD_MESSAGE, Purpose, ToolCall
from studio.domain.messages import Call, Message
from studio.domain.suite import Tool
from studio.domain.text import clip
from studio.domain.values import as_text
from studio.engine.conversation import STOP_NOTES, Conversation
from studio.engine.dialogue import Dialogue
from studio.models.caller import Answer
from studio.models.request import ask_for_format, withholds_schema


def _rejection(call: Call, tools: dict[str, Tool]) -> str | None:
    """Why the call cannot run, if it cannot."""
    if call.name not in tools:
        return f"there is no tool {call.name}. The tools are: {clip(', '.join(tools), 500) or 'none'}"
    schema = tools[call.name].input_schema
    if call.fault is None and schema and (why := schema.explain(call.args)):
        return f"the arguments break the inputSchema of {call.name}: {why}"
    return call.fault


def _result_message(call: Call, event: ToolCall) -> Message:
    error = GUARD_MESSAGE if event.unanswered else event.error
    result = event.result if error is None else {"error": error}
    return Message.of("tool", as_text(result), call_id=call.id)


class Steps:
    def __init__(self, conversation: Conversation, dialogue: Dialogue) -> None:
        self._conversation = conversation
        self._dialogue = dialogue
        self._turn = conversation.turn

    async def run(self) -> list[tuple[Call, ToolCall]]:
        """Runs until the closing reply, or until a step has calls for the agent's own code, which it gives."""
        conversation = self._conversation
        dialogue = self._dialogue
        while self._turn.steps < conversation.case.max_steps:
            answer = await conversation.ask(dialogue.routes, dialogue.setup, dialogue.messages, "step")
            message = answer.reply.message
            dialogue.add_reply(message)
            conversation.hear(answer.event.text)
            to_hand_over = await self._answer_calls(message.calls)
            self._turn.steps += 1
            if conversation.guard_tripped:
                dialogue.messages += [Message.of("tool", GUARD_MESSAGE, call_id=call.id) for call, _ in to_hand_over]
                await self._finalize()
                return []
            if to_hand_over:
                return to_hand_over
            if not message.calls:
                self._turn.stop = answer.reply.finish
                await self._enforce_format(answer)
                return []
        conversation.run_out_of_steps()
        await self._finalize()
        return []

    async def _answer_calls(self, calls: list[Call]) -> list[tuple[Call, ToolCall]]:
        conversation = self._conversation
        to_hand_over = []
        for call in calls:
            event = conversation.count_call(call)
            rejection = _rejection(call, self._dialogue.tools)
            event.rejected = rejection is not None
            if conversation.guard_tripped:
                pass  # The rest of the batch is recorded too, so that it counts against limits and bans.
            elif rejection:
                event.error = rejection
            elif call.name in conversation.case.suite.agent.passthrough:
                event.passthrough = True
                to_hand_over.append((call, event))
            else:
                await conversation.answer_call(event)
            conversation.record(event)
            if not event.passthrough:
                conversation.script.observe(event)
                self._dialogue.messages.append(_result_message(call, event))
        return to_hand_over

    async def _finalize(self) -> None:
        """An agent with structured output gets one more call, without tools, to give it."""
        if self._dialogue.closing_setup is None:
            self._conversation.script.skip_rest_of_turn()
            return
        answer = await self._ask_for_output("finalization")
        self._turn.finalized = True
        if answer.reply.finish != "reply":
            self._turn.note += f"; in finalization {STOP_NOTES[answer.reply.finish]}"
        elif not self._turn.output:
            self._turn.note += "; the finalization call gave no text"

    async def _enforce_format(self, answer: Answer) -> None:
        """A server that was not given the schema, so that it would call tools, gets it now if its reply is off."""
        schema = self._conversation.case.suite.output_schema
        setup = self._dialogue.setup
        if self._turn.stop != "reply" or not schema or not answer.route or not setup.prompt.tools:
            return
        if withholds_schema(setup, answer.route) and schema.explain_text(self._turn.output):
            formatted = await self._ask_for_output("format")
            self._turn.stop = formatted.reply.finish

    async def _ask_for_output(self, purpose: Purpose) -> Answer:
        dialogue = self._dialogue
        setup = dialogue.closing_setup
        assert setup and setup.prompt.output
        dialogue.messages.append(Message.of("user", f"Call no more tools. {ask_for_format(setup.prompt.output)}"))
        answer = await self._conversation.ask(dialogue.routes, setup, dialogue.messages, purpose)
        message = answer.reply.message
        if message.calls:
            message = Message.of("assistant", message.text)  # Its calls get no result, so they may not stay.
        dialogue.messages.append(message)
        self._conversation.set_output(answer.event.text)
        return answer
