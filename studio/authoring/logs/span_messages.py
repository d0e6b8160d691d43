"""The request and response in one span, by the conventions of OpenTelemetry and those that came before them."""

from studio.authoring.logs.entries import Log, Result, first, read_result, unpacked
from studio.authoring.logs.exchanges import read_request, read_response
from studio.authoring.logs.parts import unpacked_parts
from studio.authoring.logs.spans import Span
from studio.domain.messages import Call
from studio.domain.values import Json
from studio.wire.google.spelling import list_of

_INPUTS = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt", "pydantic_ai.all_messages")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response")
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id")
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "input.value", "gen_ai.input.messages"),
)
_TOOL_RESULTS = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "output.value", "gen_ai.output.messages"),
)
# OpenInference names each level again, as in `message.tool_calls.0.tool_call.function.name`.
_REPEATED_LEVELS = ("message", "message_content", "tool_call", "tool")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdigit() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(child) for key, child in node.items()}


def _numbered(attributes: dict[str, Json], *prefixes: str) -> list[Json]:
    """The list that attributes such as `gen_ai.prompt.0.role` spell out."""
    root: dict[str, Json] = {}
    for key, value in attributes.items():
        for prefix in prefixes:
            if key.startswith(prefix) and key[len(prefix) :][:1].isdigit():
                *levels, last = key.removeprefix(prefix).split(".")
                node = root
                for level in levels:
                    if level not in _REPEATED_LEVELS:
                        node = node.setdefault(level, {})
                node[last] = value
    return list(_with_lists(root))


def _with_parts(message: dict[str, Json], role: str) -> dict[str, Json]:
    """An attribute holds only text, so even a tool's content may be parts as JSON."""
    return {"role": role, **message, "content": unpacked_parts(message.get("content"))}


def _event_messages(span: Span) -> tuple[list[Json], list[Json]]:
    """The older conventions give each message an event."""
    listed = [(event.get("event.name"), event) for event in list_of(unpacked(span.attributes.get("events")))]
    asked = []
    replies = []
    for name, fields in (*span.events, *listed):
        body = unpacked(fields.get("gen_ai.event.content")) or fields
        if name in _EVENT_ROLES:
            asked.append(_with_parts(body, _EVENT_ROLES[name]))
        elif name == "gen_ai.choice":
            message = unpacked(body.get("message", body))
            if not isinstance(message, dict):
                message = {"content": body["message"]}
            replies.append(_with_parts(message, "assistant"))
    return asked, replies


def _response(attributes: dict[str, Json]) -> Json:
    if response := first(attributes, *_OUTPUTS):
        return response
    if numbered := _numbered(attributes, "gen_ai.completion.", "llm.output_messages."):
        return [_with_parts(message, "assistant") for message in numbered]
    text = first(attributes, "ai.response.text", "ai.response.object", "gen_ai.response.text")
    calls = first(attributes, "ai.response.toolCalls", "gen_ai.response.tool_calls")
    if text or calls:
        return {"role": "assistant", "content": text, "tool_calls": calls}
    return None


def read_exchange(span: Span) -> Log | None:
    """None for a span without messages. Raises Unreadable."""
    attributes: dict[str, Json] = {}
    for _, fields in span.events:
        attributes |= fields
    attributes |= span.attributes
    asked, replies = _event_messages(span)
    numbered = _numbered(attributes, "gen_ai.prompt.", "llm.input_messages.")
    messages = first(attributes, *_INPUTS) or [_with_parts(message, "user") for message in numbered] or asked
    tools = first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools", "gen_ai.request.available_tools")
    listed_tools = _numbered(attributes, "llm.request.functions.", "llm.tools.")
    request = {
        "input": messages,
        "system": unpacked(first(attributes, "gen_ai.system_instructions", "gen_ai.system.instructions")),
        "tools": tools or [tool.get("json_schema", tool) for tool in listed_tools],
    }
    if not messages:
        request = unpacked(attributes.get("gcp.vertex.agent.llm_request"))
    if not request or not isinstance(request, dict):
        return None
    log = read_request(span.place, request)
    log.request_length = len(log.entries)
    log.entries += read_response(span.place, _response(attributes) or replies)
    return log


def is_tool_span(span: Span) -> bool:
    is_named = first(span.attributes, *_TOOL_NAMES) is not None
    return is_named and span.attributes.get("gen_ai.operation.name") in (None, "execute_tool", "ai.toolCall")


def read_tool_span(span: Span) -> tuple[Call, Result | None]:
    attributes = span.attributes
    name = first(attributes, *_TOOL_NAMES)
    arguments = first(attributes, *_TOOL_ARGUMENTS)
    output = first(attributes, *_TOOL_RESULTS)
    events = dict(span.events)
    if {"gen_ai.tool.message", "gen_ai.choice"} <= events.keys():  # As Strands records a call.
        arguments = events["gen_ai.tool.message"].get("content")
        output = unpacked_parts(events["gen_ai.choice"].get("message"))
    if isinstance(output, list) and all(isinstance(part, dict) and list(part) == ["text"] for part in output):
        output = [{"type": "text", **part} for part in output]
    call = Call.read(first(attributes, *_TOOL_IDS), name, arguments)
    if output is None:
        output = span.error
    if output is None:
        return call, None
    result = read_result({"id": call.id, "name": name}, output, span.error is not None)[0]
    assert isinstance(result, Result)
    return call, result
