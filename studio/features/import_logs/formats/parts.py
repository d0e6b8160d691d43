"""Reads a message's content. Frameworks wrap each other's formats, so each part is told by its own shape."""

import re

from studio.domain.messages import Call, ForeignPart, Text, Thinking
from studio.domain.values import Json, as_text, brief
from studio.features.import_logs.formats.entries import (
    Piece,
    Result,
    StepStart,
    Unreadable,
    call_id_of,
    first,
    provider_call,
    read_call,
    read_file,
    read_result,
    unpacked,
)
from studio.wire.anthropic.blocks import THINKING_TYPES, read_assistant
from studio.wire.google.contents import read_contents, read_model_parts
from studio.wire.google.spelling import fields_of, list_of
from studio.wire.openai.shared import read_content

_RESPONSES_CALLS = ("function_call", "custom_tool_call")
_HOSTED_ARGUMENTS = ("action", "actions", "operation", "queries", "code")
_AI_SDK_FAILURES = ("error-text", "error-json", "execution-denied")
_DENIED = "The call was denied."
_GEMINI_KEYS = {"text", "inlineData", "fileData", "thoughtSignature", "executableCode", "codeExecutionResult"}


def _read_otel_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    """The parts of messages in OpenTelemetry's conventions for generative AI."""
    if kind == "text" and "text" not in part:
        return [Text(as_text(first(part, "content", "value") or ""))]
    if kind in ("tool_call", "invalid_tool_call", "server_tool_call"):
        return [read_call(part)]
    if kind.endswith("tool_call_response"):
        return read_result(part, first(part, "response", "result", "server_tool_call_response"))
    if kind in ("blob", "uri", "binary"):
        return [read_file(part)]
    return None


def _read_responses_output(item: dict[str, Json]) -> list[Piece]:
    output = first(item, "output", "result")
    if isinstance(output, dict) and output.get("type") in ("text", "image"):
        output = [output]
    return read_result(item, output)


def _read_hosted_call(item: dict[str, Json]) -> list[Piece]:
    """Such an item holds its own result, unless the agent's code must run it and answer with an item."""
    name = item.get("name") or item["type"].removesuffix("_call")
    arguments = item.get("arguments") or {key: item[key] for key in _HOSTED_ARGUMENTS if item.get(key)}
    call = Call.read(call_id_of(item), name, arguments)
    if first(item, "call_id", "callId"):
        return [call]
    output = first(item, "error", "output", "outputs", "results")
    return [*provider_call(call), *read_result(item, output, bool(item.get("error")))]


def _read_responses_item(item: dict[str, Json], kind: str) -> list[Piece] | None:
    """The items of the Responses API and of the OpenAI Agents SDK, in Python's spelling and in JavaScript's."""
    if kind in _RESPONSES_CALLS:
        return [read_call(item)]
    if kind in ("input_image", "input_file") and first(item, "image", "file"):
        return [read_file(item)]
    if kind in ("mcp_approval_request", "mcp_approval_response"):
        return [ForeignPart(kind)]  # A call that was approved is an item of its own.
    if kind == "reasoning":
        return [Thinking("")]
    if kind.endswith(("_call_output", "_call_result")) or kind == "function_result":
        return _read_responses_output(item)
    if kind.endswith("_call"):
        return _read_hosted_call(item)
    return None


def _read_converse_result(result: dict[str, Json]) -> list[Piece]:
    texts = [as_text(first(block, "text", "json")) for block in result.get("content") or ()]
    return read_result(result, "".join(texts))


def _read_anthropic_block(block: dict[str, Json], kind: str) -> list[Piece] | None:
    """The content blocks of Anthropic's Messages API, and those of Bedrock's Converse API."""
    if kind == "tool_use":
        return [read_call(block)]
    if kind.endswith("_tool_use"):
        return provider_call(read_call(block))
    if kind.endswith("tool_result"):
        return read_result(block, first(block, "content", "output", "result"))
    if kind in THINKING_TYPES or "reasoningContent" in block:
        return [Thinking("")]
    if kind in ("image", "document") and "source" in block:
        return [*read_assistant([block]).content]
    if "toolUse" in block:
        return [read_call(block["toolUse"])]
    if "toolResult" in block:
        return _read_converse_result(block["toolResult"])
    return None


def _read_ai_sdk_output(part: dict[str, Json]) -> list[Piece]:
    """From version 5 on, a result is wrapped with its type."""
    output = first(part, "output", "result")
    if not isinstance(output, dict) or "output" not in part:
        return read_result(part, output)
    if output.get("type") == "execution-denied":
        return read_result(part, output.get("reason") or _DENIED, is_error=True)
    if output.get("type") in ("text", "json", "content", *_AI_SDK_FAILURES) and "value" in output:
        return read_result(part, output["value"], output["type"] in _AI_SDK_FAILURES)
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


