"""The items of the Responses API and of the OpenAI Agents SDK, in Python's spelling and in JavaScript's."""

from studio.domain.messages import Call, ForeignPart, Thinking
from studio.domain.values import Json
from studio.features.import_logs.formats.entries import (
    Piece,
    call_id_of,
    first,
    provider_call,
    read_call,
    read_file,
    read_result,
)

_OWN_CALLS = ("function_call", "custom_tool_call")
_ARGUMENTS = ("action", "actions", "operation", "queries", "code")


def _read_output(item: dict[str, Json]) -> list[Piece]:
    output = first(item, "output", "result")
    if isinstance(output, dict) and output.get("type") in ("text", "image"):
        output = [output]
    return read_result(item, output)


def _read_hosted_call(item: dict[str, Json]) -> list[Piece]:
    """Such an item holds its own result, unless the agent's code must run it and answer with an item."""
    name = item.get("name") or item["type"].removesuffix("_call")
    arguments = item.get("arguments") or {key: item[key] for key in _ARGUMENTS if item.get(key)}
    call = Call.read(call_id_of(item), name, arguments)
    if first(item, "call_id", "callId"):
        return [call]
    output = first(item, "error", "output", "outputs", "results")
    return [*provider_call(call), *read_result(item, output, bool(item.get("error")))]


def read_part(item: dict[str, Json], kind: str) -> list[Piece] | None:
    if kind in _OWN_CALLS:
        return [read_call(item)]
    if kind in ("input_image", "input_file") and first(item, "image", "file"):
        return [read_file(item)]
    if kind in ("mcp_approval_request", "mcp_approval_response"):
        return [ForeignPart(kind)]  # A call that was approved is an item of its own.
    if kind == "reasoning":
        return [Thinking("")]
    if kind.endswith(("_call_output", "_call_result")) or kind == "function_result":
        return _read_output(item)
    if kind.endswith("_call"):
        return _read_hosted_call(item)
    return None
