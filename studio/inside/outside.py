"""Notes the connections that an agent makes and the programs that it starts, and shows each host to the backstop.

Some libraries connect in C, where no audit event is raised. Each of those is watched once it has been imported.
"""

from __future__ import annotations

import os
import re
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from .backstop import Backstop, is_address
from .files import JournalWriter
from .origins import follow_into_threads, stack
from .patching import after_import, on_audit

_KINDS_OF_CALL = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_INTERCEPTS = ("intercept_unary_unary", "intercept_unary_stream", "intercept_stream_unary", "intercept_stream_stream")
_SENDING = {"socket.sendto", "socket.sendmsg"}
_LOOKING_UP = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}
_STARTING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"}
_ASKING_ABOUT_THE_SYSTEM = {"platform", "ctypes.util", "uuid"}
_FORKING = f"{__package__}.host.warm_start.forking"
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_ASKING_A_PROXY = rb"CONNECT (\S+)|[A-Z]+ \w+://([^/\s]+)"


def _is_asking_about_the_system() -> bool:
    """Vendors' SDKs have the standard library run `uname`, for a header."""
    return any(frame.f_globals.get("__name__") in _ASKING_ABOUT_THE_SYSTEM for frame in stack())


def _name(host: Any) -> str:
    return os.fsdecode(host).lower().rstrip(".") if isinstance(host, (str, bytes)) else ""


def _proxies() -> list[tuple[str, int, str]]:
    """The host, port and scheme of each."""
    found = []
    for value in filter(None, map(os.environ.get, _PROXY_VARIABLES)):
        with suppress(ValueError):
            url = urlsplit(value if "://" in value else f"http://{value}")
            found.append((url.hostname or "", url.port or 80, url.scheme))
    return found


def _before_each_send(connection: Any, check: Callable[[Any], None]) -> None:
    """Sending raises no audit event, so this one socket gets a class of its own."""

    def checked(method: str) -> Callable[..., Any]:
        real = getattr(connection.__class__, method)

        def send(self: Any, data: Any, *args: Any) -> Any:
            check(data)
            return real(self, data, *args)

        return send

    methods = {"__slots__": (), "send": checked("send"), "sendall": checked("sendall")}
    try:
        connection.__class__ = type("socket", (connection.__class__,), methods)
    except TypeError:  # It is a bare `_socket.socket`, as gevent's are.
        check(None)


class OutsideObserver:
    def __init__(self, journal: JournalWriter, rules: dict[str, Any], offline: bool) -> None:
        self._journal = journal
        self._backstop = Backstop(journal, rules, offline)
        self._gateway = os.environ.get("OPENAI_BASE_URL", "")
        self._proxy_addresses: dict[str, str] = {}
        """The name of each proxy that has been looked up, by its address."""

    def start(self) -> None:
        on_audit(["socket.connect", *_SENDING, *_LOOKING_UP, *_STARTING], self._audit)
        follow_into_threads()
        _watch_native_clients(self)
        self._watch_look_ups()
        for method in ("connect", "connect_ex", "sendto"):
            self._check_before(method)

    def _watch_look_ups(self) -> None:
        look_up = socket.getaddrinfo

        def getaddrinfo(host: Any, *args: Any, **keywords: Any) -> Any:
            self.check_name(host)  # gevent's resolver raises no audit event.
            return self.remember(host, look_up(host, *args, **keywords))

        socket.getaddrinfo = getaddrinfo

    def remember(self, host: Any, found: Any) -> Any:
        name = _name(host)
        if name:
            self._backstop.remember(name, found)
        if self._is_proxy(name):
            self._proxy_addresses.update((each[4][0], name) for each in found)
        return found

    def _check_before(self, method: str) -> None:
        """These methods look a name up before they raise their audit event."""
        real = getattr(socket.socket, method)

        def checked(connection: socket.socket, *args: Any) -> Any:
            if args and isinstance(args[-1], tuple) and connection.family in _INTERNET:
                self.check_name(args[-1][0])
            return real(connection, *args)

        setattr(socket.socket, method, checked)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "socket.connect" or (event in _SENDING and args[1] is not None):
            if args[0].family not in _INTERNET:
                self._journal.note("connected")
            elif event == "socket.connect":
                self.check_connection(args[0], *args[1][:2])
            else:
                self._check_address(_name(args[1][0]), args[1][1])
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            self.check_name(args[0])
        elif event == "socket.gethostbyaddr":
            self._check_reverse_look_up(args[0])
        elif event == "socket.getnameinfo":
            self._check_reverse_look_up(args[0][0])
        elif event == "os.fork" and sys._getframe(2).f_globals.get("__name__") == _FORKING:
            return
        elif event in _STARTING and not _is_asking_about_the_system():
            self._journal.note("spawned")

    def _is_proxy(self, name: str) -> bool:
        return not self._backstop.offline and any(name == host for host, _, _ in _proxies())

    def check_name(self, host: Any) -> None:
        name = _name(host)
        if not is_address(name) and not self._is_proxy(name):
            self._backstop.check(name)

    def _check_reverse_look_up(self, host: Any) -> None:
        """It reaches nothing but the resolver, and `getfqdn` does without it."""
        if self._backstop.offline and not self._backstop.is_local(_name(host)):
            raise socket.herror(1, "the studio is offline")

    def _check_address(self, host: str, port: int) -> None:
        self._backstop.check(host, port)
        self._journal.note("connected")

    def _proxy_scheme(self, host: str, port: int) -> str | None:
        is_local = self._backstop.is_local
        for name, proxy_port, scheme in _proxies():
            is_remote_match = name == self._proxy_addresses.get(host, host) and not self._backstop.offline
            if port == proxy_port and (is_remote_match or (is_local(host) and is_local(name))):
                return scheme
        return None

    def check_connection(self, connection: Any, host: Any, port: int) -> None:
        host = _name(host)
        if self._gateway.startswith(f"http://{host}:{port}/"):
            return
        if connection and connection.type == socket.SOCK_DGRAM:
            self._check_datagrams(connection, host, port)
        elif scheme := self._proxy_scheme(host, port):
            self._check_proxy(connection if scheme == "http" else None)
        else:
            self._check_address(host, port)

    def _check_datagrams(self, connection: Any, host: str, port: int) -> None:
        """Connecting sends nothing, and is how a program learns its own address."""

        def check_datagram(data: Any) -> None:
            if data is not None:
                self._check_address(host, port)

        self._journal.note("connected")
        _before_each_send(connection, check_datagram)

    def _check_proxy(self, connection: Any) -> None:
        """What counts is where the proxy leads. `connection` is None if that cannot be read from it."""

        def check_request(data: Any) -> None:
            if data is None:
                self._check_address("proxy", 0)
            elif request := re.match(_ASKING_A_PROXY, bytes(data[:2000])):
                url = urlsplit("//" + (request[1] or request[2]).decode("latin-1"))
                self._check_address(_name(url.hostname), url.port or 80)

        if connection:
            _before_each_send(connection, check_request)
        else:
            check_request(None)


