"""Lets one request fill a provider's prompt cache before the others with the same instructions go."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from studio.models.request import Request

# Providers cache a prefix from about 1,024 tokens on, and keep it for five minutes after its last use.
_SHORTEST_CACHED_BYTES = 4000
_WARM_SECONDS = 270

_Prefix = tuple[str, str, str]


def _prefix_of(request: Request) -> _Prefix | None:
    """What a suite's requests share: the head and, where instructions are a message, that message."""
    provider = request.route.provider
    if request.side_path or (provider.spec.free and not request.wire.marks_the_cache):
        return None
    size = len(request.head.body)
    lead = ""
    if request.history and request.wire.is_instruction(request.history[0].body):
        size += len(request.history[0].body)
        lead = request.history[0].id
    return (provider.identity, request.head.id, lead) if size >= _SHORTEST_CACHED_BYTES else None


class Warming:
    def __init__(self) -> None:
        self._used_at: dict[_Prefix, float] = {}
        self._leaders: dict[_Prefix, asyncio.Event] = {}

    @asynccontextmanager
    async def turn_of(self, request: Request) -> AsyncIterator[None]:
        """Waits while another request is warming the same prefix. If that one fails, all the rest go at once."""
        prefix = _prefix_of(request)
        if prefix is None:
            yield
            return
        is_cold = time.monotonic() - self._used_at.get(prefix, float("-inf")) > _WARM_SECONDS
        is_leader = is_cold and prefix not in self._leaders
        if is_leader:
            self._leaders[prefix] = asyncio.Event()
        elif is_cold:
            await self._leaders[prefix].wait()
        try:
            yield
            self._used_at[prefix] = time.monotonic()
        finally:
            if is_leader:
                self._leaders.pop(prefix).set()
