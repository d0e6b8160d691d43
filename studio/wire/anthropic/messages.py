"""The Messages API, with the reading of an agent's own requests. The studio's keep no state on the provider's side."""

from collections.abc import Iterator
from typing import ClassVar

from studio.domain.messages import Message
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, decode, encode, without
from studio.wire.anthropic import blocks, options, replies, requests
from studio.wire.anthropic.blocks import blocks_of
from studio.wire.base import VERSION_HEADER, Wire
from studio.wire.values import AgentRequest, OutputFormat, Prompt, Reply, ToolOffer

_READ_APART = ("model", "messages", "system", "tools", "stream", "tool_choice", "output_config", "output_format")
_WITHOUT_EFFECT_ON_THE_REPLY = ("thread", "cache_control", "metadata", "diagnostics")

_KEPT_BY_A_THREAD = ("system", "tools")
_FIELDS_OF = "fields of "


def _all_tools(body: dict[str, Json], history: list[Json]) -> list[Json]:
    """A system message may define more tools in the middle of a conversation."""
    tools = list(body.get("tools") or ())
    for item in history:
        for block in blocks_of(item.get("content")) if item["role"] == "system" else ():
            if block.get("type") == "tool_addition" and "definition" in block["tool"]:
                tools.append(block["tool"]["definition"])
    return tools


def _read_options(body: dict[str, Json]) -> dict[str, Json]:
    options = without(body, *_READ_APART, *_WITHOUT_EFFECT_ON_THE_REPLY)
    options["max_output_tokens"] = options.pop("max_tokens", None)
    if options.get("thinking") == {"type": "disabled"}:
        del options["thinking"]
    if options.get("service_tier") == "standard_only":
        options["service_tier"] = "default"
    config = body.get("output_config") or {}
    options["reasoning_effort"] = config.get("effort")
    options |= without(config, "effort", "format")
    choice = body.get("tool_choice") or {}
    if choice.get("type") == "tool":
        options["tool_choice"] = {"type": "tool", "name": choice["name"]}
    elif choice.get("type") == "any":
        options["tool_choice"] = "required"
    else:
        options["tool_choice"] = choice.get("type")
    if choice.get("disable_parallel_tool_use"):
        options["parallel_tool_calls"] = False
    return {key: value for key, value in options.items() if value is not None}


def _read_request(body: dict[str, Json], history: list[Json], messages: list[Message]) -> AgentRequest:
    prompt = Prompt("\n\n".join(block["text"] for block in blocks_of(body.get("system"))))
    hosted_tools = []
    for tool in _all_tools(body, history):
        if tool.get("type") in (None, "custom"):
            offer = ToolOffer.read(tool["name"], tool.get("description"), tool.get("input_schema"), tool.get("strict"))
            prompt.tools.append(offer)
        elif tool["type"] != "mcp_toolset":
            hosted_tools.append(str(tool["type"]))
    if body.get("mcp_servers"):
        hosted_tools.append("mcp")
    shape = (body.get("output_config") or {}).get("format") or body.get("output_format")
    if shape and "schema" in shape:
        prompt.output = OutputFormat(shape["schema"])
    return AgentRequest(prompt, messages, _read_options(body), hosted_tools)


def _previous_id(body: dict[str, Json]) -> str | None:
    """The reply that a request continues from, in a thread that the provider keeps."""
    thread = body.get("thread") or {}
    return str(thread["previous_message_id"]) if thread.get("type") == "continue" else None


def _is_silence(item: dict[str, Json]) -> bool:
    """The gateway's closing reply may be empty, and the API refuses to get that back."""
    content = blocks_of(item.get("content"))
    return item["role"] == "assistant" and len(content) == 1 and blocks.is_blank(content[0])


def _without_marks(item: dict[str, Json]) -> Json:
    """Each request of a thread may bring cache marks, and together they would pass the limit."""
    if not isinstance(item.get("content"), list):
        return item
    return item | {"content": [without(block, requests.MARK) for block in item["content"]]}


