"""Reads a record that holds a conversation, or a request with its tools and its response."""

import re

from studio.domain.messages import Text
from studio.domain.values import Json, as_text, brief
from studio.features.import_logs.formats.accounting import account_for
from studio.features.import_logs.formats.entries import (
    MISSHAPEN,
    Entry,
    LoggedChat,
    Remark,
    Unreadable,
    first,
    unpacked,
)
from studio.features.import_logs.formats.joining import fingerprints
from studio.features.import_logs.formats.messages import is_message, read_instructions, read_messages
from studio.features.import_logs.formats.parts import LIKE_A_CALL
from studio.features.import_logs.formats.records import Place
from studio.wire.google.spelling import as_json_schema, list_of

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_GROUP_KEYS = ("functionDeclarations", "function_declarations", "tools")
_HISTORIES = (
    *("messages", "conversations", "conversation", "contents", "history", "chat_history", "all_messages"),
    *("items", "events", "traj", "trajectory", "uiMessages", "data"),
)
_INPUTS = ("input", "inputs", "prompt", "originalInput", "original_input")
_REQUESTS = ("request", "request_body", "requestBody", "body", "params", "kwargs", "values", "channel_values", *_INPUTS)
_RESPONSES = (
    *("response", "response_body", "responseBody", "output", "outputs", "completion", "preferred_output"),
    *("generatedItems", "generated_items", "new_items", "newItems", "responseMessages"),
)
_INSTRUCTIONS = ("system", "instructions", "system_prompt", "systemPrompt", "systemInstruction", "system_instruction")
_SETTINGS = ("config", "toolConfig", "model_parameters", "optional_params")
_SPAN_KEYS = {"span_id", "spanId", "traceId"}
_LIKE_MESSAGES = re.compile(r"""\s*\[?\s*\{.{0,200}?["'](role|parts|messages)["']\s*:""", re.DOTALL)
_PRINTED_MESSAGES = re.compile(r"(?is)system: .*\n(user|human): |\[?\w*Message\((role|content)=")


def _schema(function: dict[str, Json]) -> Json:
    schema = unpacked(first(function, *_SCHEMA_KEYS, "params_json_schema"))
    if not isinstance(schema, dict):
        return None
    if "type" not in schema:
        schema = first(schema, "json", "jsonSchema") or schema
    if schema.get("type") == "OBJECT":
        return as_json_schema(schema)
    if "_def" in schema or "def" in schema or "~standard" in schema:
        return None  # A Zod object, of which JSON keeps too little.
    return schema


def _functions(tools: Json) -> list[dict[str, Json]]:
    """Tools that the provider runs have no name, and so no definition."""
    tools = unpacked(tools or None)
    if isinstance(tools, dict) and "name" not in tools and all(isinstance(each, dict) for each in tools.values()):
        return [{"name": name, **tool} for name, tool in tools.items()]
    functions = []
    for tool in map(unpacked, list_of(tools)):
        if isinstance(tool, str):
            functions.append({"name": tool})
        elif group := first(tool, *_GROUP_KEYS):
            functions += _functions(group)
        else:
            functions.append(first(tool, "function", "toolSpec", "custom") or tool)
    return [function for function in functions if function.get("name")]


def read_tools(tools: Json) -> dict[str, Json]:
    """Raises Unreadable."""
    definitions = {}
    try:
        for function in _functions(tools):
            fields = {
                "name": str(function["name"]),
                "description": function.get("description"),
                "parameters": _schema(function),
                "annotations": function.get("annotations"),
            }
            definitions[fields["name"]] = {key: value for key, value in fields.items() if value is not None}
    except MISSHAPEN:
        raise Unreadable(f"its tools are in no known format: {brief(tools)}") from None
    return definitions


def _refuse_broken_messages(value: Json) -> None:
    """Tracers cut long values short, and what is left must not pass for someone's words."""
    if isinstance(value, str) and _PRINTED_MESSAGES.match(value):
        raise Unreadable(f"its messages are printed as one text: {brief(value)}")
    if isinstance(value, str) and _LIKE_MESSAGES.match(value) and isinstance(unpacked(value), str):
        raise Unreadable(f"its messages are cut short, or are not JSON: {brief(value)}")


def _history(request: dict[str, Json]) -> Json:
    """A request's messages, or None."""
    if isinstance(request.get("messages"), list) and not any(isinstance(each, list) for each in request["messages"]):
        return request["messages"]
    for key in (*_HISTORIES, *_INPUTS):
        value = unpacked(request.get(key))
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and is_message(value[0][0]):
            return value[0]  # LangChain's callbacks get a batch of one.
        if isinstance(value, list) and any(is_message(each) or isinstance(each, list) for each in value):
            return value
        if is_message(value) or (isinstance(value, str) and key in ("contents", *_INPUTS)):
            return [value]
    return None


