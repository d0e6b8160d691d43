"""A template, as the studio sees it: a process that has done an agent's imports, and gives hosts."""

import itertools
from collections.abc import Collection

from studio.agents.host_processes import HostProcess, fork_process
from studio.agents.observing import Observer, Readings


class Template:
    def __init__(self, process: HostProcess, observer: Observer) -> None:
        self.can_fork = False
        """As of the last `is_current`."""
        self._process = process
        self._observer = observer
        self._imported: set[str] = set()
        self._questions = itertools.count()

    def load(self, libraries: Collection[str]) -> None:
        """Has it import those that it lacks, in the background."""
        if names := [name for name in libraries if name not in self._imported]:
            self._imported.update(names)
            self._process.child.send({"operation": "load", "names": names})

    async def is_current(self) -> bool:
        """Whether all that it has read is unchanged. It waits for imports, and raises Exited if they failed."""
        key = f"state{next(self._questions)}"  # The answer to a cancelled question may still be on its way.
        self._process.child.send({"operation": "state", "key": key})
        state = (await self._process.child.receive(lambda keys: key in keys))[key]
        self.can_fork = state["canFork"]
        return bool(state["isCurrent"])

    async def fork(self, readings: Readings) -> HostProcess:
        return await fork_process(self._process, "fork", self._observer, readings)

    async def become_host(self, readings: Readings) -> HostProcess:
        """That is its end as a template."""
        process = self._process
        assert process.journal
        process.journal.readings = readings
        process.child.send({"operation": "host"})
        try:
            await process.child.receive(lambda keys: "becameHost" in keys)
        except BaseException:
            await process.stop()
            raise
        return process

    async def stop(self) -> None:
        await self._process.stop()
