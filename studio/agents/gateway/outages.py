"""Passes a provider's failure on to an agent's own code, and holds the conversation to a reply in its place."""

from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Struct

from studio.agents.gateway.incoming import Incoming
from studio.agents.processes.child import MustStartAgain
from studio.domain.events import CallFailed, ModelCall
from studio.domain.values import Json, decode
from studio.engine.conversation import Conversation
from studio.models.caller import CallError, Notes
from studio.models.live import without_echoed_key
from studio.models.request import Request, derived_key

_NO_ANSWER = 502
# More failures than this with no reply in between are an agent that retries for ever.
_MOST_OPEN = 50


class ProviderFailure(Struct):
    """What the agent is told. It is stored once a fallback has answered, and leads a replay to that fallback."""

    status: int
    message: str
    body: Json = None
    """The provider's own, if that is JSON in the agent's API."""


class ProviderFailed(Exception):
    def __init__(self, failure: ProviderFailure) -> None:
        self.failure = failure


@dataclass(eq=False)
class _Outage:
    incoming: Incoming
    request: Request
    failure: ProviderFailure
    is_replayed: bool
    rivals: list[ModelCall] = field(default_factory=list)
    """Replies to the same question under another prompt. One is a fallback's only if the user gets it."""


def _key_of(request: Request) -> str:
    return derived_key("failure", request.ref.key)


def _question(incoming: Incoming) -> str:
    said = [message.text for message in incoming.request.messages if message.role == "user"]
    return "".join(said[-1:]).strip()


def _role(incoming: Incoming) -> set[str] | str:
    """What tells one of an app's agents from another, whichever model it is put to."""
    return {tool.name for tool in incoming.request.prompt.tools} or incoming.instructions.strip()


def _failure(incoming: Incoming, request: Request, error: CallError) -> ProviderFailure:
    assert error.fault
    provider = request.route.provider
    message = without_echoed_key(str(error).encode(), provider).decode()
    failure = ProviderFailure(error.fault.status or _NO_ANSWER, message)
    if provider.spec.api == incoming.wire.api:
        with suppress(ValueError):
            failure.body = decode(without_echoed_key(error.fault.body.encode(), provider))
    return failure


class Outages:
    """The failures of one conversation that no reply has yet made up for."""

    def __init__(self, conversation: Conversation, notes: Notes) -> None:
        self._conversation = conversation
        self._notes = notes
        self._open: list[_Outage] = []
        self.replaced: set[str] = set()
        """The keys of failed requests that another request has answered for."""

    def open(self) -> list[_Outage]:
        return list(self._open)

    def replay(self, incoming: Incoming, request: Request) -> None:
        """Raises ProviderFailed if a failure is the newest that is stored for this request."""
        key = _key_of(request)
        stored = self._notes.find(key)
        if stored is None or key in self._notes.run.doubted:
            return
        reply = self._notes.find(request.ref.key)
        if reply and (reply.made_at or 0) >= (stored.made_at or 0):
            return
        failure = self._notes.read(key, ProviderFailure)
        assert failure
        conversation = self._conversation
        model = request.route.label
        conversation.record(CallFailed(conversation.turn.index, f"{failure.message} (replayed)", request.ref, model))
        raise self._pass_on(_Outage(incoming, request, failure, is_replayed=True))

    def take(self, incoming: Incoming, request: Request, error: CallError) -> Exception:
        """What to raise for a call that got no reply."""
        if error.fault is None or error.fault.is_of_the_setup:
            return error
        return self._pass_on(_Outage(incoming, request, _failure(incoming, request, error), is_replayed=False))

    def _pass_on(self, outage: _Outage) -> Exception:
        self._open.append(outage)
        return self._error() if len(self._open) > _MOST_OPEN else ProviderFailed(outage.failure)

    def note_answer(self, incoming: Incoming, call: ModelCall, earlier: list[_Outage]) -> None:
        """`earlier` were open when the request came. A reply to something else, such as an apology, ends none."""
        for outage in earlier:
            if outage not in self._open or _question(outage.incoming) != _question(incoming):
                continue
            if _role(outage.incoming) == _role(incoming):
                self._close(outage, call)
            else:
                outage.rivals.append(call)

    def _close(self, outage: _Outage, call: ModelCall) -> None:
        self._open.remove(outage)
        if call.request == outage.request.ref:
            return  # A retry, whose reply a replay gets at once.
        self.replaced.add(outage.request.ref.key)
        call.fallback |= call.model != outage.request.route.label
        key = _key_of(outage.request)
        if key not in call.notes:
            call.notes += (key,)
        if not outage.is_replayed:
            self._notes.keep(key, outage.failure)

    def settle(self, output: str) -> None:
        """Raises if a failure is still open when the agent has given `output`, whatever it made of that failure."""
        for outage in self.open():
            for call in outage.rivals:
                if call.text.strip() and call.text.strip() in output and call.model != outage.request.route.label:
                    self._close(outage, call)
                    break
        if self._open:
            raise self._error()

    def _error(self) -> Exception:
        run = self._notes.run
        replayed = {_key_of(outage.request) for outage in self._open if outage.is_replayed}
        if replayed and not run.offline:
            run.doubted |= replayed  # The agent has lost its fallback, and the provider may be back.
            return MustStartAgain()
        outage = self._open[-1]
        return CallError(outage.failure.message, outage.request.ref)
