"""The Responses API. The studio's own requests keep no state on the provider's side."""

from collections.abc import Iterator
from typing import ClassVar

from studio.domain.events import Finish
from studio.domain.messages import Attachment, Call, ForeignPart, Message, Part, Text, Thinking
from studio.domain.problems import Invalid
from studio.domain.values import Json, brief
from studio.wire.base import Wire, server_sent_event
from studio.wire.openai_shared import (
    SHARED_OPTIONS,
    read_content,
    read_output_format,
    read_tools,
    text_of,
    write_output_format,
)
from studio.wire.values import AgentRequest, BadReply, Prompt, Reply, ToolOffer, token_count

_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_INCOMPLETE_REASONS: dict[Finish, str] = {"truncated": "max_output_tokens", "filtered": "content_filter"}
_OWN_OPTIONS = ("reasoning", "text", "include", "truncation", "max_tool_calls")
_NOT_OPTIONS = ("model", "input", "stream", "stream_options", "tools", "instructions", "store", "previous_response_id")


class _StreamReader:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "error":
            raise BadReply(f"the stream failed: {brief(event, 200)}")
        if kind == "response.output_text.delta":
            return str(event["delta"])
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]
        return ""

    def body(self) -> Json:
        if self._response is None:
            raise BadReply("the stream ended before the reply did")
        return {**self._response, "output": self._response.get("output") or self._items}


def _write_tool(tool: ToolOffer) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **function, "strict": tool.strict}


def _write_attachment(file: Attachment) -> Json:
    if file.kind == "image":
        return {"type": "input_image", "image_url": file.url, "detail": "auto"}
    if file.base64 is None:
        return {"type": "input_file", "file_url": file.url}
    return {"type": "input_file", "filename": file.name or "document.pdf", "file_data": file.url}


def _write_content(message: Message) -> Json:
    if not message.attachments:
        return message.text
    return [{"type": "input_text", "text": message.text}, *map(_write_attachment, message.attachments)]


def _write_call(call: Call) -> dict[str, Json]:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _read_call(item: dict[str, Json]) -> Call:
    return Call.read(item.get("call_id"), item.get("name"), item.get("arguments"))


def _read_reasoning(item: dict[str, Json]) -> list[Part]:
    pieces = item.get("content") or item.get("summary")
    if not isinstance(pieces, list):
        return [Thinking(text_of(pieces))]
    return [Thinking(text_of([piece])) for piece in pieces]


def _read_output(output: list[Json]) -> Message:
    """A reply's items, as one message."""
    thoughts: list[Part] = []
    texts = []
    calls = []
    for item in output:
        kind = item.get("type")
        if kind == "reasoning":
            thoughts += _read_reasoning(item)
        elif kind == "function_call":
            calls.append(_read_call(item))
        elif kind == "message":
            parts = read_content(item.get("content"))
            thoughts += [part for part in parts if isinstance(part, Thinking)]
            texts.append(Message("assistant", parts).text)
    return Message("assistant", [*thoughts, Text("\n".join(filter(None, texts)))], calls, raw=output)


