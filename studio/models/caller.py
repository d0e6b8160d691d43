"""Answers a request from the store, from an identical request in flight, or from a list of models."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeVar

import msgspec

from studio.domain.events import ModelCall, Purpose, RequestRef
from studio.domain.problems import OFFLINE_MISS, Problem, StudioError
from studio.domain.providers import Route
from studio.domain.usage import Usage
from studio.domain.values import encode
from studio.models.faults import ProviderFault
from studio.models.live import Abandoned, LiveCalls, Waiters, Warming
from studio.models.request import Request
from studio.models.retries import Place
from studio.models.spending import (
    DECLINED,
    NOT_RUN,
    Budget,
    PaymentNeeded,
    RunState,
    cache_saving,
    payee_of,
    stated_cost,
)
from studio.store.claims import Claims
from studio.store.database import check_room
from studio.store.replies import Replies, RequestPart
from studio.store.stored_reply import StoredReply
from studio.wire.values import BadReply, Reply

T = TypeVar("T")

_CLAIM_POLL_SECONDS = 0.02


@dataclass(slots=True)
class Notes:
    """What one conversation's replay needs beside replies. A note is stored, exported and pruned like a reply."""

    replies: Replies
    fixture: str
    run: RunState
    is_read_only: bool

    def find(self, key: str) -> StoredReply | None:
        """The reply or the note that this run may replay."""
        if not self.run.may_replay(key):
            return None
        return self.replies.find(key, self.fixture)

    def read(self, key: str, kind: type[T]) -> T | None:
        stored = self.find(key)
        try:
            return msgspec.json.decode(stored.body, type=kind) if stored else None
        except msgspec.DecodeError as error:
            raise StudioError(f"what is stored under the key {key} is damaged: {error}. Run fresh") from None

    def keep(self, key: str, note: msgspec.Struct) -> None:
        if not self.is_read_only:
            stored = StoredReply(encode(note), 0, 0.0, round(time.time(), 3), frozenset())
            self.replies.put(RequestRef(key, "", ""), [], stored, self.fixture)


class CallError(StudioError):
    """No model of the list gave a reply."""

    def __init__(self, message: str | Problem, request: RequestRef, fault: ProviderFault | None = None) -> None:
        super().__init__(message)
        self.request = request
        self.fault = fault
        """That of the last model that was asked, if any was."""


@dataclass(slots=True)
class CallContext:
    """One conversation's side of its calls."""

    fixture: str
    """The key of its case."""
    trial: int
    run: RunState
    streamer: Callable[[], Callable[[str], None] | None]
    """Gives a listener for streamed text, while the fixture is on screen."""
    unanswered: Usage
    """Takes note of its requests that got no answer, which no event shows."""
    saved_parts: set[str] = field(default_factory=set)
    number: int = field(default_factory=count().__next__)

    @property
    def place(self) -> Place:
        """The newest run goes first, since the user waits for it. Within a run, the case that began first does."""
        return -self.run.number, self.number

    def unsaved(self, request: Request) -> list[RequestPart]:
        """The parts of a request that this conversation has not yet given to the store."""
        parts = []
        if request.head.id not in self.saved_parts:
            parts.append(request.head)
        for part in reversed(request.history):
            if part.id in self.saved_parts:
                break
            parts.append(part)
        self.saved_parts.update([part.id for part in parts])
        return parts


@dataclass(slots=True)
class CallPosition:
    """Where in its conversation a model call is made."""

    turn: int
    purpose: Purpose
    step: int

    def __str__(self) -> str:
        if self.purpose == "judge":
            return "the judge"
        if self.purpose == "user":
            return "the simulated user"
        if self.purpose == "step":
            return f"turn {self.turn + 1}, step {self.step + 1}"
        return f"turn {self.turn + 1}, {self.purpose} call"


@dataclass(slots=True)
class Answer:
    """A reply, with the event that records it."""

    reply: Reply
    event: ModelCall
    route: Route | None = None
    body: bytes = b""
    """As the provider sent it. Empty for a reply that was scripted or edited."""


class _Obtained(NamedTuple):
    rank: int
    """The place in the list of the model that answered."""
    stored: StoredReply
    bought: Reply | None = None
    """The reply as it was read, if it was bought just now."""


@dataclass(slots=True)
class _Flight:
    """A live call, shared by all who make the same request meanwhile."""

    waiters: Waiters
    task: asyncio.Task[_Obtained]
    is_counted: bool = False
    """One of those who wait has counted it as their live call."""


