"""A template, as the studio sees it: a process that has done an agent's imports, and gives hosts."""

import itertools
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace

from studio.agents.child import drop
from studio.agents.host_processes import HostProcess, fork_process
from studio.agents.observing import Observer, Readings


class Template:
    def __init__(self, process: HostProcess, observer: Observer) -> None:
        self.can_fork = False
        """As of the last `is_current`."""
        self.has_been_lent = False
        self._process = process
        self._observer = observer
        self._imported: set[str] = set()
        self._questions = itertools.count()

    @property
    def is_running(self) -> bool:
        return self._process.child.is_running

    def load(self, libraries: dict[str, str]) -> bool:
        """Has it import those that it lacks, in the background. False if it lacks none."""
        if new := {name: reason for name, reason in libraries.items() if name not in self._imported}:
            self._imported.update(new)
            self._process.child.send({"operation": "load", "libraries": new})
        return bool(new)

    async def is_current(self) -> bool:
        """Whether all that it has read is unchanged. It waits for imports, and raises Exited if they failed."""
        key = f"state{next(self._questions)}"  # The answer to a cancelled question may still be on its way.
        self._process.child.send({"operation": "state", "key": key})
        self.can_fork = (await self._process.child.receive(lambda keys: key in keys))[key]
        assert self._process.journal
        return self._process.journal.is_current()

    async def fork(self, readings: Readings) -> HostProcess:
        assert self._process.journal
        journal = self._observer.new_journal(readings, self._process.journal.command)
        try:
            return await fork_process(self._process, journal)
        except BaseException:
            journal.close()
            raise

    def take_checkpoint(self) -> None:
        """Has a worker note ahead of its first conversation what it will go back to."""
        self._process.child.send({"operation": "checkpoint"})

    def lend(self, readings: Readings) -> HostProcess:
        """A worker is a host until it is told to `go_back`."""
        assert self._process.journal
        journal = self._observer.new_journal(readings, self._process.journal.command)
        self.has_been_lent = True
        self._process.child.send({"operation": "host", "journal": journal.path})
        return replace(self._process, journal=journal)

    async def go_back(self) -> None:
        """Raises Exited if the conversation has left something behind."""
        self._process.child.send({"operation": "goBack"})
        await self.is_current()

    @asynccontextmanager
    async def stopped_on_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._process.stop()


async def take_snapshot(host: HostProcess, observer: Observer) -> Template | None:
    """Makes a template of a host that has imported the agent's code and run none of it. A fork takes the host's place.

    None if its import has left something that forks cannot share.
    """
    journal = host.journal
    assert journal
    journal.catch_up()
    if journal.written or journal.has_unseen_inputs:
        return None
    with ExitStack() as unless_kept:
        own_journal = unless_kept.enter_context(closing(observer.new_journal(journal.readings, journal.command)))
        host.child.send({"operation": "snapshot", "journal": own_journal.path})
        if not (await host.child.receive(lambda keys: "isFit" in keys))["isFit"]:
            return None
        snapshot = replace(host, journal=own_journal)
        fork = await fork_process(snapshot, journal)
        unless_kept.pop_all()
    fork.child.log = snapshot.child.log
    snapshot.child.log = drop
    host.child = fork.child
    host.channel = fork.channel
    return Template(snapshot, observer)
