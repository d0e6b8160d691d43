"""Node `command` processes that are started before a save needs them. Each still serves one conversation."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from studio.agents.processes.child import Child
from studio.agents.processes.journals import JournalReader, Readings, package_stamps
from studio.domain.problems import StudioError
from studio.domain.results import new_thread_id
from studio.domain.suite import Suite
from studio.loading.files import Dependent

if TYPE_CHECKING:
    from studio.agents.gateway.calls import Declaration

_MOST_SPARES = 4
_SECONDS_TO_GO_STALE = 15 * 60
"""It may have read the clock as it started."""


@dataclass
class Launched:
    """A command's process, which has yet to be given a conversation."""

    suite: Suite
    environment: dict[str, str]
    packages: list[str]
    journal: JournalReader
    declared: "Declaration"
    child: Child
    log: list[str]
    closing: ExitStack
    started_at: float = field(default_factory=time.time)

    @property
    def has_acted(self) -> bool:
        """It has done more than load its code and wait for input, so what it holds may have gone stale."""
        self.journal.catch_up()
        return bool(self.journal.written) or self.journal.has_unseen_inputs or not self.child.is_running

    @property
    def is_current(self) -> bool:
        if time.time() - self.started_at > _SECONDS_TO_GO_STALE:
            return False
        return self.journal.is_current() and self.packages == package_stamps(self.suite.project.root)

    async def stop(self) -> None:
        with self.closing:
            await self.child.stop()


class Spares:
    """At most one for each suite, made for the fixture that ran last."""

    def __init__(self) -> None:
        self.is_watching = False
        self._running: Counter[Dependent] = Counter()
        """The conversations of each agent."""
        self._spares: dict[Dependent, Launched] = {}
        self._unfit: dict[Dependent, Readings] = {}
        """The version of each agent's code whose spare acted."""

    @asynccontextmanager
    async def process(
        self,
        suite: Suite,
        readings: Readings,
        thread_id: str,
        launch: Callable[[str], Awaitable[Launched]],
        fits: Callable[[Launched], bool],
    ) -> AsyncIterator[Launched]:
        """The spare if it `fits`, and else what `launch` starts for this thread id. The caller ends it."""
        launched = await self._take(suite, readings, fits) or await launch(thread_id)
        self._running[readings.dependent] += 1
        try:
            yield launched
        finally:
            self._running[readings.dependent] -= 1
        if self.is_watching and self._wants(suite, readings):
            with suppress(StudioError):
                await self._keep(await launch(new_thread_id()))

    def _wants(self, suite: Suite, readings: Readings) -> bool:
        """The studio sees what Node reads as it starts. It cannot know whether another program has gone stale."""
        owner = readings.dependent
        if not suite.agent.command or Path(suite.agent.command[0]).stem != "node":
            return False
        if readings.is_outdated or readings.written or readings.listens or self._unfit.get(owner) is readings:
            return False
        return not self._running[owner]

    async def _take(self, suite: Suite, readings: Readings, fits: Callable[[Launched], bool]) -> Launched | None:
        spare = self._spares.pop(readings.dependent, None)
        if spare is None:
            return None
        if spare.suite is suite and spare.journal.readings is readings and spare.is_current:
            if spare.has_acted:
                self._unfit[readings.dependent] = readings
            elif fits(spare):
                return spare
        await spare.stop()
        return None

    async def _keep(self, spare: Launched) -> None:
        owner = spare.journal.readings.dependent
        surplus = [self._spares.pop(owner)] if owner in self._spares else []
        self._spares[owner] = spare
        surplus += [self._spares.pop(oldest) for oldest in list(self._spares)[:-_MOST_SPARES]]
        for each in surplus:
            await each.stop()

    async def close(self) -> None:
        while self._spares:
            _, spare = self._spares.popitem()
            await spare.stop()