def _answer(requests: list[Request], outcome: _Obtained, position: CallPosition) -> Answer:
    request = requests[outcome.rank]
    stored = outcome.stored
    try:
        reply = outcome.bought or request.read(stored.body)
    except BadReply as error:
        raise CallError(f"the stored reply for {position} is damaged: {error}. Run fresh", request.ref) from None
    cost = stated_cost(request.route, reply)
    event = ModelCall(
        turn=position.turn,
        purpose=position.purpose,
        step=position.step,
        model=request.route.label,
        text=reply.message.text,
        finish=reply.finish,
        replayed=outcome.bought is None,
        fallback=outcome.rank > 0,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cost=stored.cost if cost is None else cost,
        latency_ms=stored.latency_ms,
        request=request.ref,
        recorded_at=stored.made_at,
    )
    if outcome.bought:
        event.cached_tokens = reply.cached_tokens
        event.cache_saving = cache_saving(request.route, reply)
    return Answer(reply, event, request.route, stored.body)


def _may_stand_in(stored: StoredReply, earlier: list[Request], run: RunState) -> bool:
    """Whether the models before this reply's had failed when it was used."""
    if stored.stood_in_for is None:
        # Release 0.1.0 did not record that. Offline they cannot be asked, and its exports must still replay.
        return run.offline or not earlier
    return all(request.ref.key in stored.stood_in_for for request in earlier)


