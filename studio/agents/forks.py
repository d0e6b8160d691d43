"""A process that another has forked, with as much of an asyncio process as `Child` needs."""

import asyncio
import os
import socket
from contextlib import ExitStack
from typing import Self

from studio.agents.child import Exited
from studio.domain import limits


class Fork:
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
