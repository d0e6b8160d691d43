"""The Responses format, without state on the provider's side."""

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

_REASONING = "reasoning.encrypted_content"


def _reasoning(output: list[Json]) -> str:
    pieces = []
    for item in output:
        if item.get("type") == "reasoning":
            parts = item.get("content") or item.get("summary")
            pieces += [text_of([part]) for part in parts] if isinstance(parts, list) else [text_of(parts)]
        elif item.get("type") == "message":
            pieces.append(reasoning_of(item.get("content")))
    return join_reasoning(*pieces)


class _Assembly:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "error":
            raise BadReply(f"the stream failed: {brief(event, 200)}")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]
        return str(event["delta"]) if kind == "response.output_text.delta" else ""

    def body(self) -> Json:
        if self._response is None:
            raise BadReply("the stream ended before the reply did")
        return {**self._response, "output": self._response.get("output") or self._items}


class Responses:
    path = "/responses"
    history_key = "input"
    stream_fields = b'"stream":true'

    def head(
        self, options: dict[str, Json], instructions: str, tools: list[ToolOffer], output: OutputFormat | None
    ) -> tuple[dict[str, Json], list[Json]]:
        fields = {**options, "store": False}
        if "reasoning" in fields:
            # OpenAI sends it unasked; servers that follow its older behaviour do not.
            fields["include"] = list(dict.fromkeys([*(fields.get("include") or ()), _REASONING]))
        if instructions:
            fields["instructions"] = instructions
        if tools:
            fields["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
                | {"strict": t.strict}
                for t in tools
            ]
        if output:
            schema = {"type": "json_schema", "name": output.name, "schema": output.schema, "strict": output.strict}
            fields["text"] = {**(fields.get("text") or {}), "format": schema}
        return fields, []

    def items(self, message: Message, verbatim: bool) -> list[Json]:
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        if message.role != "assistant":
            return [message.raw if verbatim else {"role": message.role, "content": message.text}]
        calls = (
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        )
        if verbatim:
            items = [item | next(calls) if item.get("type") == "function_call" else item for item in message.raw]
            # A reply cut off while reasoning ends in an item that is refused without the one that follows it.
            while items and items[-1].get("type") == "reasoning":
                items.pop()
            return items
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message.text}]}
        return [said, *calls] if message.text else list(calls)

    def read(self, body: Json) -> Reply:
        status = body.get("status") or "completed"
        if not isinstance(body.get("output"), list) or status not in ("completed", "incomplete"):
            raise BadReply(f"it has no finished output: {brief(body, 200)}")
        output = body["output"]
        contents = [item.get("content") or [] for item in output if item.get("type") == "message"]
        calls = [
            Call.read(item.get("call_id"), item.get("name"), item.get("arguments"))
            for item in output
            if item.get("type") == "function_call"
        ]
        finish: Finish = "reply"
        if status == "incomplete":
            finish = (
                "filtered" if (body.get("incomplete_details") or {}).get("reason") == "content_filter" else "truncated"
            )
        if any(isinstance(part, dict) and part.get("type") == "refusal" for content in contents for part in content):
            finish = "filtered"
        usage = body.get("usage") or {}
        return Reply(
            Message("assistant", "\n".join(filter(None, map(text_of, contents))), calls, raw=output),
            finish,
            count(usage.get("input_tokens")),
            count(usage.get("output_tokens")),
            count((usage.get("input_tokens_details") or {}).get("cached_tokens")) or 0,
            reasoning=_reasoning(output),
            answer="\n".join(filter(None, map(answer_of, contents))),
        )

    def assembly(self) -> _Assembly:
        return _Assembly()
