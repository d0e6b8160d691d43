"""The process of a host or a template: started from nothing, or forked from another."""

import os
import socket
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from studio.agents.child import Child
from studio.agents.forks import Fork
from studio.agents.observing import Journal, Observer, Readings

CAN_FORK = sys.platform == "linux" and os.path.exists("/proc/net/tcp")
"""On macOS, system libraries break in a fork. The gateway needs that file to tell forks apart."""
_COMMAND = [sys.executable, "-P", "-m", "studio.agents.host"]


@dataclass
class HostProcess:
    child: Child
    environment: dict[str, str]
    """What it started with. A fork has its parent's, and so its parent's token."""
    journal: Journal | None = None
    """Only a process that runs an agent has one."""
    channel: socket.socket | None = None
    """Takes descriptors to it, for a fork."""

    async def stop(self) -> None:
        if self.journal:
            self.journal.close()
        if self.channel:
            self.channel.close()
        await self.child.stop()


async def start_shared_process(root: str, environment: dict[str, str]) -> HostProcess:
    return HostProcess(await Child.start([*_COMMAND, root, "shared"], root, environment), environment)


async def start_agent_process(
    role: Literal["agent", "template"], observer: Observer, readings: Readings, environment: dict[str, str]
) -> HostProcess:
    root = readings.dependent.root
    command = [*_COMMAND, root, role]
    journal = observer.new_journal(readings, command)
    hooked = journal.hooked(environment, observer.offline)
    channel = None
    inherited = []
    with ExitStack() as on_failure, ExitStack() as sent:
        on_failure.callback(journal.close)
        if CAN_FORK:
            channel, far_end = socket.socketpair()
            on_failure.enter_context(channel)
            inherited.append(sent.enter_context(far_end).fileno())
            hooked["STUDIO_CHANNEL"] = str(far_end.fileno())
        child = await Child.start(command, root, hooked, inherited)
        on_failure.pop_all()
    return HostProcess(child, environment, journal, channel)


async def fork_process(template: HostProcess, journal: Journal) -> HostProcess:
    """Raises Exited or ConnectionError."""
    assert template.channel
    fork = Fork(template.channel, journal.path)
    template.child.send({"operation": "fork"})
    return HostProcess(Child(await fork.started()), template.environment, journal, fork.channel)
