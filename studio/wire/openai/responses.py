"""The Responses API. The studio's own requests keep no state on the provider's side."""

from collections.abc import Iterator
from typing import ClassVar

from studio.domain.events import Finish
from studio.domain.messages import Attachment, Call, ForeignPart, Message
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, brief, without
from studio.wire.accepted import accepted_by
from studio.wire.base import Wire
from studio.wire.openai.responses_replies import ResponsesStreamReader, read_call, read_output, write_responses_stream
from studio.wire.openai.shared import (
    SHAPING_OPTIONS,
    SHARED_OPTIONS,
    Tools,
    add_usage,
    check_openai_model,
    is_openais,
    other_formats,
    read_content,
    read_output_format,
    shaped,
    text_of,
    without_refused_sampling,
    write_function,
    write_output_format,
    write_shared_option,
)
from studio.wire.strict_schemas import close_if_strict
from studio.wire.values import AgentRequest, BadReply, Prompt, Reply, ToolOffer

_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_LOGPROBS = "message.output_text.logprobs"
_NO_REASONING = {"effort": "none"}
_INCOMPLETE_REASONS: dict[Finish, str] = {
    "truncated": "max_output_tokens",
    "filtered": "content_filter",
    "unfinished": "error",
}
_OWN_OPTIONS = ("reasoning", "text", "include", "truncation", "max_tool_calls")
_NOT_OPTIONS = ("model", "input", "stream", "stream_options", "tools", "instructions", "store", "previous_response_id")
_MOST_LOGPROBS = 20
_STORES = "stores_responses"
"""Among the options, the user's `store: true`. An agent's own `store` does not hold for the studio's requests."""
_PREVIOUS = "previous_response_id"
"""Also the type of the item that opens a history which goes on from a response outside the conversation."""


def _write_tool(tool: ToolOffer) -> Json:
    return {"type": "function", **write_function(tool), "strict": tool.strict}


def _write_allowed_tools(allowed: Json) -> Json:
    names = allowed.get("toolNames") if isinstance(allowed, dict) else None
    if not isinstance(names, list):
        raise Invalid("`allowedTools` should be a mapping with a list of `toolNames`")
    tools = [{"type": "function", "name": name} for name in names]
    return {"type": "allowed_tools", "mode": allowed.get("mode", "auto"), "tools": tools}


def _is_reference(item: dict[str, Json]) -> bool:
    return item.get("type") == "item_reference" or (item.keys() - {"type"} == {"id"} and not item.get("type"))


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


