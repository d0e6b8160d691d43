"""The Chat Completions API."""

from typing import ClassVar

from studio.domain.events import Finish
from studio.domain.messages import Attachment, Call, Message, Part, Role, Text, Thinking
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

_FINISHES: dict[str, Finish] = {"length": "truncated", "content_filter": "filtered"}
_FINISH_REASONS: dict[Finish, str] = {"reply": "stop", "truncated": "length", "filtered": "content_filter"}
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_OWN_OPTIONS = ("seed", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_k", "stop", "store")
_NOT_OPTIONS = ("model", "messages", "stream", "stream_options", "tools", "response_format", "store", "n")
_NOT_SENT_BACK = ("role", "content", "annotations", "audio", "refusal", "tool_calls", "index")
_REPEATED_IN_EACH_CHUNK = ("role", "id", "type", "name", "format")


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    """Adds a chunk's piece of a message to what has come so far."""
    for key, value in delta.items():
        known = whole.get(key)
        if isinstance(value, list):
            _merge_entries(whole.setdefault(key, []), value)
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, str) and known and key not in _REPEATED_IN_EACH_CHUNK:
            whole[key] = known + value
        elif value is not None and not known:
            whole[key] = value


def _merge_entries(entries: list[Json], deltas: list[Json]) -> None:
    """Pieces share an index. Some servers number every call 0, or none, so a new id starts a new entry."""
    for delta in deltas:
        last = next((each for each in reversed(entries) if _continues(each, delta)), None)
        if last is None:
            entries.append(delta)
        else:
            _merge(last, delta)


def _continues(entry: Json, delta: Json) -> bool:
    if not isinstance(entry, dict) or not isinstance(delta, dict) or entry.get("index") != delta.get("index"):
        return False
    if any(delta.get(key) and entry.get(key) and delta[key] != entry[key] for key in ("id", "type")):
        return False
    starts_a_call = (delta.get("function") or {}).get("name")
    return "index" in delta or ("function" in delta and not starts_a_call)


class _StreamReader:
    def __init__(self) -> None:
        self._fields: dict[str, Json] = {}
        self._message: dict[str, Json] = {"role": "assistant"}
        self._finish: str | None = None

    def add(self, event: Json) -> str:
        self._fields |= {key: event[key] for key in ("id", "created", "model", "usage") if event.get(key)}
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        delta = choice.get("delta") or {}
        _merge(self._message, delta)
        self._finish = choice.get("finish_reason") or self._finish
        return Message("assistant", read_content(delta.get("content"))).text

    def body(self) -> Json:
        if not self._finish:
            raise BadReply("the stream ended before the reply did")
        choice = {"index": 0, "message": self._message, "finish_reason": self._finish}
        return {**self._fields, "object": "chat.completion", "choices": [choice]}


def _write_tool(tool: ToolOffer) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    if tool.strict:
        function["strict"] = True
    return {"type": "function", "function": function}


def _write_attachment(file: Attachment) -> Json:
    if file.kind == "image":
        return {"type": "image_url", "image_url": {"url": file.url}}
    if file.base64 is None:
        raise Invalid("the Chat Completions API takes a document's content, not its address")
    return {"type": "file", "file": {"filename": file.name or "document.pdf", "file_data": file.url}}


def _write_content(message: Message) -> Json:
    if not message.attachments:
        return message.text
    return [{"type": "text", "text": message.text}, *map(_write_attachment, message.attachments)]


def _write_call(call: Call, original: dict[str, Json]) -> Json:
    """The provider's own fields, such as a thought signature, go back with it."""
    item = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    return item | {key: value for key, value in original.items() if key not in item and key != "index"}


