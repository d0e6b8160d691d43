"""How a session tells its front end what happens."""

from studio.domain.events import Event
from studio.domain.results import FixtureResult
from studio.session.scheduler import Batch


class Listener:
    """A front end overrides what it cares about. Cases are named by their keys."""

    asks = False
    """Whether paid calls wait for `approve`."""

    def list_changed(self) -> None:
        """The session's `listed_cases` are not what they were."""

    def began(self, batch: Batch) -> None: ...

    def queued(self, keys: list[str]) -> None: ...

    def started(self, key: str) -> None: ...

    def progressed(self, key: str, events: list[Event]) -> None:
        """The first trial's events so far, for the fixture in focus."""

    def streamed(self, key: str, text: str) -> None: ...

    def finished(self, result: FixtureResult) -> None: ...

    def cancelled(self, keys: list[str]) -> None: ...

    def outdated(self, keys: list[str]) -> None:
        """The results of these fixtures no longer hold, and nothing is running them."""

    def watching_changed(self, is_watching: bool) -> None: ...

    def rebased(self) -> None:
        """The baselines have moved."""

    def settled(self, batch: Batch) -> None: ...

    def spent(self) -> None:
        """A live call has started or ended, perhaps for a run that was cancelled."""

    def working(self, text: str) -> None:
        """How far a long experiment has come."""

    def concluded(self, text: str) -> None:
        """What an experiment that nobody waits for has come to."""

    def notice(self, text: str) -> None: ...

    async def approve(self, question: str) -> bool:
        return False
