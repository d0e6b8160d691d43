"""How a session tells its front end what happens."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from studio.domain.events import Event
from studio.domain.results import FixtureResult, Verdict
from studio.loading.discovery import Found
from studio.models.spending import Payee, Round
from studio.store.history import OpenRun


@dataclass(eq=False)
class Batch:
    """The fixtures that one save or one command runs."""

    cause: str
    run: Round
    remaining: set[str]
    results: dict[str, FixtureResult] = field(default_factory=dict)
    before: dict[str, Verdict] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    conversations: dict[str, int] = field(default_factory=dict)
    """How many trials each fixture has, once it is loaded."""
    held: list[str] = field(default_factory=list)
    """Fixtures that have stopped at a paid call."""
    needed_payees: set[Payee] = field(default_factory=set)
    likely_payees: set[Payee] = field(default_factory=set)
    """The paid judges and fallbacks of the held fixtures."""
    stored: dict[str, OpenRun] = field(default_factory=dict)
    """Its row in the history of each project."""
    is_approved: bool = False
    """The user agreed to pay for this very batch."""
    may_rescore: bool = False
    is_recorded: bool = True

    def count_conversations(self, ids: Iterable[str]) -> int:
        return sum(self.conversations.get(key, 1) for key in ids)


class Listener:
    asks = False
    """Whether paid calls wait for `approve`."""

    def listed(self, fixtures: list[Found]) -> None: ...

    def queued(self, ids: list[str]) -> None: ...

    def started(self, fixture: str) -> None: ...

    def progressed(self, fixture: str, events: list[Event]) -> None:
        """The first trial's events so far, for the fixture in focus."""

    def streamed(self, fixture: str, text: str) -> None: ...

    def finished(self, result: FixtureResult) -> None: ...

    def cancelled(self, ids: list[str]) -> None: ...

    def outdated(self, ids: list[str]) -> None:
        """The results of these fixtures no longer hold, and nothing is running them."""

    def watching_changed(self, is_watching: bool) -> None: ...

    def settled(self, batch: Batch) -> None: ...

    def spent(self) -> None:
        """A live call has started or ended, perhaps for a run that was cancelled."""

    def notice(self, text: str) -> None: ...

    async def approve(self, question: str) -> bool:
        return False
