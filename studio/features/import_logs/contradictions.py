"""Finds conversations that ask for different changes after the same words, so that no agent is right in both."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from studio.domain.values import brief, composed, identity
from studio.features.import_logs.tools import RecordedTool
from studio.features.import_logs.transcripts import RecordedTurn, Transcript

Asked = tuple[str, Hashable]
"""A tool's name, and what a check asks of its arguments."""


@dataclass
class _Demand:
    """What one turn asks of the agent, and what its mocks tell it."""

    line: int
    changes: Counter[Asked]
    results: dict[Asked, list[str | None]]
    ends_on_call: bool

    def disputed_tool(self, other: "_Demand") -> str | None:
        """A tool that answered differently may be the reason for acting differently."""
        for call in self.results.keys() & other.results.keys():
            pairs = zip(self.results[call], other.results[call], strict=False)
            if any(own != others and None not in (own, others) for own, others in pairs):
                return None
        for wider, narrower in ((self, other), (other, self)):
            if not narrower.ends_on_call and (further := wider.changes - narrower.changes):
                return next(iter(further))[0]
        if (own := self.changes - other.changes) and other.changes - self.changes:
            return next(iter(own))[0]
        return None


class AskedSoFar:
    """What the fixtures ask that one import writes into one suite."""

    def __init__(self, tools: dict[str, RecordedTool]) -> None:
        self._tools = tools
        self._by_situation: dict[int, list[_Demand]] = {}

    def _of(self, turn: RecordedTurn, line: int) -> _Demand:
        demand = _Demand(line, Counter(), {}, turn.ends_on_call)
        for recorded in (each for step in turn.steps for each in step.calls):
            tool = self._tools[recorded.call.name]
            if tool.rejects(recorded.call) or tool.is_scratchpad:
                continue
            asked = (recorded.call.name, identity(composed(tool.free_text.conditions(recorded.call.args))))
            demand.results.setdefault(asked, []).append(recorded.result)
            if not tool.tool.read_only:
                demand.changes[asked] += 1
        return demand

    def add(self, transcript: Transcript, variables: dict[str, str]) -> str | None:
        """Takes a conversation in, unless it contradicts an earlier one. Then it says how."""
        situation = hash(tuple(variables.items()))
        own = []
        for turn in transcript.turns:
            situation = hash((situation, turn.system, turn.input, *(file.url for file in turn.files)))
            demand = self._of(turn, transcript.line)
            for earlier in self._by_situation.get(situation, ()):
                if tool := demand.disputed_tool(earlier):
                    return (
                        f"it contradicts the one on line {earlier.line}. After the same {brief(turn.input, 40)} they "
                        f"differ in their calls of `{tool}`. If this one is right, import it in place of the other"
                    )
            own.append((situation, demand))
            for step in turn.steps:
                calls = [(each.call.name, identity(each.call.args), each.result) for each in step.calls]
                situation = hash((situation, step.text, *calls))
        for situation, demand in own:
            known = self._by_situation.setdefault(situation, [])
            if not known or (known[-1].changes, known[-1].results) != (demand.changes, demand.results):
                known.append(demand)
        return None
