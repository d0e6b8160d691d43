"""What the module of a wire format provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import ClassVar, Protocol

import msgspec

from studio.domain.messages import Message
from studio.domain.providers import Api, Route
from studio.domain.values import Json, encode
from studio.wire.errors import refusal_body
from studio.wire.values import AgentRequest, Prompt, Reply, token_count

VERSION_HEADER = "anthropic-version"
_LONGEST_TOOL_NAME = 64


class StreamReader(Protocol):
    """Builds, from a stream's events, the body that a plain request would have got."""

    def add(self, event: Json) -> str:
        """Gives the text that the event adds."""

    def body(self) -> Json:
        """Raises BadReply if the stream broke off."""


@dataclass
class Address:
    """What a request to the gateway asks for."""

    model: str
    streams: bool = False
    side_path: str | None = None
    """For one that asks for no message, such as for embeddings: its path at the provider."""
    headers: dict[str, str] = field(default_factory=dict)
    """Its `relayed_headers`."""
    query: str = ""
    """Its `relayed_query`, from the question mark on."""
    meant_for: str = ""
    """The address that its client was given, if that was not the gateway's."""
    vendor: str | None = None
    """The one that its path names, in place of the API's own."""


class _Addressing(msgspec.Struct):
    model: str = ""
    stream: bool | None = None


