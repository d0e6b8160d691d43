"""The process of a host or a template: started from nothing, or forked from another."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from studio.agents.child import Child
from studio.agents.forks import Fork
from studio.agents.observing import STARTUP, Journal, Observer, Readings
from studio.agents.shared_journal import SharedJournal
from studio.domain.problems import StudioError
from studio.domain.project import Project

CAN_FORK = sys.platform == "linux" and os.path.exists("/proc/net/tcp") and os.environ.get("STUDIO_FORK") != "0"
"""On macOS, system libraries break in a fork. The gateway needs that file to tell forks apart."""
_HOST = os.path.join(STARTUP, "eval_studio_host.py")


@dataclass
class HostProcess:
    child: Child
    environment: dict[str, str]
    """What it started with. A fork has its parent's, and so its parent's token."""
    journal: Journal | None = None
    channel: socket.socket | None = None
    """Takes descriptors to it, for a fork."""

    async def stop(self) -> None:
        if self.journal:
            self.journal.close()
        if self.channel:
            self.channel.close()
        await self.child.stop()


async def _start(command: list[str], root: str, environment: dict[str, str], keep: Sequence[int] = ()) -> Child:
    try:
        return await Child.start(command, root, environment, keep)
    except OSError as error:
        raise StudioError(f"cannot start {command[0]}: {error.strerror}") from None


async def start_shared_process(project: Project, journal: SharedJournal) -> HostProcess:
    environment = project.environment | journal.variables(CAN_FORK)
    with ExitStack() as on_failure:
        on_failure.callback(journal.close)
        child = await _start([project.python, _HOST, project.root, "shared"], project.root, environment)
        on_failure.pop_all()
    return HostProcess(child, environment, journal)


async def start_agent_process(
    role: Literal["agent", "template", "worker"], observer: Observer, readings: Readings, environment: dict[str, str]
) -> HostProcess:
    root = readings.dependent.root
    command = [environment["STUDIO_PYTHON"], _HOST, root, role]
    journal = observer.new_journal(readings, command)
    hooked = journal.hooked(environment, observer.offline, adapts=True)
    channel = None
    inherited = []
    with ExitStack() as on_failure, ExitStack() as sent:
        on_failure.callback(journal.close)
        if CAN_FORK and role != "worker":
            channel, far_end = socket.socketpair()
            on_failure.enter_context(channel)
            inherited.append(sent.enter_context(far_end).fileno())
            hooked["STUDIO_CHANNEL"] = str(far_end.fileno())
        child = await _start(command, root, hooked, inherited)
        on_failure.pop_all()
    return HostProcess(child, environment, journal, channel)


async def fork_process(template: HostProcess, journal: Journal) -> HostProcess:
    """Raises Exited or ConnectionError."""
    assert template.channel
    fork = Fork(template.channel, journal.path)
    template.child.send({"operation": "fork"})
    return HostProcess(Child(await fork.started()), template.environment, journal, fork.channel)
