"""The model messages and UI messages of the AI SDK, from version 4 on, and Mastra's stored messages."""

from studio.domain.messages import Thinking
from studio.domain.values import Json
from studio.features.import_logs.formats.entries import Piece, StepStart, first, read_call, read_file, read_result

_FAILURES = ("error-text", "error-json", "execution-denied")
_DENIED = "The call was denied."


def _read_output(part: dict[str, Json]) -> list[Piece]:
    """From version 5 on, a result is wrapped with its type."""
    output = first(part, "output", "result")
    if not isinstance(output, dict) or "output" not in part:
        return read_result(part, output)
    if output.get("type") == "execution-denied":
        return read_result(part, output.get("reason") or _DENIED, is_error=True)
    if output.get("type") in ("text", "json", "content", *_FAILURES) and "value" in output:
        return read_result(part, output["value"], output["type"] in _FAILURES)
    return read_result(part, output)


def _read_invocation(invocation: dict[str, Json]) -> list[Piece]:
    """A UI message keeps a call and its result together."""
    call = read_call({"args": first(invocation, "input", "rawInput"), **invocation})
    state = invocation.get("state")
    if state == "output-error":
        return [call, *read_result(invocation, invocation.get("errorText"), is_error=True)]
    if state == "output-denied":
        return [call, *read_result(invocation, _DENIED, is_error=True)]
    if state in ("result", "output-available") or "result" in invocation:
        return [call, *read_result(invocation, first(invocation, "output", "result"))]
    return [call]


def read_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    if kind == "step-start":
        return [StepStart()]
    if kind == "redacted-reasoning":
        return [Thinking("")]
    if kind in ("tool-call", "toolCall") and "state" not in part:
        return [read_call(part)]
    if kind == "tool-result":
        return _read_output(part)
    if kind == "tool-error":
        return read_result(part, part.get("error"), is_error=True)
    if kind in ("tool-approval-request", "tool-approval-response"):
        return []  # The call and its result are parts of their own.
    if "toolInvocation" in part:
        return _read_invocation(part["toolInvocation"])
    if kind == "dynamic-tool" or kind.startswith("tool-"):
        return _read_invocation({"toolName": kind.removeprefix("tool-"), **part})
    if kind in ("image", "file") and not isinstance(part.get("file"), dict):
        return [read_file(part)]
    return None


def parts_of(message: dict[str, Json]) -> list[Json]:
    """A UI message's parts. Version 4 may have its calls and files beside them, or have no parts at all."""
    parts = list(message.get("parts") or ())
    known = {part["toolInvocation"].get("toolCallId") for part in parts if "toolInvocation" in part}
    invocations: list[Json] = []
    step = None
    for invocation in message.get("toolInvocations") or ():
        if invocation.get("toolCallId") in known:
            continue
        if invocation.get("step") != step:
            invocations.append({"type": "step-start"})
            step = invocation.get("step")
        invocations.append({"toolInvocation": invocation})
    if message.get("content") and not any("text" in part for part in parts):
        parts.append(message["content"])
    if not any(part.get("type") == "file" for part in message.get("parts") or ()):
        parts += [{**file, "type": "file"} for file in message.get("experimental_attachments") or ()]
    return [*invocations, *parts]


def is_ui_message(message: dict[str, Json]) -> bool:
    return bool(message.get("toolInvocations") or message.get("experimental_attachments") or "format" in message)
