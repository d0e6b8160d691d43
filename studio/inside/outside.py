"""Notes the connections that an agent makes and the programs that it starts. Offline, it keeps it on this machine."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import sys
from types import FrameType
from typing import Any

from .journal import Journal

_SENDING = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKING_UP = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_STARTING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"}
_ASKING_ABOUT_THE_SYSTEM = {"platform", "ctypes.util", "uuid"}
_FORKING = f"{__package__}.host.forking"


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() in ("", "localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _is_asking_about_the_system() -> bool:
    """Vendors' SDKs have the standard library run `uname`, for a header."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in _ASKING_ABOUT_THE_SYSTEM:
            return True
        frame = frame.f_back
    return False


class OutsideObserver:
    def __init__(self, journal: Journal, offline: bool) -> None:
        self._journal = journal
        self._offline = offline
        self._gateway = os.environ.get("OPENAI_BASE_URL", "")
        self._refused_hosts = os.environ.get("STUDIO_REFUSED_HOSTS", "")
        self._names: dict[str, str] = {}
        """The name that each address was looked up by."""

    def start(self) -> None:
        sys.addaudithook(self._audit)
        self._remember_names()
        if self._offline:
            for method in ("connect", "connect_ex", "sendto", "sendmsg"):
                self._check_before(method)

    def _remember_names(self) -> None:
        look_up = socket.getaddrinfo

        def getaddrinfo(host: Any, *args: Any, **keywords: Any) -> Any:
            found = look_up(host, *args, **keywords)
            for *_, address in found:
                self._names[str(address[0])] = os.fsdecode(host or "")
            return found

        socket.getaddrinfo = getaddrinfo

    def _check_before(self, method: str) -> None:
        """These methods look a name up before they raise their audit event."""
        real = getattr(socket.socket, method, None)

        def checked(connection: socket.socket, *args: Any) -> Any:
            if args and isinstance(args[-1], tuple):
                self._check_address(args[-1])
            return real(connection, *args)  # type: ignore[misc]

        if real:
            setattr(socket.socket, method, checked)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _SENDING and args[1] is not None:
            self._check_address(args[1])
        elif event in _LOOKING_UP:
            self._check_host(args[0])
        elif event == "socket.getnameinfo":
            self._check_host(args[0][0])
        elif event == "os.fork" and sys._getframe(1).f_globals.get("__name__") == _FORKING:
            return
        elif event in _STARTING and not _is_asking_about_the_system():
            self._journal.note("spawned")

    def _check_address(self, address: Any) -> None:
        if isinstance(address, tuple):
            self._check_host(address[0])
            if self._gateway.startswith(f"http://{address[0]}:{address[1]}/"):
                return
        self._journal.note("connected")

    def _check_host(self, host: Any) -> None:
        if not isinstance(host, (str, bytes)) or _is_this_machine(os.fsdecode(host)):
            return
        name = os.fsdecode(host)
        self._journal.note("left", self._names.get(name, name))
        if re.fullmatch(self._refused_hosts, name):
            raise PermissionError(f"the studio refused a connection to {name}, which would be paid for")
        if self._offline:
            raise PermissionError(f"the studio is offline, so it refused a connection to {name}")