def _watch_uvloop(uvloop: Any, observer: OutsideObserver) -> None:
    look_up = uvloop.Loop.getaddrinfo
    connect = uvloop.Loop.create_connection

    async def getaddrinfo(loop: Any, host: Any, *args: Any, **keywords: Any) -> Any:
        observer.check_name(host)
        return observer.remember(host, await look_up(loop, host, *args, **keywords))

    async def create_connection(
        loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **keywords: Any
    ) -> Any:
        if host is not None:
            observer.check_connection(None, host, port)
        return await connect(loop, protocol_factory, host, port, **keywords)

    uvloop.Loop.getaddrinfo = getaddrinfo
    uvloop.Loop.create_connection = create_connection


def _watch_windows_loop(events: Any, observer: OutsideObserver) -> None:
    real = events.IocpProactor.connect

    def connect(proactor: Any, connection: Any, address: Any) -> Any:
        observer.check_connection(None, *address[:2])
        return real(proactor, connection, address)

    events.IocpProactor.connect = connect


def _interceptors(grpc: Any, target: str, observer: OutsideObserver) -> list[Any]:
    """A channel connects only when it is used, so each call is checked. `grpc.aio` awaits what these give."""

    def intercept(interceptor: Any, proceed: Any, *call: Any) -> Any:
        if not target.startswith("unix"):
            with suppress(ValueError):
                url = urlsplit("//" + target.rpartition("/")[2])
                observer.check_connection(None, url.hostname, url.port or 443)
        return proceed(*call)

    methods = dict.fromkeys(_INTERCEPTS, intercept)
    return [type("Backstop", (getattr(grpc, f"{kind}ClientInterceptor"),), methods)() for kind in _KINDS_OF_CALL]


def _watch_grpc(grpc: Any, observer: OutsideObserver) -> None:
    def watched(open_channel: Any) -> Any:
        @wraps(open_channel)
        def open_watched(target: str, *args: Any, **keywords: Any) -> Any:
            channel = open_channel(target, *args, **keywords)
            return grpc.intercept_channel(channel, *_interceptors(grpc, target, observer))

        return open_watched

    def watched_async(open_channel: Any) -> Any:
        @wraps(open_channel)
        def open_watched(target: str, *args: Any, interceptors: Any = None, **keywords: Any) -> Any:
            interceptors = [*_interceptors(grpc.aio, target, observer), *(interceptors or ())]
            return open_channel(target, *args, interceptors=interceptors, **keywords)

        return open_watched

    for name in ("secure_channel", "insecure_channel"):
        setattr(grpc, name, watched(getattr(grpc, name)))
        setattr(grpc.aio, name, watched_async(getattr(grpc.aio, name)))


_WATCHERS: dict[str, Callable[[Any, OutsideObserver], None]] = {
    "uvloop": _watch_uvloop,
    "grpc": _watch_grpc,
    "asyncio.windows_events": _watch_windows_loop,
}


def _watch_native_clients(observer: OutsideObserver) -> None:
    def watch(name: str) -> None:
        with suppress(AttributeError):  # It is a module of the user's own with that name.
            _WATCHERS[name](sys.modules[name], observer)

    after_import(_WATCHERS, watch)
