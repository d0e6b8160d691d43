"""Libraries that connect in C, where no audit event is raised. Each is watched once it has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Protocol
from urllib.parse import urlsplit

from .patching import after_import

_KINDS_OF_CALL = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_INTERCEPTS = ("intercept_unary_unary", "intercept_unary_stream", "intercept_stream_unary", "intercept_stream_stream")


class _Observer(Protocol):
    def check_name(self, host: Any) -> None: ...
    def remember(self, host: Any, found: Any) -> Any: ...
    def check_connection(self, connection: Any, host: Any, port: int) -> None: ...


def _watch_uvloop(uvloop: Any, observer: _Observer) -> None:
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


def _watch_windows_loop(events: Any, observer: _Observer) -> None:
    real = events.IocpProactor.connect

    def connect(proactor: Any, connection: Any, address: Any) -> Any:
        observer.check_connection(None, *address[:2])
        return real(proactor, connection, address)

    events.IocpProactor.connect = connect


def _interceptors(grpc: Any, target: str, observer: _Observer) -> list[Any]:
    """A channel connects only when it is used, so each call is checked. `grpc.aio` awaits what these give."""

    def intercept(interceptor: Any, proceed: Any, *call: Any) -> Any:
        if not target.startswith("unix"):
            with suppress(ValueError):
                url = urlsplit("//" + target.rpartition("/")[2])
                observer.check_connection(None, url.hostname, url.port or 443)
        return proceed(*call)

    methods = dict.fromkeys(_INTERCEPTS, intercept)
    return [type("Backstop", (getattr(grpc, f"{kind}ClientInterceptor"),), methods)() for kind in _KINDS_OF_CALL]


def _watch_grpc(grpc: Any, observer: _Observer) -> None:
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


_WATCHERS: dict[str, Callable[[Any, _Observer], None]] = {
    "uvloop": _watch_uvloop,
    "grpc": _watch_grpc,
    "asyncio.windows_events": _watch_windows_loop,
}


def watch_native_clients(observer: _Observer) -> None:
    def watch(name: str) -> None:
        with suppress(AttributeError):  # It is a module of the user's own with that name.
            _WATCHERS[name](sys.modules[name], observer)

    after_import(_WATCHERS, watch)
