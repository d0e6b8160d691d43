"""A request as a chain of hashed parts. Its key is what the store and the calls in flight know it by."""

from dataclasses import dataclass
from hashlib import blake2b

from studio.domain.events import RequestRef
from studio.domain.providers import Route
from studio.domain.values import Json, brief, decode, dumps, encode
from studio.models.messages import BadReply, Message, OutputFormat, Reply, RequestSetup
from studio.models.wire import WIRES
from studio.store.replies import RequestPart

_NEED_TOOLS = ("tool_choice", "parallel_tool_calls", "max_tool_calls")


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _chain(parent: str | None, items: list[Json]) -> list[RequestPart]:
    parts = []
    for item in items:
        body = encode(item)
        parts.append(RequestPart(_hash((parent or "").encode() + body), parent, body))
        parent = parts[-1].id
    return parts


def ask_for_format(output: OutputFormat) -> str:
    schema = dumps(output.schema)
    return f"Give your final answer as JSON alone, with no other text. It must fit this JSON Schema:\n{schema}"


def withholds_schema(setup: RequestSetup, route: Route) -> bool:
    """Many servers stop calling tools once they are given an output schema, so it goes into the instructions."""
    return (
        bool(setup.output)
        and setup.own is None
        and not route.provider.spec.schema_with_tools
        and bool(
            setup.tools or route.provider.name == "anthropic"  # Its compatible endpoint ignores `response_format`.
        )
    )


def _head(setup: RequestSetup, route: Route) -> tuple[RequestPart, list[RequestPart]]:
    wire = WIRES[route.provider.spec.api]
    options = {"model": route.name, **route.options, **(setup.own or {})}
    if not setup.tools and "tools" not in options:
        options = {key: value for key, value in options.items() if key not in _NEED_TOOLS}
    instructions, output = setup.instructions, setup.output
    if output and withholds_schema(setup, route):
        instructions, output = f"{instructions.rstrip()}\n\n{ask_for_format(output)}".lstrip(), None
    fields, lead = wire.head(options, instructions, [] if "tools" in options else setup.tools, output)
    return _chain(None, [{**fields, wire.history_key: []}])[0], _chain(None, lead)


@dataclass(slots=True)
class Request:
    route: Route
    ref: RequestRef
    head: RequestPart
    history: list[RequestPart]

    def body(self, stream: bool) -> bytes:
        ending = b"]," + WIRES[self.route.provider.spec.api].stream_fields + b"}" if stream else b"]}"
        return self.head.body[:-2] + b",".join([part.body for part in self.history]) + ending

    def read(self, body: bytes) -> Reply:
        provider = self.route.provider
        try:
            value = decode(body)
        except ValueError:
            raise BadReply(f"it is not JSON: {brief(body[:400].decode(errors='replace'), 200)}") from None
        try:
            if error := value.get("error"):
                raise BadReply(f"it is an error: {brief(error, 300)}", isinstance(error, dict) and error.get("code"))
            reply = WIRES[provider.spec.api].read(value)
        except (AttributeError, LookupError, TypeError):
            raise BadReply(f"it has an unexpected shape: {brief(value, 200)}") from None
        reply.message.origin = provider.identity
        return reply


def build_request(route: Route, setup: RequestSetup, messages: list[Message], trial: int) -> Request:
    if route not in setup.heads:
        setup.heads[route] = _head(setup, route)
    head, lead = setup.heads[route]
    identity, api = route.provider.identity, route.provider.spec.api
    history = list(lead)
    tail = lead[-1].id if lead else None
    for message in messages:
        parts = message.parts.get(identity)
        if not parts or parts[0].parent != tail:
            parts = message.parts[identity] = _chain(tail, WIRES[api].items(message, message.origin in (identity, api)))
        if parts:
            history += parts
            tail = parts[-1].id
    key = _hash(f"{identity} {head.id} {tail} {trial}".encode())
    return Request(route, RequestRef(key, head.id, tail or ""), head, history)
