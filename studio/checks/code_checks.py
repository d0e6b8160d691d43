"""The `python` and `typescript` checks: a function of the user's own."""

from typing import ClassVar

from studio.checks.state_check import sees_joined_state
from studio.domain.checks import Check, Scope, Score, Services
from studio.domain.events import ToolCall, Turn
from studio.domain.fields import Data, Named, Words
from studio.domain.simulation import JOINED
from studio.domain.values import Json


def _call_as_json(call: ToolCall) -> Json:
    return {"name": call.name, "args": call.args, "result": call.result, "error": call.error, "rejected": call.rejected}


def _turn_as_json(turn: Turn) -> Json:
    calls = [_call_as_json(call) for call in turn.calls.values() if not call.blocked]
    blocked = [_call_as_json(call) for call in turn.calls.values() if call.blocked]
    return {"input": turn.input, "output": turn.output, "tool_calls": calls, "blocked_calls": blocked}


class CodeCheck(Check):
    """The base of the checks that run the user's own code."""

    shorthand: ClassVar = "function"

    function: Words
    args: Named[Data]

    @property
    def label(self) -> str:
        return f"{self.key} {self.function}"

    @property
    def is_binary(self) -> bool:
        return False

    async def score(self, scope: Scope, services: Services) -> Score:
        value, reason = await services.run_scorer(self.label, self._run(scope, services), self.args)
        return Score(value, reason or f"{self.function} returned {value:g}", scope.output_event)

    def _run(self, scope: Scope, services: Services) -> dict[str, Json]:
        return {
            "input": scope.turns[0].input,
            "output": scope.output,
            "turns": [_turn_as_json(turn) for turn in scope.turns],
            "last_turn": JOINED if sees_joined_state(scope) else scope.turns[-1].index,
        }


class Python(CodeCheck):
    """A function of your own: `module:name`, or its name in the suite's scorers/ folder."""


class TypeScript(CodeCheck):
    """A function or a Mastra scorer of your own: `FILE#EXPORT`, or its name in the suite's scorers/ folder."""

    key: ClassVar = "typescript"

    def _run(self, scope: Scope, services: Services) -> dict[str, Json]:
        earlier = [_turn_as_json(turn) for turn in scope.earlier]
        return super()._run(scope, services) | {"earlier": earlier, "instructions": services.instructions}
