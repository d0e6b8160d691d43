"""What each case is compared with. Reruns and saves do not move it."""

from contextlib import suppress
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.store.history import History

PINNED = "as pinned"
AT_START = "at start"
FIRST_RUN = "at first run"


class Baseline(NamedTuple):
    result: FixtureResult
    name: str


class Baselines:
    """A case's baseline is its pinned result, or else its first result since the studio opened."""

    def __init__(self, restarted_after: float | None) -> None:
        """`restarted_after`: when the studio opened, if a session before this one has died since."""
        self._restarted_after = restarted_after
        self._first: dict[str, Baseline] = {}
        self._pinned: dict[str, tuple[int, Baseline]] = {}

    def note(self, result: FixtureResult, history: History | None, is_opening: bool) -> None:
        """Takes every result. Only a case's first is kept."""
        if result.key in self._first:
            return
        first = result
        if history and self._restarted_after:
            with suppress(StudioError):
                first = history.first_since(result.key, self._restarted_after) or result
        self._first[result.key] = Baseline(first, AT_START if is_opening else FIRST_RUN)

    def pinned(self, key: str, history: History) -> Baseline | None:
        """Looked up each time, since another process can pin."""
        result_id = history.pin_of(key)
        if result_id is None:
            return None
        if key not in self._pinned or self._pinned[key][0] != result_id:
            result = history.result(result_id)
            if result is None:
                return None
            self._pinned[key] = (result_id, Baseline(result, PINNED))
        return self._pinned[key][1]

    def of(self, key: str, history: History | None) -> Baseline | None:
        with suppress(StudioError):
            if history and (pinned := self.pinned(key, history)):
                return pinned
        return self._first.get(key)