def _read_finish(body: dict[str, Json]) -> Finish:
    for item in body["output"]:
        parts = item.get("content") if item.get("type") == "message" else None
        if any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts or ()):
            return "filtered"
    if body.get("status") != "incomplete":
        return "reply"
    if (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        return "filtered"
    return "truncated"


def _item_events(index: int, item: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    """The events that stream one item of a reply."""
    place = {"output_index": index, "item_id": item.get("id")}
    opening = {**item, "status": "in_progress"}
    if item["type"] == "message":
        yield "output_item.added", {"output_index": index, "item": {**opening, "content": []}}
        for number, part in enumerate(item["content"]):
            part_place = {**place, "content_index": number}
            if part["type"] == "output_text":
                yield "content_part.added", {**part_place, "part": {**part, "text": ""}}
                yield "output_text.delta", {**part_place, "delta": part["text"], "logprobs": []}
                yield "output_text.done", {**part_place, "text": part["text"], "logprobs": []}
            else:
                yield "content_part.added", {**part_place, "part": part}
            yield "content_part.done", {**part_place, "part": part}
    elif item["type"] == "function_call":
        yield "output_item.added", {"output_index": index, "item": {**opening, "arguments": ""}}
        yield "function_call_arguments.delta", {**place, "delta": item["arguments"]}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
    else:
        yield "output_item.added", {"output_index": index, "item": item}
    yield "output_item.done", {"output_index": index, "item": item}


class Responses(Wire):
    api = "responses"
    title = "Responses"
    path = "/responses"
    side_paths = ("/responses/input_tokens", "/responses/compact")
    vendor = "openai"
    address_variables: ClassVar = {"OPENAI_BASE_URL": "/v1"}
    history_key = "input"
    stream_fields: ClassVar = {"stream": True}
    option_places: ClassVar = {
        **{name: name for name in (*SHARED_OPTIONS, *_OWN_OPTIONS)},
        "max_output_tokens": "max_output_tokens",
        "max_tokens": "max_output_tokens",
        "max_completion_tokens": "max_output_tokens",
        "reasoning_effort": "reasoning.effort",
        "reasoning_summary": "reasoning.summary",
        "verbosity": "text.verbosity",
        "text_verbosity": "text.verbosity",
    }

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        fields = {**options, "store": False}
        if "reasoning" in fields:
            # OpenAI sends it unasked; servers that follow its older behaviour do not.
            fields["include"] = list(dict.fromkeys([*(fields.get("include") or ()), _ENCRYPTED_REASONING]))
        if prompt.instructions:
            fields["instructions"] = prompt.instructions
        if prompt.tools:
            fields["tools"] = [_write_tool(tool) for tool in prompt.tools]
        if prompt.output:
            output_format = {"type": "json_schema", **write_output_format(prompt.output)}
            fields["text"] = {**(fields.get("text") or {}), "format": output_format}
        return fields, []

    def write_message(self, message: Message, verbatim: bool) -> list[Json]:
        if message.role != "assistant":
            return [message.raw if verbatim else {"role": message.role, "content": _write_content(message)}]
        calls = map(_write_call, message.calls)
        if verbatim:
            items = [item | next(calls) if item.get("type") == "function_call" else item for item in message.raw]
            # A reply cut off while reasoning ends in an item that is refused without the one that follows it.
            while items and items[-1].get("type") == "reasoning":
                items.pop()
            return items
        if not message.text:
            return list(calls)
        content = [{"type": "output_text", "text": message.text}]
        return [{"type": "message", "role": "assistant", "content": content}, *calls]

    def write_results(self, results: list[Message]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": each.call_id, "output": _write_content(each)}
            for each in results
        ]

    def forced_tool(self, name: str) -> Json:
        return {"type": "function", "name": name}

    def read_reply(self, body: Json) -> Reply:
        status = body.get("status") or "completed"
        if not isinstance(body.get("output"), list) or status not in ("completed", "incomplete"):
            raise BadReply(f"it has no finished output: {brief(body, 200)}")
        usage = body.get("usage") or {}
        return Reply(
            _read_output(body["output"]),
            _read_finish(body),
            input_tokens=token_count(usage.get("input_tokens")),
            output_tokens=token_count(usage.get("output_tokens")),
            cached_tokens=token_count((usage.get("input_tokens_details") or {}).get("cached_tokens")) or 0,
        )

    def stream_reader(self) -> _StreamReader:
        return _StreamReader()

    def history_of(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> list[Json]:
        items = body.get("input") or []
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        if previous := body.get("previous_response_id"):
            items = [{"type": "item_reference", "id": previous}, *items]
        history: list[Json] = []
        for item in items:
            if item.get("type") != "item_reference":
                history.append(item)
            elif item["id"] in earlier:
                history += earlier[item["id"]]
            else:
                raise Invalid(f"`{item['id']}` is no reply of this conversation")
        return history

    def refers_to_state(self, body: dict[str, Json]) -> bool:
        items = body["input"] if isinstance(body.get("input"), list) else []
        return bool(body.get("previous_response_id")) or any(item.get("type") == "item_reference" for item in items)

    def self_contained(self, body: dict[str, Json], history: list[Json]) -> dict[str, Json]:
        return {key: value for key, value in body.items() if key != "previous_response_id"} | {"input": history}

    def remember(self, history: list[Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        items = {item["id"]: [item] for item in reply["output"] if item.get("id")}
        return {**items, reply.get("id", ""): history + reply["output"]}

    def read_messages(self, items: list[Json]) -> list[Message]:
        messages: list[Message] = []
        for item in items:
            kind = item.get("type") or "message"
            if kind == "function_call":
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant", []))
                messages[-1].calls.append(_read_call(item))
            elif kind == "function_call_output":
                messages.append(Message("tool", read_content(item["output"]), call_id=item["call_id"]))
            elif kind == "message":
                messages.append(self._read_message(item))
            elif kind != "reasoning":
                messages.append(Message("user", [ForeignPart(kind)]))
        return messages

    def _read_message(self, item: dict[str, Json]) -> Message:
        content = read_content(item.get("content"))
        if item["role"] == "assistant":
            return Message("assistant", content)
        if item["role"] in ("system", "developer"):
            return Message("system", content, raw=item, origin=self.api)
        return Message("user", content, raw=item, origin=self.api)

    def read_request(self, body: dict[str, Json], history: list[Json]) -> AgentRequest:
        tools, hosted_tools = read_tools(body.get("tools"))
        text = body.get("text") or {}
        prompt = Prompt(body.get("instructions") or "", tools, read_output_format(text.get("format")))
        options = {key: value for key, value in body.items() if key not in (*_NOT_OPTIONS, *_OWN_OPTIONS)}
        options["reasoning_effort"] = (body.get("reasoning") or {}).get("effort")
        options["verbosity"] = text.get("verbosity")
        return AgentRequest(prompt, self.read_messages(history), options, hosted_tools)

    def write_reply(self, reply: Reply, model: str, number: int) -> dict[str, Json]:
        message = reply.message
        output: list[Json] = []
        if message.text or not message.calls:
            content = [{"type": "output_text", "text": message.text, "annotations": []}]
            output.append({"type": "message", "role": "assistant", "content": content, "id": f"msg_studio_{number}_0"})
        for call in message.calls:
            output.append({**_write_call(call), "id": f"fc_studio_{number}_{len(output)}"})
        reason = _INCOMPLETE_REASONS.get(reply.finish)
        inputs = reply.input_tokens or 0
        outputs = reply.output_tokens or 0
        return {
            "id": f"resp_studio_{number}",
            "object": "response",
            "created_at": 1,
            "model": model,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": [{**item, "status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": inputs,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": outputs,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": inputs + outputs,
            },
        }

    def write_stream(self, body: dict[str, Json]) -> bytes:
        events: list[tuple[str, dict[str, Json]]] = [
            ("created", {"response": {**body, "status": "in_progress", "output": [], "usage": None}})
        ]
        for index, item in enumerate(body["output"]):
            events += _item_events(index, item)
        events.append((body.get("status") or "completed", {"response": body}))
        return b"".join(
            server_sent_event({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
            for number, (name, fields) in enumerate(events)
        )
