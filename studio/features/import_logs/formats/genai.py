"""The parts of messages in OpenTelemetry's conventions for generative AI."""

from studio.domain.messages import Text
from studio.domain.values import Json, as_text
from studio.features.import_logs.formats.entries import Piece, first, read_call, read_file, read_result


def read_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    if kind == "text" and "text" not in part:
        return [Text(as_text(first(part, "content", "value") or ""))]
    if kind in ("tool_call", "invalid_tool_call", "server_tool_call"):
        return [read_call(part)]
    if kind.endswith("tool_call_response"):
        return read_result(part, first(part, "response", "result", "server_tool_call_response"))
    if kind in ("blob", "uri", "binary"):
        return [read_file(part)]
    return None
