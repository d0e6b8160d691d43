"""The pools of a session: which one serves a call, and when each ends."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from studio.agents.processes.child import drop
from studio.agents.processes.journals import Journals
from studio.agents.python.agents import AgentPool
from studio.agents.python.hosts import ImportRecord, Pool, PythonHost
from studio.agents.python.shared import SharedJournal, SharedPool
from studio.agents.warm_start.sources import WarmStart
from studio.agents.warm_start.spares import Spares
from studio.domain.suite import CodeName, Export, PythonName, Suite
from studio.domain.values import Json
from studio.loading.files import Dependent, FileTracker
from studio.loading.references import Operation

if TYPE_CHECKING:
    from studio.agents.node.hosts import NodeHosts


class Hosting:
    """A suite's processes last until a file that they read changes."""

    def __init__(self, files: FileTracker, offline: bool = False) -> None:
        self.journals = Journals(files, offline)
        self.spares = Spares()
        self._warm_start = WarmStart(self.journals)
        self._node: NodeHosts | None = None
        self._files = files
        self._agent_pools: dict[Dependent, AgentPool] = {}
        self._environment_pools: dict[Dependent, SharedPool] = {}
        self._other_pools: dict[Dependent, SharedPool] = {}
        self._retiring: set[asyncio.Task[None]] = set()

    @property
    def node(self) -> "NodeHosts":
        """Most projects have no use for its parser, which is slow to import."""
        from studio.agents.node.hosts import NodeHosts

        self._node = self._node or NodeHosts(self.journals)
        return self._node

    def agent_pool(self, suite: Suite, gateway_address: str) -> AgentPool:
        """An agent's processes are apart from the others, since they must not hold providers' keys."""
        pools = self._agent_pools
        owner = Dependent.of_suite("agentCode", suite)
        if owner not in pools:
            imports = ImportRecord(self._files, owner)
            pools[owner] = AgentPool(suite, imports, pools.values(), self._warm_start, self.journals, gateway_address)
        return pools[owner]

    def _shared_pool(self, pools: dict[Dependent, SharedPool], suite: Suite, module: str | None) -> SharedPool:
        owner = Dependent("sharedCode", suite.folder, suite.project.root, module)
        if owner not in pools:
            new_journal = partial(SharedJournal, self._files, self.journals)
            pools[owner] = SharedPool(suite, ImportRecord(self._files, owner), pools.values(), new_journal)
        return pools[owner]

    def environment_pool(self, suite: Suite, factory: PythonName) -> SharedPool:
        """A conversation holds one of these throughout, so they are apart from those that scorers wait for."""
        return self._shared_pool(self._environment_pools, suite, factory.module)

    async def call(
        self,
        suite: Suite,
        reader: Dependent,
        operation: Operation,
        target: CodeName,
        *args: Json,
        log: Callable[[str], None] | None = None,
    ) -> Json:
        if isinstance(target, Export):
            from studio.agents.node.exports import use_export

            return await use_export(self.node, suite, reader, operation, target, *args, log=log or drop)
        seconds = suite.project.spec.python_timeout
        module = target.module if operation in ("function", "patch", "score") else None

        async def call(host: PythonHost) -> Json:
            return await host.call_within(seconds, reader, operation, target, *args)

        async with self._shared_pool(self._other_pools, suite, module).use(reader, log or drop, call) as value:
            return value

    def _all_pools(self) -> list[dict[Dependent, Any]]:
        return [self._agent_pools, self._environment_pools, self._other_pools]

    def _retire(self, pool: Pool[Any]) -> None:
        task = asyncio.create_task(pool.retire())
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)

    def start_watching(self) -> None:
        self._warm_start.is_watching = True
        self.spares.is_watching = True
        self.journals.packages.start_watching()

    def take_package_changes(self, is_hurried: bool) -> bool:
        """Whether an installed module has changed. The caller must then have every project forgotten."""
        if not self.journals.packages.take_change(is_hurried):
            return False
        self._warm_start.note_new_packages()
        if self._node:
            self._node.note_new_packages()
        return True

    def try_imports_again(self) -> None:
        """What an import hung on may be there by the next run."""
        for pools in self._all_pools():
            for pool in pools.values():
                pool.try_imports_again()

    def forget(self, reader: Dependent) -> None:
        self.journals.forget(reader)
        for pools in self._all_pools():
            for owner in [owner for owner in pools if owner.goes_with(reader)]:
                self._files.forget(owner)
                self._retire(pools.pop(owner))

    async def close(self) -> None:
        for owner in [owner for pools in self._all_pools() for owner in pools]:
            self.forget(owner)
        await asyncio.gather(*self._retiring)
        await self._warm_start.close()
        await self.spares.close()
        if self._node:
            await self._node.close()
        self.journals.packages.close()
