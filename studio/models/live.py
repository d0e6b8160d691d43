"""Live calls: retries, rate limits, and giving up on a model that is down."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from studio.domain.problems import StudioError
from studio.domain.providers import Provider, Route
from studio.domain.redaction import MASK
from studio.domain.usage import Usage
from studio.models.faults import ProviderFault, status_fault
from studio.models.messages import BadReply, Reply
from studio.models.prices import listed_cost
from studio.models.request import Request
from studio.models.spending import Budget, RunState
from studio.models.throttle import Throttle
from studio.store.stored_reply import StoredReply

if TYPE_CHECKING:
    from studio.models.transport import Transport

_LONGEST_WAIT = 120.0
_RATE_LIMIT_PATIENCE = 90.0
_FAILURES_UNTIL_DOWN = 32
_WEIGHT_OF_A_429 = 8  # Each one pauses every request, so they must not be waited out one by one.
# A shorter "key", such as `ollama`, is a placeholder and may well be a word of the reply.
_REAL_KEY_LENGTH = 12


class Abandoned(Exception):
    """Nobody waits for the reply any more, so the request is not sent."""


@dataclass(slots=True)
class Waiters:
    """Who waits for a reply."""

    usage: Usage
    """Of the fixture that asked first. It takes note of requests that get no answer."""
    size: int = 0
    on_text: Callable[[str], None] | None = None
    """Gets the text so far, as it streams."""


def _without_echoed_key(body: bytes, provider: Provider) -> bytes:
    """A reply is stored as it came, so a server that repeats its key would put that in the store."""
    for secret in provider.secrets:
        if len(secret) >= _REAL_KEY_LENGTH:
            body = body.replace(secret.encode(), MASK.encode())
    return body


class LiveCalls:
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
        retries = stalls = 0
        while True:
            began = time.monotonic()
            streams = waiters.on_text is not None and route.label not in self._cannot_stream
            try:
                async with throttle:
                    answered = await self._attempt(transport, request, run, waiters, streams)
            except ProviderFault as error:
                fault = error
            except StudioError as refusal:
                if fault:
                    raise StudioError(f"{route.label}: {fault.message}; the retry was {refusal}") from None
                raise
            else:
                throttle.speed_up()
                run.last_reply_at[route.label] = time.monotonic()
                run.failures_in_a_row[route.label] = 0
                return answered
            if streams and fault.status == 400 and "stream" in fault.message.lower():
                self._cannot_stream.add(route.label)
                continue
            # A model that is answering others, or lately has, is only pacing us.
            last_reply = run.last_reply_at.get(route.label, float("-inf"))
            is_moving = fault.rate_limited and (throttle.is_busy or last_reply > began)
            is_pacing = is_moving or (fault.rate_limited and began - last_reply < _RATE_LIMIT_PATIENCE)
            retries += not (is_pacing and is_last)
            stalls = 0 if is_moving else min(stalls + 1, 6)
            wait = 0.125 * 2**stalls * random.uniform(0.75, 1.25) if fault.retry_after is None else fault.retry_after
            if wait > _LONGEST_WAIT:
                fault = replace(fault, lasting=True, message=f"{fault.message} (it asks to wait {wait:.0f} s)")
            if fault.rate_limited and not fault.lasting:
                throttle.back_off(wait)
            if fault.lasting or not fault.transient or retries > route.max_retries:
                self._note_failure(route.label, fault, run)
                raise fault
            await asyncio.sleep(wait)

    @staticmethod
    def _note_failure(model: str, fault: ProviderFault, run: RunState) -> None:
        run.failures_in_a_row[model] += _WEIGHT_OF_A_429 if fault.rate_limited else fault.transient
        if fault.lasting or fault.unreachable or run.failures_in_a_row[model] >= _FAILURES_UNTIL_DOWN:
            run.down.setdefault(model, fault)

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
        try:
            with self._budget.in_flight(route):
                body = await transport.send(request, on_text if streams else None)
            body = _without_echoed_key(body, route.provider)
            latency_ms = round((time.perf_counter() - started) * 1000)
            reply = request.read(body)
        except ProviderFault as fault:
            if fault.may_be_billed:
                self._note_unanswered(route, waiters)
            raise
        except BadReply as error:
            if error.status in (401, 402, 403, 404):
                raise status_fault(route, error.status, {}, str(error)) from None
            if not error.status:
                self._note_unanswered(route, waiters)
            raise ProviderFault(f"status 200, but {error}", transient=True) from None
        return reply, StoredReply(body, latency_ms, listed_cost(route, reply), round(time.time(), 3))

    def _note_unanswered(self, route: Route, waiters: Waiters) -> None:
        for usage in (waiters.usage, self._budget.usage):
            usage.add_unanswered(is_paid=not route.provider.spec.free)
