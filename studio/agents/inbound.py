"""Reads the requests that an agent's own code sends to the gateway."""

from dataclasses import dataclass, field

from studio.domain.problems import Invalid
from studio.domain.providers import Api, Provider
from studio.domain.values import Json, dumps
from studio.loading.options import wire_options
from studio.models.messages import Call, Message, OutputFormat, RequestSetup, ToolOffer, text_of

_NOT_FORWARDED = ("model", "messages", "input", "stream", "stream_options", "previous_response_id", "prompt_cache_key")
_ONLY_LABELS = ("user", "safety_identifier", "metadata")
_READ_APART = ("tools", "instructions", "response_format", "text", "reasoning", "store", "include", "truncation", "n")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


@dataclass
class Inbound:
    api: Api
    model: str
    stream: bool
    fields: dict[str, Json]
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolOffer] = field(default_factory=list)
    hosted_tools: list[str] = field(default_factory=list)
    """Tools that are not functions: the provider runs them, or they bypass the mocks."""
    output: OutputFormat | None = None

    @property
    def instructions(self) -> str:
        system = [message.text for message in self.messages if message.role == "system"]
        return "\n\n".join(filter(None, [self.fields.get("instructions"), *system]))

    def setups(
        self, provider: Provider | None, output: OutputFormat | None
    ) -> tuple[RequestSetup, RequestSetup | None]:
        """For steps, and for finalization if there is an `output` schema."""
        if provider is None or provider.spec.api == self.api:
            without_tools = {key: value for key, value in self.fields.items() if key != "tools"}
            steps = RequestSetup(tools=self.tools, own=self.fields if self.fields.get("tools") else without_tools)
            return steps, RequestSetup(output=output, own=without_tools) if output else None
        options = self._translated(provider)
        instructions = self.fields.get("instructions") or ""
        closing = RequestSetup(instructions, [], output, options) if output else None
        return RequestSetup(instructions, self.tools, self.output, options), closing

    def _translated(self, provider: Provider) -> dict[str, Json]:
        contents = [message.raw.get("content") for message in self.messages if message.raw]
        parts = [part.get("type") for content in contents if isinstance(content, list) for part in content]
        if foreign := [*self.hosted_tools, *(kind for kind in parts if kind not in _TEXT_PARTS)]:
            raise Invalid(
                f"`{foreign[0]}` cannot go from the {self.api} API to {provider.name}'s {provider.spec.api} API"
            )
        options = {key: value for key, value in self.fields.items() if key not in _READ_APART}
        options["reasoning_effort"] = options.get("reasoning_effort") or (self.fields.get("reasoning") or {}).get(
            "effort"
        )
        options["verbosity"] = options.get("verbosity") or (self.fields.get("text") or {}).get("verbosity")
        return wire_options(options, provider, ())


def _spoken(api: Api, item: dict[str, Json]) -> Message:
    is_system = item["role"] in ("system", "developer")
    return Message("system" if is_system else "user", text_of(item.get("content")), raw=item, origin=api)


def _read_chat_history(inbound: Inbound, items: list[Json]) -> None:
    for item in items:
        if item["role"] == "tool":
            inbound.messages.append(Message("tool", text_of(item.get("content")), call_id=item["tool_call_id"]))
        elif item["role"] == "assistant":
            functions = [(call["id"], call["function"]) for call in item.get("tool_calls") or ()]
            calls = [Call.read(call_id, each["name"], each.get("arguments")) for call_id, each in functions]
            inbound.messages.append(Message("assistant", text_of(item.get("content")), calls))
        else:
            inbound.messages.append(_spoken("chat", item))


def _read_responses_history(inbound: Inbound, items: list[Json]) -> None:
    messages = inbound.messages
    for item in items:
        kind = item.get("type") or "message"
        if kind == "function_call":
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant", ""))
            messages[-1].calls.append(Call.read(item["call_id"], item["name"], item.get("arguments")))
        elif kind == "function_call_output":
            messages.append(Message("tool", text_of(item["output"]), call_id=item["call_id"]))
        elif kind == "message":
            is_reply = item["role"] == "assistant"
            messages.append(
                Message("assistant", text_of(item.get("content"))) if is_reply else _spoken("responses", item)
            )
        elif kind != "reasoning":
            raise Invalid(f"the gateway does not take input items of type `{kind}`")


def responses_input(body: dict[str, Json], remembered: dict[str, list[Json]]) -> list[Json]:
    """The whole input, with references to the gateway's earlier replies written out."""
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if previous := body.get("previous_response_id"):
        items = [{"type": "item_reference", "id": previous}, *items]
    whole: list[Json] = []
    for item in items:
        if item.get("type") == "item_reference" and item["id"] not in remembered:
            raise Invalid(f"`{item['id']}` is no reply of this conversation")
        whole += remembered[item["id"]] if item.get("type") == "item_reference" else [item]
    return whole


def read_request(api: Api, body: dict[str, Json], remembered: dict[str, list[Json]], thread_id: str) -> Inbound:
    """Raises Invalid, or whatever a malformed body leads to."""
    for key in ("conversation", "background", "functions", "prompt"):
        if body.get(key):
            raise Invalid(f"the gateway does not take `{key}`")
    if (body.get("n") or 1) != 1:
        raise Invalid("the gateway gives one reply, so `n` must be 1")
    # A label that holds the thread's id would make every run a new request.
    fields = {
        key: value
        for key, value in body.items()
        if key not in _NOT_FORWARDED and not (key in _ONLY_LABELS and thread_id in dumps(value))
    }
    inbound = Inbound(api, str(body["model"]), bool(body.get("stream")), fields)
    if api == "chat":
        _read_chat_history(inbound, body["messages"])
        shape = (body.get("response_format") or {}).get("json_schema") or {}
    else:
        _read_responses_history(inbound, responses_input(body, remembered))
        shape = (body.get("text") or {}).get("format") or {}
    if "schema" in shape:
        inbound.output = OutputFormat(shape["schema"], shape.get("name") or "output", bool(shape.get("strict")))
    for tool in body.get("tools") or ():
        if tool.get("type") == "function":
            function = tool.get("function", tool)
            parameters = function.get("parameters") or {"type": "object", "properties": {}}
            offer = ToolOffer(
                function["name"], function.get("description") or "", parameters, bool(function.get("strict"))
            )
            inbound.tools.append(offer)
        else:
            inbound.hosted_tools.append(str(tool.get("type") or next(iter(tool))))
    if body.get("web_search_options") is not None:
        inbound.hosted_tools.append("web_search")
    if body.get("mcp_servers"):
        inbound.hosted_tools.append("mcp")
    return inbound