def _request(record: dict[str, Json]) -> dict[str, Json] | None:
    """The object in a record that has the messages."""
    if _history(record) is not None:
        return record
    for key in _REQUESTS:
        inner = unpacked(record.get(key))
        if isinstance(inner, dict) and (request := _request(inner)):
            return request
    return None


def holds_conversation(value: Json) -> bool:
    if isinstance(value, list):
        return any(map(is_message, value))
    return isinstance(value, dict) and not is_message(value) and _request(value) is not None


def _replies(response: Json) -> list[Json] | None:
    """The messages in a response of any API, or None."""
    if isinstance(response, str):
        inner = unpacked(response)
        if not isinstance(inner, str) and (replies := _replies(inner)):
            return replies
        return [{"role": "assistant", "content": response}]
    if isinstance(response, list):
        return response if any(map(is_message, response)) else None
    if not isinstance(response, dict):
        return None
    if choices := first(response, "choices", "candidates", "generations"):
        choice = choices[0][0] if isinstance(choices[0], list) else choices[0]
        return [choice] if is_message(choice) else _replies(choice)
    if is_message(response):
        return [response]
    for key in ("messages", "body", *_RESPONSES):
        if replies := _replies(response.get(key)):
            return replies
    if response.get("steps"):
        return [reply for step in response["steps"] for reply in _replies(step) or ()]
    if first(response, "content", "text", "toolCalls", "tool_calls"):
        return [{**response, "role": "assistant"}]
    return None


def read_response(place: Place, response: Json) -> list[Entry]:
    _refuse_broken_messages(response)
    replies = _replies(response)
    if replies is not None:
        return read_messages(place, replies)
    if not response:
        return []
    if LIKE_A_CALL.search(as_text(response)):
        raise Unreadable(f"a response has calls in a form that is not understood: {brief(response)}", place)
    return [Entry("tool", [Remark(f"left out a response that is not understood: {brief(response)}")], place)]


def _add_response(log: LoggedChat, response: Json) -> None:
    """Some logs repeat the request in the response, or the response in the messages."""
    replies = read_response(log.place, response)
    asked = fingerprints(log.entries)
    answered = fingerprints(replies)
    if asked and answered[: len(asked)] == asked:
        log.entries = [*(entry for entry in log.entries if entry.role == "system"), *replies]
        return
    if log.entries and log.entries[-1].role == "assistant":
        has_closed = any(isinstance(piece, Text) and piece.text for piece in log.entries[-1].pieces[-1:])
        if (isinstance(response, str) and has_closed) or asked[-len(answered) :] == answered:
            return
    log.request_length = len(log.entries)
    log.entries += replies


def read_request(place: Place, request: dict[str, Json]) -> LoggedChat:
    """Raises Unreadable."""
    log = LoggedChat(place)
    settings = [request[key] for key in _SETTINGS if isinstance(request.get(key), dict)]
    for holder in (request, *settings):
        instructions = first(holder, *_INSTRUCTIONS)
        if isinstance(instructions, str | list | dict):
            log.entries += read_instructions(place, instructions)
        log.tools |= read_tools(holder.get("tools")) | read_tools(holder.get("functions"))
    history = _history(request) or []
    for item in history:
        _refuse_broken_messages(item)
    log.entries += read_messages(place, history)
    question = request.get("input")
    if history is first(request, "chat_history", "history") and isinstance(question, str) and question.strip():
        last = [entry for entry in log.entries if entry.role != "system"][-2:]
        if not any(entry.is_question and entry.text == question for entry in last):
            log.entries.append(Entry("user", [Text(question)], place))
    log.previous_response_id = str(request.get("previous_response_id") or "")
    return log


def _read_exchange(place: Place) -> LoggedChat:
    record = place.value
    request = _request(record)
    assert request is not None
    log = read_request(place, request)
    if record.get("id") is not None:
        log.id = str(record["id"])
    if request is not record:
        log.tools |= read_tools(record.get("tools"))
    response = first(record, *_RESPONSES)
    if "choices" in record or "candidates" in record:
        response = record
    if record.keys() & _SPAN_KEYS and isinstance(unpacked(response), str) and len(log.entries) == 1:
        raise Unreadable("it is a span with only a question and an answer, which hides any calls between them")
    if response is not None:
        _add_response(log, response)
    for holder in (record, response):
        if isinstance(holder, dict) and holder.get("id"):
            log.response_id = str(holder["id"])
    return log


def read_conversation(place: Place) -> LoggedChat:
    """Reads a value that `holds_conversation`. Raises Unreadable."""
    if isinstance(place.value, list):
        log = LoggedChat(place, entries=read_messages(place, place.value))
    else:
        log = _read_exchange(place)
    account_for(log, [place])
    return log
