"""The HTTP side of the gateway: it finds the conversation that a request belongs to, by its token or its process."""

import asyncio
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlencode
from weakref import WeakKeyDictionary

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from studio.agents.gateway.calls import Declaration
from studio.agents.gateway.connection import AgentConnection
from studio.agents.gateway.outages import ProviderFailed
from studio.domain import limits
from studio.domain.values import Json, decode, encode
from studio.inside.host.warm_start.forking import address_of
from studio.wire.base import Address, Wire
from studio.wire.errors import STREAMED_SO_FAR, is_refusal, refusal_body
from studio.wire.registry import WIRES

_KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key", "api-key")
_OPENROUTER = "/openrouter"
_NO_CONVERSATION = "this is not the token of a running conversation"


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


def _sender_among(pids: Collection[int], peer: tuple[str, int], gateway_port: int) -> int:
    """Which process a connection comes from, or 0. Forks share their parent's token, so this tells them apart.

    Python connects from `address_of` its id, and any other client is searched for.
    """
    host, port = peer
    for pid in pids:
        if address_of(pid) == host:
            return pid
    socket = _socket_at(host, port, gateway_port)
    return next((pid for pid in pids if socket and _holds(pid, socket)), 0)


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")


def _refuse(status: int, message: str) -> web.Response:
    """Every vendor's SDK finds the message here."""
    error = {"message": f"eval studio gateway: {message}", "type": "invalid_request_error", "code": status}
    return _json({"type": "error", "error": error}, status)


def _pass_on(failed: ProviderFailed) -> web.Response:
    failure = failed.failure
    response = _refuse(failure.status, failure.message)
    if failure.body is not None:
        response = _json(failure.body, failure.status)
    response.headers["x-should-retry"] = "false"  # The studio has retried it. Vendors' SDKs heed this.
    return response


def _note_what_is_relayed(request: web.Request, wire: Wire, address: Address) -> None:
    for name in wire.relayed_headers:
        if name in request.headers:
            address.headers[name] = ",".join(request.headers.getall(name))
    if query := {name: request.query[name] for name in wire.relayed_query if name in request.query}:
        address.query = f"?{urlencode(query)}"


def _read_declaration(data: bytes) -> Declaration:
    body = decode(data or b"{}")
    return msgspec.convert({"replaced": body} if isinstance(body, list) else body, Declaration)


@web.middleware
async def _allow_hanging_up(request: web.Request, handler: Handler) -> web.StreamResponse:
    """An agent may be stopped halfway through a request, and the server would print a traceback for that."""
    try:
        return await handler(request)
    except ConnectionError:
        return _refuse(400, "the request was cut off")


class Gateway:
    def __init__(self) -> None:
        self._connections: dict[str, AgentConnection] = {}
        self._reservations: dict[str, Declaration] = {}
        self._forks: dict[str, dict[AgentConnection, Callable[[], int]]] = {}
        """For a token that forks share, the process id of each conversation."""
        self._senders: WeakKeyDictionary[asyncio.BaseTransport, int] = WeakKeyDictionary()
        self._starting = asyncio.Lock()
        application = web.Application(client_max_size=4 * limits.REPLY_BYTES, middlewares=[_allow_hanging_up])
        application.router.add_put("/tools/{token}", self._handle_tools)
        application.router.add_put("/tools/{token}/{name:.+}", self._handle_tools)
        application.router.add_post("/tools/{token}/{name:.+}", self._handle_tools)
        application.router.add_route("*", "/{path:.*}", self._handle_model)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)

    async def address(self) -> str:
        """Starts the server, if it is not yet up."""
        async with self._starting:
            if not self._runner.sites:
                await self._runner.setup()
                await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        if self._runner.sites:
            await self._runner.cleanup()

    @contextmanager
    def admit(self, token: str, connection: AgentConnection) -> Iterator[None]:
        """Has a token lead to a conversation, for as long as that lasts."""
        self._connections[token] = connection
        try:
            yield
        finally:
            del self._connections[token]
            connection.close()

    @contextmanager
    def reserve(self, token: str) -> Iterator[Declaration]:
        """Gathers the tools that a process declares before it has a conversation. Nothing else is served to it."""
        self._reservations[token] = Declaration()
        try:
            yield self._reservations[token]
        finally:
            del self._reservations[token]

    @contextmanager
    def admit_fork(self, token: str, pid: Callable[[], int], connection: AgentConnection) -> Iterator[None]:
        """As `admit`, for a token that other forks may hold too. The id changes if a fork takes over."""
        forks = self._forks.setdefault(token, {})
        forks[connection] = pid
        try:
            yield
        finally:
            del forks[connection]
            if not forks:
                del self._forks[token]

    def _connection_for(self, token: str, request: web.Request) -> AgentConnection | None:
        transport = request.transport
        if token not in self._forks or transport is None:
            return self._connections.get(token)
        forks = {pid(): connection for connection, pid in self._forks[token].items()}
        if transport not in self._senders:
            port = transport.get_extra_info("sockname")[1]
            self._senders[transport] = _sender_among(forks, transport.get_extra_info("peername"), port)
        return forks.get(self._senders[transport])

    def _connection_of(self, request: web.Request) -> AgentConnection | None:
        tokens = [request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        tokens.append(request.query.get("key", ""))
        return next(filter(None, (self._connection_for(token, request) for token in tokens)), None)

    async def _handle_model(self, request: web.Request) -> web.Response:
        data = await request.read()
        connection = self._connection_of(request)
        if connection is None:
            return _refuse(401, f"{_NO_CONVERSATION}. Take the key from the environment, or from the context")
        try:
            for wire in WIRES.values() if request.method == "POST" else ():
                address = wire.read_address(request.path.removeprefix(_OPENROUTER), data)
                if address is None:
                    continue
                if request.path.startswith(_OPENROUTER):
                    address.vendor = "openrouter"
                address.meant_for = request.headers.get("x-studio-meant-for", "")
                _note_what_is_relayed(request, wire, address)
                if address.side_path:
                    return _json(await connection.serve(connection.answer_side_path(wire, address, data)))
                body = await connection.serve(connection.answer(wire, address, data, lambda: request.transport is None))
                if is_refusal(body) and not (address.streams and STREAMED_SO_FAR in body):
                    return _json(refusal_body(body), 400)
                if address.streams:
                    return web.Response(body=wire.write_stream(body), content_type="text/event-stream")
                return _json(body)
        except ProviderFailed as failed:
            return _pass_on(failed)
        except Exception as error:
            return _refuse(400, str(error))  # A 400, so that the agent's client does not retry.
        return _refuse(404, f"{request.method} {request.path} is not served")

    async def _handle_tools(self, request: web.Request) -> web.Response:
        data = await request.read()
        token = request.match_info["token"]
        name = request.match_info.get("name")
        connection = self._connection_for(token, request)
        try:
            if connection is None:
                if name is not None or token not in self._reservations:
                    return _json({"error": _NO_CONVERSATION}, 401)
                self._reservations[token].add(_read_declaration(data))
            elif name is None:
                connection.declare(_read_declaration(data))
            elif request.method == "PUT":
                connection.calls.report(decode(data or b"{}"))
            else:
                args = decode(data or b"{}")
                running = partial(connection.calls.run, name, args, delegates="delegates" in request.query)
                return _json(await connection.serve(connection.forwarder.run_tool(name, args, running)))
        except Exception as error:
            return _json({"error": str(error)}, 400)
        return _json({})
