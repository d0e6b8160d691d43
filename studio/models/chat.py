"""The Chat Completions format."""

from studio.domain.events import Finish
from studio.domain.reasoning import join_reasoning
from studio.domain.values import Json, brief
from studio.models.messages import (
    BadReply,
    Call,
    Message,
    OutputFormat,
    Reply,
    ToolOffer,
    answer_of,
    count,
    reasoning_of,
    text_of,
)

_FINISHES: dict[str, Finish] = {"length": "truncated", "content_filter": "filtered"}
_REPLY_ONLY = ("annotations", "audio", "refusal", "tool_calls", "index")
_REPEATED_IN_EACH_CHUNK = ("role", "id", "type", "name", "format")


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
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


class _Assembly:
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
        return answer_of(delta.get("content"))

    def body(self) -> Json:
        if not self._finish:
            raise BadReply("the stream ended before the reply did")
        choice = {"index": 0, "message": self._message, "finish_reason": self._finish}
        return {**self._fields, "object": "chat.completion", "choices": [choice]}


class Chat:
    path = "/chat/completions"
    history_key = "messages"
    stream_fields = b'"stream":true,"stream_options":{"include_usage":true}'

    def head(
        self, options: dict[str, Json], instructions: str, tools: list[ToolOffer], output: OutputFormat | None
    ) -> tuple[dict[str, Json], list[Json]]:
        fields = dict(options)
        if tools:
            fields["tools"] = [{"type": "function", "function": self._function(tool)} for tool in tools]
        if output:
            schema = {"name": output.name, "schema": output.schema, "strict": output.strict}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields, [{"role": "system", "content": instructions}] if instructions else []

    @staticmethod
    def _function(tool: ToolOffer) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {**function, "strict": True} if tool.strict else function

    def items(self, message: Message, verbatim: bool) -> list[Json]:
        if message.role == "tool":
            return [{"role": "tool", "tool_call_id": message.call_id, "content": message.text}]
        if message.role != "assistant":
            return [message.raw if verbatim else {"role": message.role, "content": message.text}]
        raw = message.raw if verbatim else {}
        item: dict[str, Json] = {"role": "assistant", "content": message.text}
        # Sorted, so that a streamed and a plain reply lead to the same next request.
        item |= {key: raw[key] for key in sorted(raw) if key not in (*item, *_REPLY_ONLY) and raw[key] is not None}
        if message.calls:
            originals = raw.get("tool_calls") or [{}] * len(message.calls)
            item["tool_calls"] = [self._call(*pair) for pair in zip(message.calls, originals, strict=True)]
        return [item]

    @staticmethod
    def _call(call: Call, original: dict[str, Json]) -> Json:
        item = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        return item | {key: value for key, value in original.items() if key not in item and key != "index"}

    def read(self, body: Json) -> Reply:
        if not body.get("choices"):
            raise BadReply(f"it has no choices: {brief(body, 200)}")
        choice = body["choices"][0]
        raw = choice["message"]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise BadReply(f"the model failed: {brief(choice.get('error'), 200)}")
        calls = [
            Call.read(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
            for call in raw.get("tool_calls") or ()
        ]
        usage = body.get("usage") or {}
        content = raw.get("content") or raw.get("refusal")
        reasoning = text_of(raw.get("reasoning_content") or raw.get("reasoning"))
        return Reply(
            Message("assistant", text_of(content), calls, raw=raw),
            "filtered" if raw.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "reply"),
            count(usage.get("prompt_tokens")),
            count(usage.get("completion_tokens")),
            count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")) or 0,
            reasoning=join_reasoning(reasoning, reasoning_of(content)),
            answer=answer_of(content),
        )

    def assembly(self) -> _Assembly:
        return _Assembly()