class Messages(Wire):
    api = "messages"
    title = "Messages"
    path = "/messages"
    side_paths = ("/messages/count_tokens",)
    vendor = "anthropic"
    address_variables: ClassVar = {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": "", "ANTHROPIC_API_BASE": ""}
    headers: ClassVar = {VERSION_HEADER: "2023-06-01"}
    relayed_headers = (requests.BETA_HEADER, VERSION_HEADER)
    relayed_query = ("beta",)
    marks_the_cache = True
    key_header = "x-api-key"
    history_key = "messages"
    stream_fields: ClassVar = {"stream": True}
    option_places: ClassVar = options.PLACES

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        return requests.write_head(options, prompt), []

    def headers_in(self, head: bytes) -> dict[str, str]:
        return dict(decode(head)["headers"]) if head.startswith(b'{"headers":') else {}

    def write_message(self, message: Message, verbatim: bool) -> list[Json]:
        if message.role == "assistant":
            content = blocks.write_assistant(message, verbatim)
            return [{"role": "assistant", "content": content}] if content else []
        if verbatim:
            return [message.raw]
        if message.role == "system" and not message.text.strip():
            return []
        return [{"role": message.role, "content": blocks.write_content(message)}]

    def write_results(self, results: list[Message]) -> list[Json]:
        return [{"role": "user", "content": [blocks.write_result(result) for result in results]}]

    def finish_body(self, body: bytes) -> bytes:
        fields = decode(body)
        fields.pop("headers", None)
        requests.mend_history(fields)
        requests.mark_for_caching(fields)
        return encode(fields)

    def fit_to_model(self, body: dict[str, Json], route: Route) -> None:
        requests.fit_to_model(body, route)

    def check_model(self, route: Route, prompt: Prompt) -> None:
        requests.check_model(route, prompt)

    def tool_names_in(self, body: dict[str, Json]) -> Iterator[tuple[Json, str | int]]:
        calls = [block for item in body["messages"] for block in item["content"] if block.get("type") == "tool_use"]
        for each in (*body.get("tools", ()), body.get("tool_choice") or {}, *calls):
            if "name" in each:
                yield each, "name"

    def write_option(self, name: str, value: Json) -> dict[str, Json] | None:
        return options.write_option(name, value)

    def forced_tool(self, name: str) -> Json:
        return {"type": "tool", "name": name}

    def read_reply(self, body: Json) -> Reply:
        return replies.read_reply(body)

    def read_side_reply(self, body: Json) -> Reply:
        """To count tokens is free."""
        return Reply(Message("assistant", []), input_tokens=0, output_tokens=0)

    def stream_reader(self) -> replies.MessagesStreamReader:
        return replies.MessagesStreamReader()

    def refers_to_state(self, body: dict[str, Json]) -> bool:
        return _previous_id(body) is not None or any(map(_is_silence, body["messages"]))

    def self_contained(self, body: dict[str, Json], history: list[Json]) -> dict[str, Json]:
        spoken = {"role": "assistant", "content": blocks.IN_PLACE_OF_NO_TEXT}
        whole = body | {"messages": [spoken if _is_silence(item) else item for item in history]}
        if _previous_id(body):
            whole["thread"] = {"type": "create"}
        return whole

    def history_of(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> list[Json]:
        previous = _previous_id(body)
        if previous is None:
            return list(body["messages"])
        if previous not in earlier:
            raise Invalid(f"`{previous}` is no reply of this conversation")
        return [*earlier[previous], *body["messages"]]

    def remember(self, history: list[Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        items = [_without_marks(item) for item in history]
        if reply.get("content"):
            items.append({"role": "assistant", "content": reply["content"]})
        return {reply.get("id", ""): items}

    def remember_fields(self, body: dict[str, Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        return {f"{_FIELDS_OF}{reply.get('id', '')}": [{key: body[key] for key in _KEPT_BY_A_THREAD if key in body}]}

    def with_remembered_fields(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> dict[str, Json]:
        previous = _previous_id(body)
        if previous is None:
            return body
        (kept,) = earlier.get(_FIELDS_OF + previous, [{}])
        return {**kept, **body}

    def read_messages(self, items: list[Json]) -> list[Message]:
        return [message for item in items for message in blocks.read_item(item)]

    def read_request(self, body: dict[str, Json], history: list[Json]) -> AgentRequest:
        return _read_request(body, history, self.read_messages(history))

    def write_reply(self, reply: Reply, model: str, number: int) -> dict[str, Json]:
        return replies.write_reply(reply, model, number)

    def write_stream(self, body: dict[str, Json]) -> bytes:
        return replies.write_stream(body)
