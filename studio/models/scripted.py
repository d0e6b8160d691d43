"""The offline model: it reads its replies from the fixture's `script`."""

import re

from studio.domain.case import Case
from studio.domain.conditions import missed
from studio.domain.events import SCRIPTED, Influence, ModelCall, ToolCall
from studio.domain.messages import Call, Message
from studio.domain.problems import SourceError, StudioError
from studio.domain.script import ScriptedReply
from studio.domain.templates import DOLLAR_FIELD, TEMPLATE_FIELD
from studio.domain.values import ABSENT, Json, as_text, brief, lookup
from studio.models.caller import Answer, CallPosition
from studio.wire.values import Reply


def _names(paths: list[str], tool: str) -> bool:
    return any(f"{path.strip()}.".startswith(f"{tool}.") for path in paths)


class Script:
    """Where one conversation has got to in its script."""

    def __init__(self, case: Case) -> None:
        self._replies = case.script
        self._source = case.source.at_path("script")
        self._next = 0
        self._taken: set[int] = set()
        """Replies that were read out of their order."""
        self._results: dict[str, Json] = {}
        self._influences: dict[str, Influence] = {}

    def influence_of(self, tool: str) -> Influence:
        """What this tool's results can change in the script's replies."""
        if tool not in self._influences:
            self._influences[tool] = self._find_influence(tool)
        return self._influences[tool]

    def _find_influence(self, tool: str) -> Influence:
        if _names([path for reply in self._replies for path in reply.when], tool):
            return "calls"
        if _names([path for reply in self._replies for path in TEMPLATE_FIELD.findall(reply.template or "")], tool):
            return "text"
        return "nothing"

    def observe(self, call: ToolCall) -> None:
        if not call.unanswered:
            self._results[call.name] = call.result if call.error is None else {"error": call.error}

    def _holds(self, index: int) -> bool:
        try:
            return not missed(self._replies[index].when, self._results)
        except StudioError as error:
            raise SourceError(str(error), self._source.at(index, "when")) from None

    def _is_in_line(self, index: int) -> bool:
        return index not in self._taken and self._replies[index].audience is None and self._holds(index)

    def waiting(self) -> dict[int, ScriptedReply]:
        """The replies that are still in line, by index."""
        indexes = range(self._next, len(self._replies))
        return {index: self._replies[index] for index in indexes if self._is_in_line(index)}

    def reserved_for(self, instructions: str) -> int | None:
        """The first unread reply whose `for` is in a request's instructions."""
        for index, reply in enumerate(self._replies):
            if reply.audience and reply.audience in instructions and index not in self._taken and self._holds(index):
                return index
        return None

    def _advance(self, closing: bool) -> int | None:
        while self._next < len(self._replies):
            index = self._next
            self._next += 1
            if not (closing and self._replies[index].tool_calls) and self._is_in_line(index):
                return index
        return None

    def skip_rest_of_turn(self) -> None:
        self._advance(closing=True)

    def answer(self, position: CallPosition, index: int | None = None) -> Answer:
        """The next reply, or the one at `index`."""
        if index is None:
            index = self._advance(closing=position.purpose == "finalization")
        else:
            self._taken.add(index)
        if index is None:
            raise SourceError(f"the script ran out at {position}. Add a reply", self._source.at(len(self._replies) - 1))
        reply = self._replies[index]
        text = reply.text or TEMPLATE_FIELD.sub(lambda field: self._fill(field, index), reply.template or "")
        calls = [Call.read("", call.name, call.args) for call in reply.tool_calls]
        event = ModelCall(position.turn, position.purpose, position.step, SCRIPTED, text, script_index=index)
        return Answer(Reply(Message.of("assistant", text, calls)), event)

    def _fill(self, field: re.Match[str], index: int) -> str:
        path = field[1].strip()
        if path == DOLLAR_FIELD:
            return "$"
        if (value := lookup(self._results, path)) is ABSENT:
            message = f"the template has nothing for {field[0]}: the latest results are {brief(self._results, 200)}"
            raise SourceError(message, self._source.at(index, "template"))
        return as_text(value)
