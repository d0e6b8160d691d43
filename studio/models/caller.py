"""Answers a request from the store, from an identical request in flight, or from a list of models."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from studio.domain.events import ModelCall, Purpose, RequestRef
from studio.domain.problems import StudioError
from studio.loading.case import Route
from studio.models.faults import Fault
from studio.models.live import Audience, LiveCalls
from studio.models.messages import BadReply, Message, Reply, Setup
from studio.models.prices import stated_cost
from studio.models.request import Request, build_request
from studio.models.spending import DECLINED, Budget, PaymentNeeded, Round
from studio.store.exported import StoredReply
from studio.store.replies import Part, Replies


class CallError(StudioError):
    def __init__(self, message: str, request: RequestRef) -> None:
        super().__init__(message)
        self.request = request


@dataclass(slots=True)
class Asker:
    """One conversation's side of its calls."""

    fixture: str
    trial: int
    run: Round
    streamer: Callable[[], Callable[[str], None] | None]
    """Gives a listener for streamed text, while the fixture is on screen."""
    saved_parts: set[str] = field(default_factory=set)

    def unsaved(self, request: Request) -> list[Part]:
        parts = [] if request.head.id in self.saved_parts else [request.head]
        for part in reversed(request.history):
            if part.id in self.saved_parts:
                break
            parts.append(part)
        self.saved_parts.update([part.id for part in parts])
        return parts


@dataclass(slots=True)
class Place:
    turn: int
    purpose: Purpose
    step: int

    def __str__(self) -> str:
        if self.purpose == "judge":
            return "the judge"
        return f"turn {self.turn + 1}, " + (
            f"step {self.step + 1}" if self.purpose == "step" else f"{self.purpose} call"
        )


@dataclass(slots=True)
class Answer:
    reply: Reply
    event: ModelCall
    route: Route | None = None


@dataclass(slots=True)
class _Flight:
    audience: Audience
    task: "asyncio.Task[tuple[int, Reply, StoredReply]]"
    claimed: bool = False


def _answer(request: Request, reply: Reply, stored: StoredReply, place: Place, replayed: bool, rank: int) -> Answer:
    cost = stated_cost(request.route, reply)
    event = ModelCall(
        turn=place.turn,
        purpose=place.purpose,
        step=place.step,
        model=request.route.label,
        text=reply.message.text,
        finish=reply.finish,
        replayed=replayed,
        fallback=rank > 0,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cost=stored.cost if cost is None else cost,
        latency_ms=stored.latency_ms,
        request=request.ref,
    )
    return Answer(reply, event, request.route)


class Caller:
    def __init__(self, replies: Replies, live: LiveCalls, budget: Budget) -> None:
        self._replies, self._live, self._budget = replies, live, budget
        self._flights: dict[tuple[str, ...], _Flight] = {}

    @property
    def in_flight(self) -> "list[asyncio.Task[tuple[int, Reply, StoredReply]]]":
        return [flight.task for flight in self._flights.values()]

    async def ask(
        self, routes: list[Route], setup: Setup, messages: list[Message], asker: Asker, place: Place
    ) -> Answer:
        requests = [build_request(route, setup, messages, asker.trial) for route in routes]
        if found := self._stored(requests, asker):
            rank, stored = found
            try:
                answer = _answer(requests[rank], requests[rank].read(stored.body), stored, place, True, rank)
            except BadReply as error:
                raise CallError(
                    f"the stored reply for {place} is damaged: {error}. Run fresh", requests[rank].ref
                ) from None
            self._budget.note(answer.event)
            return answer
        keys = tuple([request.ref.key for request in requests])
        flight = self._flights.get(keys)
        if flight is None or flight.task.done():
            self._refuse_if_offline(requests, asker, place)
            audience = Audience()
            task = asyncio.create_task(self._fetch(requests, asker, audience, place))
            flight = self._flights[keys] = _Flight(audience, task)
            task.add_done_callback(lambda done: self._land(keys, done))
        flight.audience.size += 1
        if place.purpose != "judge":
            flight.audience.on_text = asker.streamer() or flight.audience.on_text
        try:
            # A cancelled run leaves its request to finish into the store, since it is paid for.
            rank, reply, stored = await asyncio.shield(flight.task)
        finally:
            flight.audience.size -= 1
        shared, flight.claimed = flight.claimed, True
        asker.run.fetched.add(keys[rank])
        answer = _answer(
            requests[rank], requests[rank].read(stored.body) if shared else reply, stored, place, shared, rank
        )
        if shared:
            self._budget.note(answer.event)
        return answer

    def _land(self, keys: tuple[str, ...], task: "asyncio.Task[tuple[int, Reply, StoredReply]]") -> None:
        if keys in self._flights and self._flights[keys].task is task:
            del self._flights[keys]
        if not task.cancelled():
            task.exception()  # Marks it as seen, for when nobody waits.

    def _stored(self, requests: list[Request], asker: Asker) -> tuple[int, StoredReply] | None:
        """The store comes before exported replies, since a fresh run changes only the store."""
        run = asker.run
        for rank, request in enumerate(requests):
            if (not run.fresh or request.ref.key in run.fetched) and (stored := self._replies.get(request.ref.key)):
                return rank, stored
        for rank, request in enumerate([] if run.fresh else requests):
            if stored := self._replies.exported.get(request.ref.key, asker.fixture):
                self._replies.put(request.ref, asker.unsaved(request), stored)
                return rank, stored
        return None

    def _refuse_if_offline(self, requests: list[Request], asker: Asker, place: Place) -> None:
        if asker.run.offline:
            model = requests[0].route.label
            self._replies.put(requests[0].ref, asker.unsaved(requests[0]), None)
            raise CallError(f"offline, with no stored reply of {model} for {asker.fixture}, {place}", requests[0].ref)

    def _check_payment(self, route: Route, run: Round) -> None:
        if route.provider.spec.free or (route.provider.key_variables and not route.provider.key):
            return
        if trouble := self._replies.database.trouble:
            raise StudioError(f"not run: a paid reply would be lost, since the studio {trouble}")
        if not run.may_pay:
            raise StudioError(DECLINED) if run.declined else PaymentNeeded(route.label)

    async def _fetch(
        self, requests: list[Request], asker: Asker, audience: Audience, place: Place
    ) -> tuple[int, Reply, StoredReply]:
        failures = []
        for rank, request in enumerate(requests):
            self._check_payment(request.route, asker.run)
            try:
                reply, stored = await self._live.call(request, asker.run, audience, request is requests[-1])
            except Fault as fault:
                failures.append(f"{request.route.label}: {fault.message}")
                if fault.transient:
                    continue
                break
            self._budget.note(_answer(request, reply, stored, place, False, rank).event)
            if asker.run.fresh and rank:
                self._replies.discard(earlier.ref.key for earlier in requests[:rank])
            await asyncio.shield(self._replies.put(request.ref, asker.unsaved(request), stored))
            return rank, reply, stored
        self._replies.put(request.ref, asker.unsaved(request), None)
        raise CallError("; then ".join(failures), request.ref)