class ModelCaller:
    def __init__(self, replies: Replies, live: LiveCalls, budget: Budget) -> None:
        self._replies = replies
        self._live = live
        self._budget = budget
        self._claims = Claims(replies.database.path.parent)
        self._warming = Warming()
        self._flights: dict[tuple[str, ...], _Flight] = {}

    @property
    def in_flight(self) -> list[asyncio.Task[_Obtained]]:
        return [flight.task for flight in self._flights.values()]

    async def ask(self, requests: list[Request], context: CallContext, position: CallPosition) -> Answer:
        """`requests` has one for each model of a list, in the order of falling back."""
        outcome = self._replay(requests, context)
        if outcome is None and any(request.former for request in requests):
            formers = [request.former or request for request in requests]
            if outcome := self._replay(formers, context):
                requests = formers
        outcome = outcome or await self._join_flight(requests, context, position)
        answer = _answer(requests, outcome, position)
        if answer.event.replayed:
            self._budget.note(answer.event)
        return answer

    def notes(self, context: CallContext, *, is_read_only: bool) -> Notes:
        return Notes(self._replies, context.fixture, context.run, is_read_only)

    def still_replays(self, call: ModelCall, fixture: str) -> bool:
        """Whether no newer reply has taken the place of this one."""
        if call.request is None:
            return True
        stored = self._replies.find(call.request.key, fixture)
        return stored is not None and stored.made_at == call.recorded_at

    def _find(self, request: Request, context: CallContext) -> StoredReply | None:
        if not context.run.may_replay(request.ref.key):
            return None
        return self._replies.find(request.ref.key, context.fixture)

    def _replay(self, requests: list[Request], context: CallContext) -> _Obtained | None:
        """The newest reply that may answer. A fresh run's fallback is newer than what the first model once said."""
        outcomes = []
        for rank, request in enumerate(requests):
            stored = self._find(request, context)
            if stored and _may_stand_in(stored, requests[:rank], context.run):
                outcomes.append(_Obtained(rank, stored))
        if not outcomes:
            return None
        newest = max(outcomes, key=lambda outcome: outcome.stored.recorded_at or 0)
        if newest.stored.is_exported:
            self._replies.put_request(context.unsaved(requests[newest.rank]))
        return newest

    async def _join_flight(self, requests: list[Request], context: CallContext, position: CallPosition) -> _Obtained:
        keys = tuple([request.ref.key for request in requests])
        flight = self._flights.get(keys)
        if flight is None or flight.task.done():
            self._refuse_if_offline(requests, context, position)
            waiters = Waiters(context.unanswered, context.place)
            task = asyncio.create_task(self._fetch(requests, context, waiters, position))
            flight = self._flights[keys] = _Flight(waiters, task)
            task.add_done_callback(lambda done: self._land(keys, done))
        flight.waiters.size += 1
        if position.purpose not in ("judge", "user"):
            flight.waiters.on_text = context.streamer() or flight.waiters.on_text
        try:
            # A cancelled run leaves its request to finish into the store, since it is paid for.
            outcome = await asyncio.shield(flight.task)
        finally:
            flight.waiters.size -= 1
        context.run.fetched.add(keys[outcome.rank])
        if flight.is_counted:
            return outcome._replace(bought=None)
        flight.is_counted = True
        return outcome

    def _land(self, keys: tuple[str, ...], task: asyncio.Task[_Obtained]) -> None:
        if keys in self._flights and self._flights[keys].task is task:
            del self._flights[keys]
        if not task.cancelled():
            task.exception()  # Marks it as seen, for when nobody waits.

    def _refuse_if_offline(self, requests: list[Request], context: CallContext, position: CallPosition) -> None:
        if context.run.offline:
            model = requests[0].route.label
            self._replies.put_request(context.unsaved(requests[0]))
            raise CallError(f"{OFFLINE_MISS} of {model} for {context.fixture}, {position}", requests[0].ref)

    def _check_payment(self, route: Route, run: RunState) -> None:
        payee = payee_of(route)
        if payee is None:
            return
        check_room(self._replies.database)
        if trouble := self._replies.database.trouble:
            raise StudioError(f"{NOT_RUN}: a paid reply would be lost, since the studio {trouble}")
        if run.payees is None or payee in run.payees:
            return
        if run.declined:
            raise StudioError(DECLINED)
        raise PaymentNeeded(payee)

    @asynccontextmanager
    async def _claim(self, request: Request, waiters: Waiters) -> AsyncIterator[None]:
        """Waits while another process is buying this reply, but no longer than the request itself could take."""
        deadline = time.monotonic() + request.route.provider.spec.timeout
        while not (is_claimed := self._claims.take(request.ref.key)) and time.monotonic() < deadline:
            await asyncio.sleep(_CLAIM_POLL_SECONDS)
            if not waiters.size:
                raise Abandoned
        try:
            yield
        finally:
            if is_claimed:
                self._claims.release(request.ref.key)

    async def _fetch(
        self, requests: list[Request], context: CallContext, waiters: Waiters, position: CallPosition
    ) -> _Obtained:
        """Tries each model in turn."""
        failures = []
        last_fault = None
        for rank, request in enumerate(requests):
            try:
                async with self._claim(request, waiters):
                    return await self._fetch_from(rank, requests, context, waiters, position)
            except ProviderFault as fault:
                failures.append(f"{request.route.label}: {fault.message}")
                last_fault = fault
                if not fault.transient:
                    break
        self._replies.put_request(context.unsaved(request))
        message = "; then ".join(failures)
        if last_fault and (setting := last_fault.setting):
            advice = f"change `{setting.name}` at {setting.problem('').place}"
            raise CallError(setting.problem(f"{message} ({advice})"), request.ref, last_fault)
        raise CallError(message, request.ref, last_fault)

    async def _fetch_from(
        self, rank: int, requests: list[Request], context: CallContext, waiters: Waiters, position: CallPosition
    ) -> _Obtained:
        """The models before `rank` have just failed. Raises ProviderFault."""
        # Another process may have bought it while this one waited for the claim.
        if outcome := self._replay(requests, context):
            return outcome
        request = requests[rank]
        failed = frozenset(earlier.ref.key for earlier in requests[:rank])
        if rank and (stored := self._find(request, context)):
            outcome = _Obtained(rank, stored._replace(stood_in_for=failed | (stored.stood_in_for or failed)))
        else:
            self._check_payment(request.route, context.run)
            async with self._warming.turn_of(request):
                reply, stored = await self._live.call(request, context.run, waiters, request is requests[-1])
            if context.run.fresh:
                stored = self._newer_than_before(stored, requests, context)
            outcome = _Obtained(rank, stored._replace(stood_in_for=failed), reply)
            self._budget.note(_answer(requests, outcome, position).event)
        await asyncio.shield(self._replies.put(request.ref, context.unsaved(request), outcome.stored, context.fixture))
        return outcome

    def _newer_than_before(self, fresh: StoredReply, requests: list[Request], context: CallContext) -> StoredReply:
        """A fresh reply must win, even over one from a machine whose clock runs ahead."""
        times = [fresh.recorded_at or 0]
        with suppress(StudioError):
            replaced = filter(None, (self._replies.find(request.ref.key, context.fixture) for request in requests))
            times += [round((each.made_at or 0) + 0.001, 3) for each in replaced]
        return fresh._replace(recorded_at=max(times))