def _leave_out_of_include(body: dict[str, Json], name: str) -> None:
    if rest := [each for each in body.pop("include", None) or () if each != name]:
        body["include"] = rest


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
        **{name: name for name in (*SHARED_OPTIONS, *_OWN_OPTIONS, *SHAPING_OPTIONS)},
        "context_management": "context_management",
        "reasoning_mode": "reasoning.mode",
        "reasoning_context": "reasoning.context",
        "max_output_tokens": "max_output_tokens",
        "max_tokens": "max_output_tokens",
        "max_completion_tokens": "max_output_tokens",
        "reasoning_effort": "reasoning.effort",
        "reasoning_summary": "reasoning.summary",
        "verbosity": "text.verbosity",
        "text_verbosity": "text.verbosity",
    }

    def options_in_effect(self, options: dict[str, Json]) -> dict[str, Json]:
        reasoning = options.get("reasoning")
        kept = without_refused_sampling(options, reasoning.get("effort") if isinstance(reasoning, dict) else None)
        if "top_logprobs" in options and "top_logprobs" not in kept:
            _leave_out_of_include(kept, _LOGPROBS)
        return kept

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        fields, prompt = shaped(options, prompt)
        fields["store"] = fields.pop(_STORES, False)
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

    def write_option(self, name: str, value: Json) -> dict[str, Json] | None:
        if name == "store" and value is True:
            return {_STORES: True}
        if name == "allowed_tools":
            return {"tool_choice": _write_allowed_tools(value)}
        if name != "logprobs":
            return write_shared_option(name, value)
        if not value:
            return {}
        return {"top_logprobs": _MOST_LOGPROBS if value is True else value, "include": [_LOGPROBS]}

    def fit_to_model(self, body: dict[str, Json], route: Route) -> None:
        accepted = accepted_by(self.vendor, route.name)
        if accepted.levels == () and body.get("reasoning") == _NO_REASONING:
            del body["reasoning"]
            _leave_out_of_include(body, _ENCRYPTED_REASONING)
        if isinstance(reasoning := body.get("reasoning"), dict) and "effort" in reasoning:
            reasoning["effort"] = accepted.nearest_level(reasoning["effort"])
        for tool in body.get("tools", ()):
            close_if_strict(tool, "parameters")
        close_if_strict((body.get("text") or {}).get("format") or {}, "schema")
        for item in body["input"] if is_openais(route) else ():
            # Parts of output belong to an item that has OpenAI's own id.
            if item.get("role") == "assistant" and "id" not in item:
                item["content"] = text_of(item["content"])

    def check_model(self, route: Route, prompt: Prompt) -> None:
        reasoning = route.options.get("reasoning", _NO_REASONING)
        check_openai_model(route, prompt, "reasoning", asks_to_reason=reasoning != _NO_REASONING)

    def tool_names_in(self, body: dict[str, Json]) -> Iterator[tuple[Json, str | int]]:
        choice = body["tool_choice"] if isinstance(body.get("tool_choice"), dict) else {}
        for each in (*body.get("tools", ()), choice, *choice.get("tools", ()), *body["input"]):
            if each.get("type") in ("function", "function_call") and "name" in each:
                yield each, "name"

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
        return add_usage(read_output(body), body)

    def stream_reader(self) -> ResponsesStreamReader:
        return ResponsesStreamReader()

    def history_of(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> list[Json]:
        items = body.get("input") or []
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        history: list[Json] = []
        if previous := body.get(_PREVIOUS):
            history += earlier.get(previous, [{"type": _PREVIOUS, "id": previous}])
        for item in items:
            if _is_reference(item):
                history += earlier.get(item["id"], [{**item, "type": "item_reference"}])
            else:
                history.append(item)
        return history

    def refers_to_state(self, body: dict[str, Json]) -> bool:
        items = body["input"] if isinstance(body.get("input"), list) else []
        return bool(body.get(_PREVIOUS)) or any(map(_is_reference, items))

    def self_contained(self, body: dict[str, Json], history: list[Json]) -> dict[str, Json]:
        fields = without(body, _PREVIOUS)
        if history and history[0].get("type") == _PREVIOUS:
            return fields | {_PREVIOUS: history[0]["id"], "input": history[1:]}
        return fields | {"input": history}

    def without_ids(self, body: dict[str, Json]) -> dict[str, Json]:
        if body.get("store") is False or not isinstance(body.get("input"), list):
            return body  # Nothing was kept, so the agent would meet the same refusal by itself.
        items = []
        for item in body["input"]:
            if item.get("type") in ("message", "function_call", "custom_tool_call") or "role" in item:
                items.append(without(item, "id"))
            elif item.get("type") != "reasoning" or item.get("encrypted_content"):
                items.append(item)
        return {**body, "input": items}

    def remember(self, history: list[Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        output = reply.get("output") or []
        items = {item["id"]: [item] for item in output if item.get("id")}
        return {**items, reply.get("id", ""): history + output}

    def read_messages(self, items: list[Json]) -> list[Message]:
        messages: list[Message] = []
        for item in items:
            kind = item.get("type") or "message"
            if kind == "function_call":
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant", []))
                messages[-1].calls.append(read_call(item))
            elif kind == "function_call_output":
                messages.append(Message("tool", read_content(item.get("output")), call_id=item.get("call_id") or ""))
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
        tools = Tools()
        tools.read(body.get("tools"))
        for item in history:
            if item.get("type") in ("tool_search_output", "additional_tools"):
                tools.read(item.get("tools"))
        text = body.get("text") or {}
        prompt = Prompt(body.get("instructions") or "", tools.functions, read_output_format(text.get("format")))
        options = without(body, *_NOT_OPTIONS, *_OWN_OPTIONS)
        options["reasoning_effort"] = (body.get("reasoning") or {}).get("effort")
        options["verbosity"] = text.get("verbosity")
        untranslatable = [*tools.finders, *other_formats(text.get("format"))]
        return AgentRequest(prompt, self.read_messages(history), options, tools.hosted, untranslatable=untranslatable)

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
        return write_responses_stream(body)
