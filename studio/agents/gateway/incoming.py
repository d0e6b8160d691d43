"""A model request of an agent's own code, and the request to a provider that it becomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, brief, decode, encode
from studio.models.request import Request, RequestSetup, build_request, relayed_request, side_request
from studio.wire.base import Address, Wire
from studio.wire.options import wire_options
from studio.wire.values import AgentRequest, OutputFormat, Prompt

_UNSUPPORTED_FIELDS = ("conversation", "background", "functions", "prompt")
# They do not change the reply, and some frameworks fill them with something new on each run.
_NOT_HASHED = ("stream", "stream_options", "prompt_cache_key")
_IN_PLACE_OF_THE_THREAD = b"thread-id"
_INSTRUCTION_FIELDS = ("instructions", "system", "systemInstruction", "system_instruction")


def _rewritten(value: Json, rewrite: Callable[[str], str]) -> Json:
    if isinstance(value, list):
        return [_rewritten(each, rewrite) for each in value]
    if isinstance(value, dict):
        return value | {key: _rewritten(value[key], rewrite) for key in ("content", "parts", "text") if key in value}
    return rewrite(value) if isinstance(value, str) else value


def with_instructions(data: bytes, wire: Wire, rewrite: Callable[[str], str]) -> bytes:
    """A well-formed request, with each of its system texts rewritten."""
    body = decode(data)
    for key in _INSTRUCTION_FIELDS:
        if key in body:
            body[key] = _rewritten(body[key], rewrite)
    history = body.get(wire.history_key)
    for index, item in enumerate(history if isinstance(history, list) else ()):
        if isinstance(item, dict) and item.get("role") in ("system", "developer"):
            history[index] = _rewritten(item, rewrite)
    return encode(body)


def side_path_request(route: Route, address: Address, data: bytes) -> Request:
    """Embeddings and the like go on as they came."""
    assert address.side_path
    request = side_request(route, address.side_path, data)
    request.headers = address.headers
    request.query = address.query
    return request


@dataclass
class Incoming:
    wire: Wire
    address: Address
    data: bytes
    """Exactly as the agent sent it."""
    body: dict[str, Json]
    """With the fields that it leaves to the provider's memory."""
    history: list[Json]
    """With whatever it refers to by id written out."""
    thread_id: str
    has_hung_up: Callable[[], bool] = lambda: False
    """Whether the agent has stopped waiting for the reply."""

    @classmethod
    def read(
        cls, wire: Wire, address: Address, data: bytes, earlier: dict[str, list[Json]], thread_id: str
    ) -> "Incoming":
        """Raises Invalid."""
        try:
            body = wire.with_remembered_fields(decode(data), earlier)
            for key in _UNSUPPORTED_FIELDS:
                if body.get(key):
                    raise Invalid(f"the gateway does not take `{key}`")
            if (body.get("n") or 1) != 1:
                raise Invalid("the gateway gives one reply, so `n` must be 1")
            incoming = cls(wire, address, data, body, wire.history_of(body, earlier), thread_id)
            if not incoming.history:
                raise Invalid("it has no message")
            _ = incoming.request
        except Invalid:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Invalid(f"it is not a well-formed {wire.title} request ({error!r})") from None
        return incoming

    @cached_property
    def request(self) -> AgentRequest:
        return self.wire.read_request(self.body, self.history)

    @property
    def instructions(self) -> str:
        system = [message.text for message in self.request.messages if message.role == "system"]
        return "\n\n".join(filter(None, [self.request.prompt.instructions, *system]))

    def _without_what_varies(self) -> dict[str, Json]:
        """The request in full, less what would make every run a new one."""
        body = self.wire.self_contained(self.body, self.history)
        data = encode({key: value for key, value in body.items() if key not in _NOT_HASHED})
        steady: dict[str, Json] = decode(data.replace(self.thread_id.encode(), _IN_PLACE_OF_THE_THREAD))
        return steady

    def to(self, route: Route, trial: int, *, provider_has_the_state: bool) -> Request:
        """Unchanged if the provider speaks the agent's API, and else translated. Raises Invalid."""
        if route.provider.spec.api != self.wire.api:
            setup = RequestSetup(self.request.prompt, self._translated_options(route))
            return build_request(route, setup, self.request.messages, trial)
        sent = decode(self.data)
        body = sent
        if not provider_has_the_state and self.wire.refers_to_state(sent):
            body = self.wire.self_contained(self.body, self.history)
        body = self.wire.with_model(body, route.name)
        data = self.data if body == sent else encode(body)
        hashed = self.wire.with_model(self._without_what_varies(), route.name)
        request = relayed_request(route, hashed, data, self.address, trial)
        request.query = self.address.query
        return request

    def _translated_options(self, route: Route) -> dict[str, Json]:
        provider = route.provider
        kinds = [kind for message in self.request.messages for kind in message.foreign_kinds]
        crossing = f"cannot go from the {self.wire.api} API to {provider.name}'s {provider.spec.api} API"
        if lost := [*self.request.hosted_tools, *self.request.untranslatable, *kinds]:
            raise Invalid(f"`{lost[0]}` {crossing}")
        steady = self.wire.read_request(self._without_what_varies(), self.history)
        try:
            return wire_options(steady.options, provider, ())
        except Invalid as error:
            # Its own message is advice for a suite's file, and this option is set in the agent's code.
            name = error.path[0]
            raise Invalid(f"the option `{name}`, set to {brief(steady.options.get(str(name)))}, {crossing}") from None

    def closing_setup(self, route: Route | None, output: OutputFormat) -> RequestSetup:
        """For the call without tools that asks a turn that was cut short for its output."""
        if route and route.provider.spec.api != self.wire.api:
            prompt = replace(self.request.prompt, tools=[], output=output)
            return RequestSetup(prompt, self._translated_options(route))
        left_out = ("model", "tools", self.wire.history_key)
        fields = {key: value for key, value in self._without_what_varies().items() if key not in left_out}
        if self.address.headers:
            fields["headers"] = self.address.headers
        return RequestSetup(Prompt(output=output), fields)
