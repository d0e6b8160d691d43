"""Which process a connection comes from. Forks share their parent's token, and Linux tells them apart by this."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress

from studio.inside.host.forking import address_of


def _socket_at(host: str, port: int, gateway_port: int) -> str | None:
    """The name of the socket that leads from `port` to the gateway, as the owner's descriptors show it."""
    address = int.from_bytes(map(int, host.split(".")), sys.byteorder)
    with open("/proc/net/tcp") as table:
        for line in table:
            if f":{port:04X} " not in line:
                continue
            _, local, remote, *_, inode = line.split()[:10]
            if local == f"{address:08X}:{port:04X}" and remote.endswith(f":{gateway_port:04X}") and inode != "0":
                return f"socket:[{inode}]"
    return None


def _entries(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []  # The process has ended.


def _holds(pid: int, socket: str) -> bool:
    """Whether the process has that socket open, or one that it started has."""
    for descriptor in _entries(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if os.readlink(descriptor) == socket:
                return True
    for thread in _entries(f"/proc/{pid}/task"):
        with suppress(OSError), open(f"{thread}/children") as children:
            if any(_holds(int(child), socket) for child in children.read().split()):
                return True
    return False


def sender_among(pids: Collection[int], peer: tuple[str, int], gateway_port: int) -> int:
    """0 if it is none of them. Python connects from `address_of` its id, and any other client is searched for."""
    host, port = peer
    for pid in pids:
        if address_of(pid) == host:
            return pid
    socket = _socket_at(host, port, gateway_port)
    return next((pid for pid in pids if socket and _holds(pid, socket)), 0)
