"""The `python` check: a function of the user's own."""

from typing import ClassVar

from studio.domain.checks import Check, Scope, Score, Services
from studio.domain.fields import Data, Named, Words


class Python(Check):
    """A function of your own: `module:name`, or its name in the suite's scorers/ folder."""

    key: ClassVar = "python"
    shorthand: ClassVar = "function"
    binary: ClassVar = False

    function: Words
    args: Named[Data]

    @property
    def label(self) -> str:
        return f"python {self.function}"

    async def score(self, scope: Scope, services: Services) -> Score:
        turns = [
            {
                "input": turn.input,
                "output": turn.output,
                "tool_calls": [
                    {field: getattr(call, field) for field in ("name", "args", "result", "error", "rejected")}
                    for call in turn.calls.values()
                ],
            }
            for turn in scope.turns
        ]
        run = {"input": scope.turns[0].input, "output": scope.output, "turns": turns}
        value, reason = await services.run_scorer(self.function, run, self.args)
        return Score(value, reason or f"{self.function} returned {value:g}", scope.output_event)
