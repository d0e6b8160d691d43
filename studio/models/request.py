"""A request as a chain of hashed parts. Its key is what the store and the calls in flight know it by."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from studio.domain.events import RequestRef
from studio.domain.messages import Call, Message
from studio.domain.providers import Route
from studio.domain.values import Json, brief, decode, encode, without
from studio.store.replies import RequestPart
from studio.wire.base import VERSION_HEADER, Address, Wire
from studio.wire.errors import error_as_bad_reply, read_outcome
from studio.wire.registry import WIRES
from studio.wire.values import BadReply, Prompt, Reply, ToolOffer, ask_for_format

_OPTIONS_THAT_NEED_TOOLS = ("tool_choice", "parallel_tool_calls", "max_tool_calls")


class _Opening(NamedTuple):
    head: RequestPart
    """The encoded fields."""
    lead: list[RequestPart]
    """The items before the history."""
    former_head: RequestPart | None
    """With the options that are dropped now, and that releases up to 0.2.0 sent."""


@dataclass(eq=False, slots=True)
class RequestSetup:
    """All of a request but its history and its model."""

    prompt: Prompt
    own: dict[str, Json] | None = None
    """The fields that an agent's own code has set, in the provider's spelling."""
    heads: dict[Route, _Opening] = field(default_factory=dict)
    """A suite encodes them once."""


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def derived_key(*words: object) -> str:
    return _hash(" ".join(map(str, words)).encode())


def _chain(parent: str | None, items: list[Json]) -> list[RequestPart]:
    """Each part's id covers all the parts before it."""
    parts = []
    for item in items:
        body = encode(item)
        parts.append(RequestPart(_hash((parent or "").encode() + body), parent, body))
        parent = parts[-1].id
    return parts


def withholds_schema(setup: RequestSetup, route: Route) -> bool:
    """Many servers stop calling tools once they are given an output schema, so it goes into the instructions."""
    spec = route.provider.spec
    if not setup.prompt.output or setup.own is not None:
        return False
    if spec.schema_with_tools and WIRES[spec.api].takes_schema_with_tools(route.name):
        return False
    # Anthropic's compatible endpoint ignores `response_format` altogether.
    return bool(setup.prompt.tools) or (route.provider.name == "anthropic" and spec.api == "chat")


def _head_of(fields: dict[str, Json], wire: Wire) -> RequestPart:
    (head,) = _chain(None, [{**fields, wire.history_key: []}])
    return head


def _encode_head(setup: RequestSetup, route: Route) -> _Opening:
    wire = WIRES[route.provider.spec.api]
    prompt = setup.prompt
    options = {"model": route.name, **route.options, **(setup.own or {})}
    if not prompt.tools:
        options = without(options, *_OPTIONS_THAT_NEED_TOOLS)
    if prompt.output and withholds_schema(setup, route):
        instructions = f"{prompt.instructions.rstrip()}\n\n{ask_for_format(prompt.output)}".lstrip()
        prompt = Prompt(instructions, prompt.tools)
    in_effect = wire.options_in_effect(options)
    fields, lead = wire.write_head(in_effect, prompt)
    former_head = None
    if in_effect != options:
        former_head = _head_of(wire.write_head(options, prompt)[0], wire)
    return _Opening(_head_of(fields, wire), _chain(None, lead), former_head)


def _splice(head: bytes, items: list[bytes], more_fields: dict[str, Json]) -> bytes:
    """Joins encoded pieces, so that no history is encoded twice.

    That is safe because a head always ends in its empty history, `[]}`.
    """
    ending = b"]," + encode(more_fields)[1:] if more_fields else b"]}"
    return head.removesuffix(b"]}") + b",".join(items) + ending


@dataclass(slots=True)
class Request:
    route: Route
    ref: RequestRef
    head: RequestPart
    history: list[RequestPart]
    data: bytes | None = None
    """The very bytes to send, for a request of an agent's own code."""
    streams: bool | None = None
    """Whether such a request asks for a stream. None leaves that to the studio."""
    side_path: str | None = None
    """For one that asks for no message, such as for embeddings."""
    headers: dict[str, str] = field(default_factory=dict)
    """Those that its options call for, or that the agent's own request passes on."""
    query: str = ""
    """What the agent's own request passes on after its path."""
    tools: list[ToolOffer] = field(default_factory=list)
    """Those of a request that the studio has written."""
    is_translated: bool = False
    """The studio has written it on behalf of an agent's own code."""
    former: "Request | None" = None
    """The same request as earlier releases wrote it. It is only ever replayed."""

    @property
    def wire(self) -> Wire:
        return WIRES[self.route.provider.spec.api]

    def repeated(self, number: int) -> "Request":
        """As it is known when a conversation has sent it that many times before."""
        if not number:
            return self
        ref = RequestRef(derived_key(self.ref.key, number), self.ref.head, self.ref.tail)
        return replace(self, ref=ref, former=self.former and self.former.repeated(number))

    def path(self, stream: bool) -> str:
        return (self.side_path or self.wire.write_path(self.route.name, stream)) + self.query

    def body(self, stream: bool) -> bytes:
        if self.data is not None:
            return self.data
        items = [part.body for part in self.history]
        wire = self.wire
        body = decode(wire.finish_body(_splice(self.head.body, items, wire.stream_fields if stream else {})))
        wire.fit_to_model(body, self.route)
        offered = [tool.name for tool in self.tools]
        for holder, key in wire.tool_names_in(body):
            holder[key] = wire.sent_name(holder[key], offered)
        return encode(body)

    def read(self, body: bytes) -> Reply:
        """The reply in a body that answers this request. Raises BadReply."""
        try:
            value = decode(body)
        except ValueError:
            raise BadReply(f"it is not JSON: {brief(body[:400].decode(errors='replace'), 200)}") from None
        try:
            if value.get("error"):
                if outcome := read_outcome(value):
                    return outcome
                raise error_as_bad_reply(value)
            reply = self.wire.read_side_reply(value) if self.side_path else self.wire.read_reply(value)
        except (AttributeError, LookupError, TypeError):
            raise BadReply(f"it has an unexpected shape: {brief(value, 200)}") from None
        for call in reply.message.calls:
            call.name = self.wire.own_name(call.name, [tool.name for tool in self.tools])
        reply.message.origin = self.route.provider.identity
        return reply


