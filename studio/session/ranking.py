"""The order in which a large rerun takes its cases, so that a break shows early."""

from collections import Counter
from collections.abc import Iterable, Mapping

from studio.domain.results import FixtureResult
from studio.store.history import History


class Ranking:
    """A case that passes now, but has failed before, is the likeliest to break."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._read: set[History] = set()

    def note(self, result: FixtureResult) -> None:
        if result.verdict in ("failed", "scored"):
            self._failures[result.key] += 1

    def likeliest_first(
        self, keys: list[str], results: Mapping[str, FixtureResult], histories: Iterable[History]
    ) -> list[str]:
        """By earlier failures for each model call that a case takes, and otherwise in the order given."""
        for history in set(histories) - self._read:
            self._read.add(history)
            self._failures |= history.count_failures()

        def failures_per_call(key: str) -> float:
            result = results.get(key)
            if result is None or result.verdict != "passed":
                return 0
            return self._failures[key] / max(1, result.usage.live + result.usage.replayed)

        return sorted(keys, key=failures_per_call, reverse=True)