def _read_assistant(raw: dict[str, Json]) -> Message:
    content: list[Part] = read_content(raw.get("content") or raw.get("refusal"))
    if reasoning := text_of(raw.get("reasoning_content") or raw.get("reasoning")):
        content.insert(0, Thinking(reasoning))
    calls = [
        Call.read(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
        for call in raw.get("tool_calls") or ()
    ]
    return Message("assistant", content, calls, raw=raw)


class ChatCompletions(Wire):
    api = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    side_paths = ("/embeddings", "/moderations", "/completions", "/rerank", "/images/generations")
    vendor = "openai"
    address_variables: ClassVar = {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"}
    history_key = "messages"
    stream_fields: ClassVar = {"stream": True, "stream_options": {"include_usage": True}}
    option_places: ClassVar = {
        **{name: name for name in (*SHARED_OPTIONS, *_OWN_OPTIONS)},
        "max_output_tokens": "max_tokens",
        "max_tokens": "max_tokens",
        "max_completion_tokens": "max_completion_tokens",
        "stop_sequences": "stop",
        "reasoning_effort": "reasoning_effort",
        "verbosity": "verbosity",
        "text_verbosity": "verbosity",
    }

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        fields = dict(options)
        if prompt.tools:
            fields["tools"] = [_write_tool(tool) for tool in prompt.tools]
        if prompt.output:
            fields["response_format"] = {"type": "json_schema", "json_schema": write_output_format(prompt.output)}
        if not prompt.instructions:
            return fields, []
        return fields, [{"role": "system", "content": prompt.instructions}]

    def write_message(self, message: Message, verbatim: bool) -> list[Json]:
        if message.role != "assistant":
            return [message.raw if verbatim else {"role": message.role, "content": _write_content(message)}]
        raw: dict[str, Json] = message.raw if verbatim else {"content": message.text}
        item: dict[str, Json] = {"role": "assistant", "content": text_of(raw.get("content") or raw.get("refusal"))}
        # Sorted, so that a streamed and a plain reply lead to the same next request.
        item |= {key: raw[key] for key in sorted(raw) if key not in _NOT_SENT_BACK and raw[key] is not None}
        if message.calls:
            originals = raw.get("tool_calls") or [{}] * len(message.calls)
            item["tool_calls"] = [_write_call(*pair) for pair in zip(message.calls, originals, strict=True)]
        return [item]

    def write_results(self, results: list[Message]) -> list[Json]:
        items: list[Json] = [{"role": "tool", "tool_call_id": each.call_id, "content": each.text} for each in results]
        # A tool's message holds only text, so its files follow as the user's.
        if files := [file for each in results for file in each.attachments]:
            holder = Message("user", [Text("These files are attached to the results above."), *files])
            items += self.write_message(holder, verbatim=False)
        return items

    def forced_tool(self, name: str) -> Json:
        return {"type": "function", "function": {"name": name}}

    def read_reply(self, body: Json) -> Reply:
        if not body.get("choices"):
            raise BadReply(f"it has no choices: {brief(body, 200)}")
        choice = body["choices"][0]
        raw = choice["message"]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise BadReply(f"the model failed: {brief(choice.get('error'), 200)}")
        finish = _FINISHES.get(choice.get("finish_reason"), "reply")
        if raw.get("refusal"):
            finish = "filtered"
        usage = body.get("usage") or {}
        return Reply(
            _read_assistant(raw),
            finish,
            input_tokens=token_count(usage.get("prompt_tokens")),
            output_tokens=token_count(usage.get("completion_tokens")),
            cached_tokens=token_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")) or 0,
        )

    def stream_reader(self) -> _StreamReader:
        return _StreamReader()

    def read_messages(self, items: list[Json]) -> list[Message]:
        return [self._read_message(item) for item in items]

    def _read_message(self, item: dict[str, Json]) -> Message:
        """Raises ValueError for an unknown role."""
        role = _ROLES.get(item["role"])
        if role is None:
            raise ValueError(f"it has the unknown role {brief(item['role'])}")
        if role == "assistant":
            message = _read_assistant(item)
            if function := item.get("function_call"):  # The form from before `tool_calls`.
                message.calls.append(Call.read("", function["name"], function.get("arguments")))
            return message
        content = read_content(item.get("content"))
        if role == "tool":
            return Message(role, content, call_id=item.get("tool_call_id") or "", raw=item)
        return Message(role, content, raw=item, origin=self.api)

    def read_request(self, body: dict[str, Json], history: list[Json]) -> AgentRequest:
        tools, hosted_tools = read_tools(body.get("tools"))
        if body.get("web_search_options") is not None:
            hosted_tools.append("web_search")
        if body.get("mcp_servers"):
            hosted_tools.append("mcp")
        output = read_output_format((body.get("response_format") or {}).get("json_schema"))
        options = {key: value for key, value in body.items() if key not in _NOT_OPTIONS}
        return AgentRequest(Prompt("", tools, output), self.read_messages(history), options, hosted_tools)

    def write_reply(self, reply: Reply, model: str, number: int) -> dict[str, Json]:
        (message,) = self.write_message(reply.message, verbatim=False)
        finish_reason = "tool_calls" if reply.message.calls else _FINISH_REASONS[reply.finish]
        inputs = reply.input_tokens or 0
        outputs = reply.output_tokens or 0
        return {
            "id": f"chatcmpl-studio-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": inputs, "completion_tokens": outputs, "total_tokens": inputs + outputs},
        }

    def write_stream(self, body: dict[str, Json]) -> bytes:
        choice = body["choices"][0]
        delta = dict(choice["message"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta["tool_calls"])]
        chunk = {**body, "object": "chat.completion.chunk"}
        content = {**chunk, "usage": None, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        ending = {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason")}]}
        return server_sent_event(content) + server_sent_event(ending) + b"data: [DONE]\n\n"
