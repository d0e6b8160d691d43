"""The OpenAI-compatible server that an agent's own code calls as its model. It listens on loopback only."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from studio.agents.connection import AgentConnection
from studio.domain import limits
from studio.domain.values import decode, encode
from studio.wire.registry import WIRES

_WIRES_BY_PATH = {f"/v1{wire.path}": wire for wire in WIRES.values()}


def _refuse(status: int, message: str) -> web.Response:
    body = WIRES["chat"].write_error(status, f"eval studio gateway: {message}")
    return web.json_response(body, status=status)


class Gateway:
    def __init__(self) -> None:
        self._links: dict[str, AgentConnection] = {}
        self._starting = asyncio.Lock()
        application = web.Application(client_max_size=4 * limits.REPLY_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)

    async def base_url(self) -> str:
        async with self._starting:
            if not self._runner.sites:
                await self._runner.setup()
                await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def close(self) -> None:
        if self._runner.sites:
            await self._runner.cleanup()

    @contextmanager
    def admit(self, link: AgentConnection) -> Iterator[str]:
        """Gives a token that works for as long as the conversation lasts."""
        token = f"studio-{secrets.token_hex(24)}"
        self._links[token] = link
        try:
            yield token
        finally:
            del self._links[token]
            link.close()

    async def _handle(self, request: web.Request) -> web.Response:
        data = await request.read()
        link = self._links.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if link is None:
            return _refuse(401, "this is not the token of a running conversation. Make the client per conversation")
        if request.method != "POST" or (wire := _WIRES_BY_PATH.get(request.path)) is None:
            return _refuse(404, f"only POST {' and '.join(_WIRES_BY_PATH)} are served")
        try:
            body = decode(data)
            answer = await link.answer(wire, body)
        except Exception as error:
            return _refuse(400, str(error))  # A 400, so that the agent's client does not retry.
        if body.get("stream"):
            return web.Response(body=wire.write_stream(answer), content_type="text/event-stream")
        return web.Response(body=encode(answer), content_type="application/json")
