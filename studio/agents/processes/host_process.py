"""The process of a Python host: started from nothing, or forked from another."""

import asyncio
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, Self

from studio.agents.processes.child import Child, Exited
from studio.agents.processes.journals import STARTUP, JournalReader, Journals, Readings
from studio.domain import limits
from studio.domain.problems import StudioError
from studio.domain.suite import Project

CAN_FORK = sys.platform == "linux" and os.path.exists("/proc/net/tcp") and os.environ.get("STUDIO_FORK") != "0"
"""On macOS, system libraries break in a fork. The gateway needs that file to tell forks apart."""
_HOST = os.path.join(STARTUP, "eval_studio_host.py")


class _ForkedProcess:
    """A process that another has forked, with as much of an asyncio process as `Child` needs."""

    pid: int
    stdin: asyncio.WriteTransport
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    _ending: asyncio.Task[int]

    def __init__(self, parents_channel: socket.socket, journal: str) -> None:
        """Sends the parent the far ends of three standard streams, a pipe for the id and status, and a channel."""
        self._closing = ExitStack()
        self._pipes = []
        with ExitStack() as sent, ExitStack() as kept:
            far_ends = []
            for mode in ("wb", "rb", "rb", "rb"):
                far, near = os.pipe()
                if mode == "rb":
                    far, near = near, far
                sent.callback(os.close, far)
                far_ends.append(far)
                self._pipes.append(kept.enter_context(open(near, mode, buffering=0)))
            self.channel, far_channel = socket.socketpair()
            kept.enter_context(self.channel)
            far_ends.append(sent.enter_context(far_channel).fileno())
            socket.send_fds(parents_channel, [os.fsencode(journal)], far_ends)
            self._closing.push(kept.pop_all())

    async def _reader(self, index: int) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(limits.REPLY_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._pipes[index])
        self._closing.callback(transport.close)
        return reader

    async def started(self) -> Self:
        """If this is cancelled, the new process finds its input closed, and leaves."""
        with self._closing:
            self.stdin, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, self._pipes[0])
            self._closing.callback(self.stdin.close)
            self.stdout = await self._reader(1)
            self.stderr = await self._reader(2)
            status = await self._reader(3)
            line = await status.readline()
            if not line.startswith(b"pid "):  # It ended before it could give its id, so this is its status.
                raise Exited(int(line or 1))
            self.pid = int(line.removeprefix(b"pid "))
            self._ending = asyncio.create_task(self._read_status(status))
            self._closing.pop_all()  # From here on, each pipe closes when its far end does.
        return self

    @staticmethod
    async def _read_status(status: asyncio.StreamReader) -> int:
        """Only its parent learns the status, so there is none once that has ended."""
        return int(await status.readline() or 1)

    @property
    def returncode(self) -> int | None:
        if self._ending.done():
            return self._ending.result()
        return None

    async def wait(self) -> int:
        return await asyncio.shield(self._ending)


@dataclass
class HostProcess:
    child: Child
    environment: dict[str, str]
    """What it started with. A fork has its parent's, and so its parent's token."""
    journal: JournalReader
    channel: socket.socket | None = None
    """Takes descriptors to it, for a fork."""

    async def stop(self) -> None:
        self.journal.close()
        if self.channel:
            self.channel.close()
        await self.child.stop()


async def _start(command: list[str], root: str, environment: dict[str, str], keep: Sequence[int] = ()) -> Child:
    try:
        return await Child.start(command, root, environment, keep)
    except OSError as error:
        raise StudioError(f"cannot start {command[0]}: {error.strerror}") from None


async def start_shared_process(project: Project, journal: JournalReader, variables: dict[str, str]) -> HostProcess:
    environment = project.environment | variables
    with ExitStack() as on_failure:
        on_failure.callback(journal.close)
        child = await _start([project.python, _HOST, project.root, "shared"], project.root, environment)
        on_failure.pop_all()
    return HostProcess(child, environment, journal)


async def start_agent_process(
    role: Literal["agent", "forking", "reused"], journals: Journals, readings: Readings, environment: dict[str, str]
) -> HostProcess:
    root = readings.dependent.root
    command = [environment["STUDIO_PYTHON"], _HOST, root, role]
    journal = journals.new_journal(readings, command)
    hooked = journal.hooked(environment, journals.offline, adapts=True)
    channel = None
    inherited = []
    with ExitStack() as on_failure, ExitStack() as sent:
        on_failure.callback(journal.close)
        if CAN_FORK and role != "reused":
            channel, far_end = socket.socketpair()
            on_failure.enter_context(channel)
            inherited.append(sent.enter_context(far_end).fileno())
            hooked["STUDIO_CHANNEL"] = str(far_end.fileno())
        child = await _start(command, root, hooked, inherited)
        on_failure.pop_all()
    return HostProcess(child, environment, journal, channel)


async def fork_process(parent: HostProcess, journal: JournalReader) -> HostProcess:
    """Raises Exited or ConnectionError."""
    assert parent.channel
    fork = _ForkedProcess(parent.channel, journal.path)
    parent.child.send({"operation": "fork"})
    return HostProcess(Child(await fork.started()), parent.environment, journal, fork.channel)