class Wire(ABC):
    """One API. A method that reads may raise AttributeError, LookupError or TypeError for a malformed body."""

    api: ClassVar[Api]
    title: ClassVar[str]
    """Its name in messages."""
    path: ClassVar[str]
    """What follows the provider's `baseUrl`."""
    side_paths: ClassVar[tuple[str, ...]]
    """Its other paths that the gateway forwards. None of them can give a tool call."""
    vendor: ClassVar[str]
    """The provider that an agent's requests go to when its suite names none."""
    address_variables: ClassVar[dict[str, str]]
    """The variables that point SDKs at the gateway, each with the path that follows the gateway's address."""
    headers: ClassVar[dict[str, str]] = {}
    """What every request carries."""
    relayed_headers: ClassVar[tuple[str, ...]] = ()
    """Those of an agent's own request that go on to the provider, in lower case."""
    relayed_query: ClassVar[tuple[str, ...]] = ()
    """The parameters in the address of such a request that go on too."""
    marks_the_cache: ClassVar[bool] = False
    """The provider caches a prompt only where a request asks it to."""
    key_header: ClassVar[str] = "Authorization"
    refused_in_tool_names: ClassVar[re.Pattern[str]] = re.compile(r"[^a-zA-Z0-9_-]")
    history_key: ClassVar[str]
    """The field of a request that lists its messages."""
    stream_fields: ClassVar[dict[str, Json]]
    """What a request adds to ask for a stream."""
    end_of_stream: ClassVar[Json] = None
    """The event that its reader is given for `[DONE]`, if it needs one."""
    option_places: ClassVar[dict[str, str]]
    """For each option that it takes, in snake case: its dotted place in a request."""

    # Towards a provider.

    def write_path(self, model: str, stream: bool) -> str:
        return self.path

    def options_in_effect(self, options: dict[str, Json]) -> dict[str, Json]:
        """Without those that the model refuses and production's SDKs drop. To edit one of them costs no call."""
        return options

    @abstractmethod
    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        """A request's fields, and the items that come before its history."""

    @abstractmethod
    def write_message(self, message: Message, verbatim: bool) -> list[Json]:
        """Any message but a result, as items of a history. `verbatim`: its `raw` form may go back."""

    @abstractmethod
    def write_results(self, results: list[Message]) -> list[Json]:
        """The results of one reply's calls, as items of a history."""

    def headers_in(self, head: bytes) -> dict[str, str]:
        """The headers that the options in an encoded head call for."""
        return {}

    def finish_body(self, body: bytes) -> bytes:
        """The last change to a request that the studio has written. It has no effect on the request's hash."""
        return body

    @abstractmethod
    def fit_to_model(self, body: dict[str, Json], route: Route) -> None:
        """Changes such a request to what this one model accepts. That has no effect on the hash either."""

    @abstractmethod
    def check_model(self, route: Route, prompt: Prompt) -> None:
        """Raises Invalid, with the field as its path, for what the model refuses and no fitting can mend."""

    @abstractmethod
    def tool_names_in(self, body: dict[str, Json]) -> Iterator[tuple[Json, str | int]]:
        """Each place where such a request names a tool, as a mapping or a list with its key."""

    def sent_name(self, name: str, offered: Collection[str]) -> str:
        """For a name that the API refuses, such as `calendar.list`: one that no other tool of those `offered` gets."""
        refused = self.refused_in_tool_names
        sent = refused.sub("_", name)
        if sent == name and len(name) <= _LONGEST_TOOL_NAME:
            return name
        is_shared = any(other != name and refused.sub("_", other) == sent for other in offered)
        if not is_shared and len(sent) <= _LONGEST_TOOL_NAME:
            return sent
        ending = "_" + blake2b(name.encode(), digest_size=4).hexdigest()
        return sent[: _LONGEST_TOOL_NAME - len(ending)] + ending

    def own_name(self, sent: str, offered: Collection[str]) -> str:
        """The tool that a model means by `sent`."""
        if sent in offered:
            return sent
        return next((name for name in offered if self.sent_name(name, offered) == sent), sent)

    def takes_schema_with_tools(self, model: str) -> bool:
        """False for a model that is known to refuse an output schema beside tools."""
        return True

    def is_instruction(self, item: bytes) -> bool:
        """Whether an encoded item of a history is a system message."""
        ends = item[:40] + item[-40:]
        return b'"system"' in ends or b'"developer"' in ends

    def write_option(self, name: str, value: Json) -> dict[str, Json] | None:
        """The fields for an option that needs more than a place. `name` is in snake case, and `value` as written.

        None leaves it to `option_places`. Raises Invalid.
        """
        return None

    @abstractmethod
    def forced_tool(self, name: str) -> Json:
        """The tool choice that makes the model call this tool."""

    @abstractmethod
    def read_reply(self, body: Json) -> Reply:
        """Raises BadReply."""

    def read_side_reply(self, body: Json) -> Reply:
        """Only its tokens matter to the studio."""
        usage = body.get("usage") or {}
        inputs = token_count(usage.get("prompt_tokens", usage.get("input_tokens")))
        outputs = token_count(usage.get("completion_tokens", usage.get("output_tokens")))
        return Reply(Message("assistant", []), input_tokens=inputs, output_tokens=outputs or 0)

    @abstractmethod
    def stream_reader(self) -> StreamReader: ...

    # From an agent's own code, or from a log.

    def read_address(self, path: str, data: bytes) -> Address | None:
        """None for a path of the gateway that is not this API's."""
        path = path.removeprefix("/v1")
        if path != self.path and path not in self.side_paths:
            return None
        asked = msgspec.json.decode(data, type=_Addressing)
        if path == self.path:
            return Address(asked.model, bool(asked.stream))
        return Address(asked.model, side_path=path)

    def with_model(self, body: dict[str, Json], model: str) -> dict[str, Json]:
        return {**body, "model": model}

    def refers_to_state(self, body: dict[str, Json]) -> bool:
        """Whether a request names earlier items by id, for the provider to fill in."""
        return False

    def self_contained(self, body: dict[str, Json], history: list[Json]) -> dict[str, Json]:
        """A request with its whole history, which needs no state on the provider's side."""
        return {**body, self.history_key: history}

    def without_ids(self, body: dict[str, Json]) -> dict[str, Json]:
        """A request without the ids of items that the provider once kept, for when it has forgotten them."""
        return body

    def history_of(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> list[Json]:
        """A request's whole history. `earlier` holds the items that each id from `remember` stands for."""
        return list(body[self.history_key])

    def remember(self, history: list[Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        """Where the provider keeps state: the ids in a reply that a later request can name in place of items."""
        return {}

    def remember_fields(self, body: dict[str, Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        """Like `remember`, for the fields that the provider keeps beside the history."""
        return {}

    def with_remembered_fields(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> dict[str, Json]:
        """A request with the fields that it leaves to the provider's memory."""
        return body

    @abstractmethod
    def read_messages(self, items: list[Json]) -> list[Message]: ...

    @abstractmethod
    def read_request(self, body: dict[str, Json], history: list[Json]) -> AgentRequest: ...

    @abstractmethod
    def write_reply(self, reply: Reply, model: str, number: int) -> dict[str, Json]:
        """Its ids count up from `number` and nothing holds the time, since an agent may send any of it back."""

    @abstractmethod
    def write_stream(self, body: dict[str, Json]) -> bytes:
        """A whole reply as server-sent events."""


def server_sent_event(data: Json, name: str | None = None) -> bytes:
    if name is None:
        return b"data: %s\n\n" % encode(data)
    return b"event: %s\ndata: %s\n\n" % (name.encode(), encode(data))


def refusal_event(body: dict[str, Json]) -> bytes:
    """A stored outcome that came inside a stream, for an API whose events name their type."""
    return server_sent_event({"type": "error", **refusal_body(body)}, "error")
