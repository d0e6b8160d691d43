"""Deals out a script's replies among an agent's requests, which may come side by side and in any order."""

import asyncio
from contextlib import suppress

from studio.agents.gateway.incoming import Incoming
from studio.domain.events import Purpose
from studio.domain.problems import Invalid, SourceError
from studio.domain.schemas import Schema
from studio.domain.script import ScriptedReply
from studio.domain.values import decode
from studio.engine.conversation import Conversation
from studio.models.caller import Answer

_SECONDS_FOR_A_RIVAL = 2.0


def _output_schema(incoming: Incoming) -> Schema | None:
    output = incoming.request.prompt.output
    with suppress(Invalid):
        return Schema(output.schema) if output else None
    return None


def _fits(reply: ScriptedReply, schema: Schema | None) -> bool:
    return schema is not None and reply.text is not None and schema.explain_text(reply.text) is None


def _is_a_json_object(reply: ScriptedReply) -> bool:
    with suppress(ValueError):
        return not reply.tool_calls and isinstance(decode(reply.text or ""), dict)
    return False


class SharedScript:
    """A guardrail's request must get the guardrail's reply, whether it comes before the agent's or after."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._script = conversation.script
        self._dealt = asyncio.Event()

    async def answer(self, incoming: Incoming, purpose: Purpose) -> Answer:
        index = self._script.reserved_for(incoming.instructions)
        if index is None:
            index = await self._choose(incoming, purpose)
        answer = self._conversation.read_script(purpose, index)
        self._dealt.set()
        return answer

    async def _choose(self, incoming: Incoming, purpose: Purpose) -> int | None:
        """None for the next in order."""
        schema = _output_schema(incoming)
        waiting = self._script.waiting()
        if purpose == "side":
            fitting = next((index for index, reply in waiting.items() if _fits(reply, schema)), None)
            if fitting is not None:
                return fitting
        if not waiting:
            return None
        index, reply = next(iter(waiting.items()))
        if purpose == "side" and reply.tool_calls:
            message = (
                "a request without tools came when the next reply has tool calls. "
                "Give that request a reply of its own, with `for:` and a few words of its instructions"
            )
            raise SourceError(message, self._conversation.case.source.at_path("script", index))
        is_for_another = _is_a_json_object(reply) and not _fits(reply, schema) and len(waiting) > 1
        if is_for_another and not self._conversation.turn.steps:
            await self._wait_until_taken(index)
        return None

    async def _wait_until_taken(self, index: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_RIVAL):
                while index in self._script.waiting():
                    self._dealt.clear()
                    await self._dealt.wait()
