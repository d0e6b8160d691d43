"""Pairs expected calls with actual ones. `candidates` lists, for each expected call, the events that fit it."""

from studio.domain.events import ToolCall


class _Matching:
    """A maximum bipartite matching, grown by one expected call at a time."""

    def __init__(self, candidates: dict[int, list[int]]) -> None:
        self._candidates = candidates
        self.owners: dict[int, int] = {}
        """The expected call that each actual one is paired with."""

    def add(self, expected: int) -> bool:
        """Pairs one more expected call, moving others if it must, and says whether that worked."""
        return self._claim(expected, set())

    def _claim(self, expected: int, tried: set[int]) -> bool:
        for call in sorted(self._candidates[expected], key=self.owners.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in self.owners or self._claim(self.owners[call], tried):
                    self.owners[call] = expected
                    return True
        return False


def pair_in_any_order(candidates: list[list[int]]) -> dict[int, int]:
    """Each paired event, with its expected call."""
    matching = _Matching(dict(enumerate(candidates)))
    for expected in range(len(candidates)):
        matching.add(expected)
    return matching.owners


def _batches(calls: dict[int, ToolCall]) -> list[list[int]]:
    """The indexes of the calls, grouped by the model step that made them."""
    by_step: dict[tuple[int, int], list[int]] = {}
    for index, call in calls.items():
        by_step.setdefault((call.turn, -1 - index if call.by_code else call.step), []).append(index)
    return list(by_step.values())


def pair_in_order(candidates: list[list[int]], calls: dict[int, ToolCall]) -> set[int]:
    """The most expected calls that pair in order. The calls of one step were made at once, so they have none."""
    fitting = [set(each) for each in candidates]
    # best[count] is the best pairing of the first `count` expected calls with the batches so far.
    best: list[tuple[int, ...]] = [()] * (len(candidates) + 1)
    for batch in _batches(calls):
        in_batch = {
            expected: [call for call in batch if call in events]
            for expected, events in enumerate(fitting)
            if not events.isdisjoint(batch)
        }
        takers = list(in_batch)
        extended = list(best)
        for position, first in enumerate(takers):
            matching = _Matching(in_batch)
            paired = best[first]
            for expected in takers[position:]:
                if matching.add(expected):
                    paired = (*paired, expected)
                    extended[expected + 1] = max(extended[expected + 1], paired, key=len)
                if len(matching.owners) == len(batch):
                    break
        for count in range(1, len(extended)):
            extended[count] = max(extended[count - 1], extended[count], key=len)
        best = extended
    return set(best[-1])
