"""Each project's store, and the caller that uses it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.models.caller import ModelCaller
from studio.models.live import LiveCalls
from studio.models.spending import Budget
from studio.session.last_commit import LastCommit
from studio.store.database import Database, retry_after_shortage
from studio.store.history import History, OpenRun
from studio.store.replies import Replies
from studio.store.uses import Uses

_SECONDS_FOR_FREE_CALLS = 1.0


class Workspace:
    """What one project keeps between runs."""

    def __init__(self, root: str, live: LiveCalls, budget: Budget, notify: Callable[[str], None]) -> None:
        self._root = root
        self.database = Database(root, notify)
        self.replies = Replies(self.database, root)
        self.history = History(self.database)
        self.caller = ModelCaller(self.replies, live, budget)
        self.uses = Uses(self.database, root)
        retry_after_shortage(self.database)

    @cached_property
    def last_commit(self) -> LastCommit:
        return LastCommit(self._root)

    def refresh(self) -> None:
        """Between runs: the user may have freed some space, deleted the store or pulled other exports."""
        had_trouble = self.database.trouble
        self.database.refresh()
        self.replies.exported.reload()
        if had_trouble:
            retry_after_shortage(self.database)
            self.replies.commit()

    def close(self) -> None:
        if "last_commit" in vars(self):
            self.last_commit.close()
        self.replies.commit()
        self.database.close()


class Workspaces:
    """The workspaces of a session, each opened when it is first needed. They share its connections and its budget."""

    def __init__(self, budget: Budget, concurrency: Callable[[], int], notify: Callable[[str], None]) -> None:
        self._budget = budget
        self._notify = notify
        self._live = LiveCalls(budget, concurrency)
        self._by_root: dict[str, Workspace] = {}

    def __getitem__(self, root: str) -> Workspace:
        """Raises StudioError for a store of a newer release."""
        if root not in self._by_root:
            self._by_root[root] = Workspace(root, self._live, self._budget, self._notify)
        return self._by_root[root]

    def __iter__(self) -> Iterator[Workspace]:
        return iter(self._by_root.values())

    def save(self, runs: dict[str, OpenRun]) -> None:
        """Writes the pending results of each project's run."""
        for root, run in runs.items():
            with suppress(StudioError):  # A store that does not open is already each case's error.
                self[root].uses.save(run.pending)
                self[root].history.save(run)

    def _calls_in_flight(self) -> list[asyncio.Task[Any]]:
        return [task for workspace in self for task in workspace.caller.in_flight]

    async def wait_for_calls(self) -> None:
        """For as long as paid ones take, since their replies would be bought again."""
        if self._budget.paid_in_flight:
            calls = plural(self._budget.paid_in_flight, "paid call")
            self._notify(f"Waiting for {calls} to finish, to keep the replies. Ctrl+C leaves at once.")
            await self._budget.no_paid_call_in_flight.wait()
        if in_flight := self._calls_in_flight():
            await asyncio.wait(in_flight, timeout=_SECONDS_FOR_FREE_CALLS)

    async def abandon_calls(self) -> None:
        in_flight = self._calls_in_flight()
        for task in in_flight:
            task.cancel()
        await asyncio.gather(*in_flight, return_exceptions=True)

    async def close(self) -> None:
        await self.abandon_calls()
        await self._live.close()
        for workspace in self:
            workspace.close()
