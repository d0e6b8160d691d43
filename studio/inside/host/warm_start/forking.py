"""Forks the process, and gives the fork pipes of its own to the studio. Only Linux does this."""

import os
import socket
from contextlib import suppress
from typing import Any

from ...hook import move_journal
from ...patching import on_audit
from ..link import Link
from .randomness import Randomness


def address_of(pid: int) -> str:
    """All of 127.0.0.0/8 is loopback on Linux, and a process id has at most 22 bits."""
    return ".".join(map(str, (127, *(pid | 1 << 22).to_bytes(3, "big"))))


def _has_other_files(own: set[int]) -> bool:
    """Forks would share a file or a connection that users' code or a library keeps open."""
    others = set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2} - own
    return len(others) > 1  # The listing itself holds one.


def _has_other_threads(own: int) -> bool:
    if len(os.listdir("/proc/self/task")) == own:
        return False
    # Some libraries, such as OpenBLAS, end their threads for a fork. So this counts again after one.
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) > own


def _has_shared_memory() -> bool:
    """As a lock of `multiprocessing` has."""
    with open("/proc/self/maps", "rb") as mappings:
        return b" rw-s " in mappings.read()


def can_be_forked(own_files: set[int], own_threads: int = 1) -> bool:
    return not (_has_other_files(own_files) or _has_shared_memory() or _has_other_threads(own_threads))


class Forker:
    def __init__(self, link: Link, randomness: Randomness) -> None:
        self._link = link
        self._channel = int(os.environ.pop("STUDIO_CHANNEL", -1))
        """The socket on which a fork's descriptors arrive."""
        self._gateway = os.environ["OPENAI_BASE_URL"]
        self._randomness = randomness
        self._own_status = -1
        """Open for as long as this process lives, so that the studio learns of its end even without its parent."""
        self._status_pipes: dict[int, int] = {}
        """By the id of each fork that is running."""
        if self.is_available:
            os.set_inheritable(self._channel, False)
            on_audit(["socket.connect"], self._sign_connection)

    def _sign_connection(self, event: str, args: tuple[Any, ...]) -> None:
        """Connects to the gateway from this process's own loopback address, which is the quick way to be known."""
        if args[0].family != socket.AF_INET:
            return
        if self._gateway.startswith(f"http://{args[1][0]}:{args[1][1]}/"):
            with suppress(OSError):  # It is bound already.
                args[0].bind((address_of(os.getpid()), 0))

    @property
    def is_available(self) -> bool:
        return self._channel >= 0

    def is_safe(self) -> bool:
        own = {self._link.incoming, self._link.outgoing, self._channel, self._own_status}
        return self.is_available and can_be_forked(own.union(list(self._status_pipes.values())))

    def report_exits(self, *_: object) -> None:
        for pid in list(self._status_pipes):
            with suppress(ChildProcessError):  # A second signal has interrupted this handler, and done the work.
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    pipe = self._status_pipes.pop(pid)
                    with suppress(BrokenPipeError):
                        os.write(pipe, b"%d\n" % os.waitstatus_to_exitcode(status))
                    os.close(pipe)

    def fork(self) -> bool:
        """True in the new process."""
        with socket.socket(fileno=os.dup(self._channel)) as channel:
            channel.setblocking(True)  # Users' code may have set a default timeout.
            journal, descriptors, _, _ = socket.recv_fds(channel, 4096, 5)
        incoming, outgoing, errors, status, next_channel = descriptors
        self._randomness.remember()
        pid = os.fork()
        if pid:
            self._status_pipes[pid] = status
            for descriptor in (incoming, outgoing, errors, next_channel):
                os.close(descriptor)
            self.report_exits()
            return False
        os.setsid()
        self._link.move_to(incoming, outgoing, errors)
        for descriptor in {self._channel, self._own_status, *self._status_pipes.values()} - {-1}:
            os.close(descriptor)
        self._status_pipes.clear()
        self._channel = next_channel
        self._own_status = status
        os.set_inheritable(next_channel, False)
        os.set_inheritable(status, False)
        move_journal(os.fsdecode(journal))
        self._randomness.renew()
        os.write(status, b"pid %d\n" % os.getpid())
        return True
