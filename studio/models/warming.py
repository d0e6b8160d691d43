"""Lets one request fill a provider's prompt cache before the others with the same instructions go."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from studio.models.live import Abandoned
from studio.models.request import Request

# Providers cache a prefix from about 1,024 tokens on, and keep it for five minutes after its last use.
_SHORTEST_CACHED_BYTES = 4000
_WARM_SECONDS = 270
# By then the provider has read the prompt, or else the leader is stuck and must not hold up the run.
_LONGEST_WAIT_SECONDS = 20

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
    """Knows which prefixes are in a provider's cache, and which request is putting one there."""

    def __init__(self) -> None:
        self._used_at: dict[_Prefix, float] = {}
        self._leaders: dict[_Prefix, asyncio.Future[bool]] = {}
        """Each ends by telling whether its request was sent."""

    def _is_cold(self, prefix: _Prefix) -> bool:
        return time.monotonic() - self._used_at.get(prefix, float("-inf")) > _WARM_SECONDS

    async def _leads(self, prefix: _Prefix) -> bool:
        """Waits for the leader, if there is one. A leader that was never sent leaves its place to another."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                while self._is_cold(prefix):
                    if prefix not in self._leaders:
                        self._leaders[prefix] = asyncio.get_running_loop().create_future()
                        return True
                    if await asyncio.shield(self._leaders[prefix]):
                        break
        return False

    @asynccontextmanager
    async def turn_of(self, request: Request) -> AsyncIterator[None]:
        """Waits while another request is warming the same prefix. If that one fails, all the rest go at once."""
        prefix = _prefix_of(request)
        if prefix is None:
            yield
            return
        is_leader = await self._leads(prefix)
        was_sent = True
        try:
            yield
            self._used_at[prefix] = time.monotonic()
        except Abandoned:
            was_sent = False
            raise
        finally:
            if is_leader:
                self._leaders.pop(prefix).set_result(was_sent)