def _groups(messages: list[Message]) -> list[list[Message]]:
    """Each message alone, but the results of one reply together, and each with the name of its tool."""
    groups: list[list[Message]] = []
    calls: list[Call] = []
    for message in messages:
        if message.role != "tool":
            calls = list(message.calls) or calls
            groups.append([message])
            continue
        if call := next((call for call in calls if call.id == message.call_id), None):
            calls.remove(call)  # Calls without ids are answered in their order.
            message.tool_name = message.tool_name or call.name
        if groups and groups[-1][0].role == "tool":
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


@dataclass
class EncodedHistory:
    """How a conversation's last request began, so that the next need not go through those messages again."""

    lead: list[RequestPart] | None = None
    messages: list[Message] = field(default_factory=list)
    """Up to its last reply, which the results after it depend on."""
    parts: list[RequestPart] = field(default_factory=list)

    def begins(self, lead: list[RequestPart], messages: list[Message]) -> bool:
        return self.lead is lead and messages[: len(self.messages)] == self.messages


def _encode_group(group: list[Message], route: Route, tail: str | None) -> list[RequestPart]:
    identity = route.provider.identity
    last = group[-1]
    parts: list[RequestPart] | None = last.encoded.get(identity)
    if parts and parts[0].parent == tail:
        return parts
    wire = WIRES[route.provider.spec.api]
    if last.role == "tool":
        items = wire.write_results(group)
    else:
        items = wire.write_message(last, verbatim=last.origin in (identity, wire.api))
    parts = last.encoded[identity] = _chain(tail, items)
    return parts


def build_request(
    route: Route, setup: RequestSetup, messages: list[Message], trial: int, earlier: EncodedHistory | None = None
) -> Request:
    """`earlier` is used if it fits, and is brought up to date."""
    if route not in setup.heads:
        setup.heads[route] = _encode_head(setup, route)
    head, lead, former_head = setup.heads[route]
    earlier = earlier or EncodedHistory()
    if not earlier.begins(lead, messages):
        earlier.lead = lead
        earlier.messages = []
        earlier.parts = lead
    history = list(earlier.parts)
    done = len(earlier.messages)
    settled = (done, len(history))
    for group in _groups(messages[done:]):
        if group[0].role == "assistant":
            settled = (done, len(history))
        history += _encode_group(group, route, history[-1].id if history else None)
        done += len(group)
    earlier.messages = messages[: settled[0]]
    earlier.parts = history[: settled[1]]
    headers = WIRES[route.provider.spec.api].headers_in(head.body)
    reference = _reference(route, head, history, trial)
    request = Request(route, reference, head, history, headers=headers, tools=setup.prompt.tools)
    request.is_translated = setup.own is not None
    if former_head:
        request.former = replace(request, head=former_head, ref=_reference(route, former_head, history, trial))
    return request


def _reference(route: Route, head: RequestPart, history: list[RequestPart], trial: int) -> RequestRef:
    tail = history[-1].id if history else None
    key = _hash(f"{route.provider.identity} {head.id} {tail} {trial}".encode())
    return RequestRef(key, head.id, tail or "")


def relayed_request(route: Route, hashed: dict[str, Json], data: bytes, address: Address, trial: int) -> Request:
    """A request of an agent's own code. It is sent as `data`, and known by the body `hashed`."""
    history_key = WIRES[route.provider.spec.api].history_key
    fields = without(hashed, history_key)
    if address.headers:
        fields["headers"] = address.headers
    (head,) = _chain(None, [{"model": route.name, **fields, history_key: []}])
    history = _chain(None, hashed[history_key])
    return Request(
        route, _reference(route, head, history, trial), head, history, data, address.streams, headers=address.headers
    )


def as_known_without_version(request: Request, trial: int) -> Request:
    """A relayed request under the key of releases up to 0.2.0, which did not pass on the version of the API."""
    fields = decode(request.head.body)
    del fields["headers"][VERSION_HEADER]
    if not fields["headers"]:
        del fields["headers"]
    (head,) = _chain(None, [fields])
    return replace(request, head=head, ref=_reference(request.route, head, request.history, trial))


def side_request(route: Route, path: str, data: bytes) -> Request:
    """Such a reply does not vary, so all trials share it."""
    (head,) = _chain(None, [{"model": route.name, "path": path, "body": decode(data)}])
    return Request(route, _reference(route, head, [], 0), head, [], data, False, path)
