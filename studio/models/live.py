"""Live calls to providers, and the order in which they go so as to use a provider's prompt cache."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING

from studio.domain.problems import StudioError
from studio.domain.providers import Provider, Route
from studio.domain.redaction import MASK
from studio.domain.usage import Usage
from studio.domain.values import decode, encode
from studio.models.faults import ProviderFault, reply_fault
from studio.models.request import Request
from studio.models.retries import Place, Retries, Throttle
from studio.models.spending import Budget, RunState, listed_cost
from studio.store.stored_reply import StoredReply
from studio.wire.values import BadReply, Reply

if TYPE_CHECKING:
    from studio.models.transport import Transport

# A shorter "key", such as `ollama`, is a placeholder and may well be a word of the reply.
_REAL_KEY_LENGTH = 12
_TRANSPORT = "studio.models.transport"

# Providers cache a prefix from about 1,024 tokens on, and keep it for five minutes after its last use.
_SHORTEST_CACHED_BYTES = 4000
_WARM_SECONDS = 270
# By then the provider has read the prompt, or else the leader is stuck and must not hold up the run.
_LONGEST_WAIT_SECONDS = 20

_Prefix = tuple[str, str, str]


class Abandoned(Exception):
    """Nobody waits for the reply any more, so the request is not sent."""


@dataclass(slots=True)
class Waiters:
    """Who waits for a reply."""

    usage: Usage
    """Of the fixture that asked first. It takes note of requests that get no answer."""
    place: Place
    size: int = 0
    on_text: Callable[[str], None] | None = None
    """Gets the text so far, as it streams."""


def without_echoed_key(body: bytes, provider: Provider) -> bytes:
    """A reply is stored as it came, so a server that repeats its key would put that in the store."""
    for secret in provider.secrets:
        if len(secret) >= _REAL_KEY_LENGTH:
            body = body.replace(secret.encode(), MASK.encode())
    return body


def _without_ids(request: Request) -> Request | None:
    """An agent's request without the ids that it took from replayed replies. None if it has none."""
    if request.data is None:
        return None
    body = decode(request.data)
    plain = request.wire.without_ids(body)
    if plain == body:
        return None
    return replace(request, data=encode(plain))


def load_transport_ahead() -> None:
    """Spares the first live call the half second in which the SDK loads. In a thread, so that saves still run."""
    if _TRANSPORT not in sys.modules:
        asyncio.get_running_loop().run_in_executor(None, import_module, _TRANSPORT)


class LiveCalls:
    """Sends requests, with one connection and one throttle for each provider."""

    def __init__(self, budget: Budget, concurrency: Callable[[], int]) -> None:
        self._budget = budget
        self._concurrency = concurrency
        self._connections: dict[Provider, tuple[Transport, Throttle]] = {}
        self._cannot_stream: set[str] = set()

    async def close(self) -> None:
        for transport, _ in self._connections.values():
            await transport.close()

    def _connection(self, provider: Provider) -> "tuple[Transport, Throttle]":
        if provider not in self._connections:
            if provider.key_variables and not provider.key:
                place = "beside its address, in .env" if provider.is_from_dotenv else "in the environment or in .env"
                raise ProviderFault(f"no key: set {provider.key_variables[0]}, {place}", lasting=True)
            if provider.key and not (provider.key.isascii() and provider.key.isprintable()):
                raise ProviderFault(f"{provider.key_variables[0]} holds a character that no key has", lasting=True)
            from studio.models.transport import Transport

            self._connections[provider] = Transport(provider), Throttle(self._concurrency())
        return self._connections[provider]

    async def call(self, request: Request, run: RunState, waiters: Waiters, is_last: bool) -> tuple[Reply, StoredReply]:
        """Raises ProviderFault. `is_last`: no other model stands behind this one."""
        route = request.route
        transport, throttle = self._connection(route.provider)
        fault = None
        retries = Retries(request, run, throttle, is_last)
        while True:
            began = time.monotonic()
            streams = request.streams
            if streams is None:
                streams = waiters.on_text is not None and route.label not in self._cannot_stream
            try:
                async with throttle.slot(waiters.place):
                    answered = await self._attempt(transport, request, run, waiters, streams)
            except ProviderFault as error:
                fault = error
            except StudioError as refusal:
                if fault:
                    raise StudioError(f"{route.label}: {fault.message}; the retry was {refusal}") from None
                raise
            else:
                retries.succeed()
                return answered
            if streams and request.streams is None and fault.refuses_streaming:
                self._cannot_stream.add(route.label)
            elif fault.forgot_an_item and (plain := _without_ids(request)):
                request = plain
            else:
                await asyncio.sleep(retries.wait_after(fault, began))

    async def _attempt(
        self, transport: "Transport", request: Request, run: RunState, waiters: Waiters, streams: bool
    ) -> tuple[Reply, StoredReply]:
        route = request.route
        if not waiters.size:
            raise Abandoned
        if down := run.down.get(route.label):
            raise replace(down, lasting=True)
        await self._budget.admit(route, run)
        so_far = ""

        def on_text(text: str) -> None:
            nonlocal so_far
            so_far += text
            if waiters.on_text:
                waiters.on_text(so_far)

        started = time.perf_counter()
        body = b""
        try:
            with self._budget.in_flight(route):
                body = await transport.send(request, on_text if streams else None)
            body = without_echoed_key(body, route.provider)
            latency_ms = round((time.perf_counter() - started) * 1000)
            reply = request.read(body)
        except (ProviderFault, BadReply) as error:
            fault = reply_fault(route, body, error) if isinstance(error, BadReply) else error
            if fault.may_be_billed:
                self._note_unanswered(route, waiters)
            raise fault from None
        return reply, StoredReply(body, latency_ms, listed_cost(route, reply), round(time.time(), 3))

    def _note_unanswered(self, route: Route, waiters: Waiters) -> None:
        for usage in (waiters.usage, self._budget.usage):
            usage.add_unanswered(is_paid=not route.provider.spec.free)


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
    """Lets one request fill a provider's prompt cache before the others with the same instructions go."""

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