def _read_ai_sdk_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    """The model messages and UI messages of the AI SDK, from version 4 on, and Mastra's stored messages."""
    if kind == "step-start":
        return [StepStart()]
    if kind == "redacted-reasoning":
        return [Thinking("")]
    if kind in ("tool-call", "toolCall") and "state" not in part:
        return [read_call(part)]
    if kind == "tool-result":
        return _read_ai_sdk_output(part)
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


def _ui_message_parts(message: dict[str, Json]) -> list[Json]:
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


def _is_ui_message(message: dict[str, Json]) -> bool:
    return bool(message.get("toolInvocations") or message.get("experimental_attachments") or "format" in message)


def _read_gemini_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    """The parts of Gemini's contents, in camel case or in snake case."""
    if kind:
        return None
    fields = fields_of(part)
    if "functionCall" in fields:
        return [*read_model_parts([fields]).calls]
    if "functionResponse" in fields:
        (message,) = read_contents([{"parts": [fields]}])
        result = Result(message.text, message.call_id, message.tool_name, message.is_error)
        return [result, *message.attachments]
    if fields.keys() & _GEMINI_KEYS:
        (message,) = read_contents([{"parts": [fields]}])
        return [*message.content]
    return None


LIKE_A_CALL = re.compile(r"(tool|function)s?[-_]?(call|use|invocation|request)", re.IGNORECASE)
CONTENT_KEYS = ("content", "value", "text", "contents", "blocks", "message")
_RESULT_TYPES = (
    *("tool-result", "tool-error", "tool-approval-response", "tool_result", "tool_call_response"),
    *("function_result", "function_call_output"),
)
_RESULT_KEYS = {"functionResponse", "function_response", "toolResult"}
_COMMON_TYPES = ("text", "input_text", "output_text", "tool_use", "tool-call", "tool_call", "step-start")


_READERS = (_read_otel_part, _read_responses_item, _read_anthropic_block, _read_ai_sdk_part, _read_gemini_part)
"""Each takes a part and its type, and gives None for one that is not of its format."""


def _unknown(part: dict[str, Json]) -> list[Piece]:
    """Raises Unreadable for what may be a call, since a test without it would forbid it."""
    keys = [key for key in part if part[key] is not None]
    kind = str(first(part, "type", "kind") or ", ".join(keys[:4]))
    if LIKE_A_CALL.search(" ".join([kind, *keys])) or {"name", "arguments"} <= set(keys):
        raise Unreadable(f"it has a call in a form that is not understood: {brief(part)}")
    if not kind:
        return []
    return [ForeignPart(kind)]


def _read_part(part: Json) -> list[Piece]:
    if not isinstance(part, dict):
        return [Text(as_text(part))]
    kind = str(first(part, "type", "block_type") or "")
    if isinstance(part.get("text"), dict):
        raise Unreadable("it looks like a thread of the Assistants API, whose messages leave out its calls")
    for reader in _READERS:
        pieces = reader(part, kind)
        if pieces is not None:
            return pieces
    if kind:
        (piece,) = read_content([part | {"type": kind}])
        if not isinstance(piece, ForeignPart):
            return [piece]
    return _unknown(part)


def read_parts(content: Json) -> list[Piece]:
    """Text, one part or a list of parts. Raises Unreadable."""
    return [piece for part in list_of(content) for piece in _read_part(part)]


def is_result_part(part: Json) -> bool:
    return isinstance(part, dict) and (part.get("type") in _RESULT_TYPES or bool(part.keys() & _RESULT_KEYS))


def _is_common_part(part: Json) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in _COMMON_TYPES or list(part) in (["text"], ["toolUse"]) or is_result_part(part)


def unpacked_parts(content: Json) -> Json:
    """A database or a span holds parts as JSON in a string. Any other content is returned as it is."""
    if not isinstance(content, str):
        return content
    value = unpacked(content)
    if isinstance(value, list) and any(map(_is_common_part, value)):
        return value
    if isinstance(value, dict) and "parts" in value and "format" in value:
        return content_of(value)
    return content


def content_of(message: dict[str, Json]) -> Json:
    """A message's text or parts, under whichever key."""
    content = first(message, *CONTENT_KEYS)
    if isinstance(content, dict) and isinstance(content.get("parts"), list) and message.get("role") != "tool":
        return content_of(content)
    if _is_ui_message(message) and isinstance(content, str | None):
        return _ui_message_parts(message)
    return unpacked_parts(message.get("parts")) or content
