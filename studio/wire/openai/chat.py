"""The Chat Completions API, and what some models demand of a history that they did not write themselves."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import ClassVar

from studio.domain.events import Finish
from studio.domain.messages import Attachment, Call, ForeignPart, Message, Part, Role, Text, Thinking
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, brief, without
from studio.wire.accepted import NO_SIGNATURE, accepted_by, is_before_gemini_3
from studio.wire.base import Wire
from studio.wire.errors import unknown_role
from studio.wire.openai.chat_streams import END_OF_STREAM, ChatStreamReader, write_chat_stream
from studio.wire.openai.shared import (
    SHAPING_OPTIONS,
    SHARED_OPTIONS,
    Tools,
    add_usage,
    check_openai_model,
    end_early,
    other_formats,
    read_content,
    read_finish,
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

_MISTRAL = re.compile(r"(?i)(mi[sx]|codes|devs|minis|magis|pix)tral")
_MISTRAL_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")

_FINISH_REASONS: dict[Finish, str] = {
    "reply": "stop",
    "truncated": "length",
    "filtered": "content_filter",
    "unfinished": "error",
}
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
_GEMINI_THOUGHT = re.compile(r"<thought>(.*?)(?:</thought>|\Z)", re.DOTALL)


def _signed(messages: list[Json]) -> list[Json]:
    """From version 3 on, Gemini refuses a step whose first call has no thought signature."""
    for message in messages:
        if calls := message.get("tool_calls"):
            calls[0].setdefault("extra_content", {"google": {"thought_signature": NO_SIGNATURE}})
    return messages


def _nine_characters(call_id: str) -> str:
    if _MISTRAL_CALL_ID.fullmatch(call_id):
        return call_id
    return blake2b(call_id.encode()).hexdigest()[:9]


def _alternating(messages: list[Json]) -> list[Json]:
    """Mistral refuses the user straight after a tool, an empty reply, and call ids of another form."""
    fitted: list[Json] = []
    for message in messages:
        role = message["role"]
        if role == "user" and fitted and fitted[-1]["role"] == "tool":
            fitted.append({"role": "assistant", "content": "I have the results."})
        elif role == "tool":
            message["tool_call_id"] = _nine_characters(message["tool_call_id"])
        elif role == "assistant" and not message.get("content") and not message.get("tool_calls"):
            message["content"] = "(no reply)"
        for call in message.get("tool_calls") or ():
            call["id"] = _nine_characters(call["id"])
        fitted.append(message)
    return fitted


def _fit_history(messages: list[Json], route: Route) -> list[Json]:
    if _MISTRAL.search(f"{route.label} {route.provider.endpoint}"):
        return _alternating(messages)
    model = route.name.lower()
    signs_calls = "gemini-" in model and not is_before_gemini_3(model)
    return _signed(messages) if signs_calls and route.provider.name != "openrouter" else messages


def _write_tool(tool: ToolOffer) -> Json:
    function = write_function(tool)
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


def _read_said(raw: dict[str, Json]) -> list[Part]:
    said = raw.get("content")
    if said in (None, "", []):
        said = raw.get("refusal") or (raw.get("audio") or {}).get("transcript")
    if isinstance(said, str) and (thought := _GEMINI_THOUGHT.match(said)):
        return [Thinking(thought[1]), Text(said[thought.end() :])]
    return read_content(said)


def _read_assistant(raw: dict[str, Json]) -> Message:
    content = _read_said(raw)
    if reasoning := text_of(raw.get("reasoning_content") or raw.get("reasoning") or raw.get("reasoning_details")):
        content.insert(0, Thinking(reasoning))
    calls = []
    for call in raw.get("tool_calls") or ():
        if call.get("type") == "custom":
            content.append(ForeignPart("custom"))
        else:
            calls.append(Call.read(call.get("id"), call["function"].get("name"), call["function"].get("arguments")))
    return Message("assistant", content, calls, raw=raw)


def _finish_reason(choice: dict[str, Json]) -> Json:
    """OpenRouter gives a call that Gemini botched a reason that hides it. Raises BadReply."""
    reason = choice.get("finish_reason")
    if choice.get("native_finish_reason") in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):
        return choice["native_finish_reason"]
    if choice.get("error") or reason == "error":
        raise BadReply(f"the model failed: {brief(choice.get('error'), 200)}")
    return reason


class ChatCompletions(Wire):
    api = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    side_paths = ("/embeddings", "/moderations", "/completions", "/rerank", "/images/generations")
    vendor = "openai"
    address_variables: ClassVar = {
        "OPENAI_BASE_URL": "/v1",
        "OPENAI_API_BASE": "/v1",
        "OPENROUTER_BASE_URL": "/openrouter/v1",
        "OPENROUTER_API_BASE": "/openrouter/v1",
    }
    history_key = "messages"
    stream_fields: ClassVar = {"stream": True, "stream_options": {"include_usage": True}}
    end_of_stream: ClassVar = END_OF_STREAM
    option_places: ClassVar = {
        **{name: name for name in (*SHARED_OPTIONS, *_OWN_OPTIONS, *SHAPING_OPTIONS)},
        "prediction": "prediction",
        "max_output_tokens": "max_tokens",
        "max_tokens": "max_tokens",
        "max_completion_tokens": "max_completion_tokens",
        "stop_sequences": "stop",
        "reasoning_effort": "reasoning_effort",
        "verbosity": "verbosity",
        "text_verbosity": "verbosity",
    }

    def options_in_effect(self, options: dict[str, Json]) -> dict[str, Json]:
        return without_refused_sampling(options, options.get("reasoning_effort"))

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        fields, prompt = shaped(options, prompt)
        if prompt.tools:
            fields["tools"] = [_write_tool(tool) for tool in prompt.tools]
        if prompt.output:
            fields["response_format"] = {"type": "json_schema", "json_schema": write_output_format(prompt.output)}
        if not prompt.instructions:
            return fields, []
        return fields, [{"role": options.get("system_message_mode", "system"), "content": prompt.instructions}]

    def write_option(self, name: str, value: Json) -> dict[str, Json] | None:
        return write_shared_option(name, value)

    def fit_to_model(self, body: dict[str, Json], route: Route) -> None:
        accepted = accepted_by(self.vendor, route.name)
        body["messages"] = _fit_history(body["messages"], route)
        if accepted.levels == () and body.get("reasoning_effort") == "none":
            del body["reasoning_effort"]
        if accepted.levels and (level := body.get("reasoning_effort")):
            # Only Responses has `max`.
            body["reasoning_effort"] = accepted.nearest_level("xhigh" if level == "max" else level)
        if accepted.levels and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        for tool in body.get("tools", ()):
            close_if_strict(tool["function"], "parameters")
        close_if_strict((body.get("response_format") or {}).get("json_schema") or {}, "schema")

    def check_model(self, route: Route, prompt: Prompt) -> None:
        level = route.options.get("reasoning_effort", "none")
        check_openai_model(route, prompt, "reasoning_effort", asks_to_reason=level != "none")

    def tool_names_in(self, body: dict[str, Json]) -> Iterator[tuple[Json, str | int]]:
        calls = [call for message in body["messages"] for call in message.get("tool_calls") or ()]
        for each in (*body.get("tools", ()), body.get("tool_choice"), *calls):
            if isinstance(each, dict) and "function" in each:
                yield each["function"], "name"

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
        reason = _finish_reason(choice)
        finish = read_finish(reason)
        # A reply that was stopped may have no message at all.
        raw = choice["message"] if finish == "reply" else choice.get("message") or {}
        reply = Reply(_read_assistant(raw), has_other_charges=bool(raw.get("executed_tools")))
        if raw.get("refusal"):
            reply.finish = "filtered"
        elif finish != "reply":
            end_early(reply, reason)
        return add_usage(reply, body)

    def stream_reader(self) -> ChatStreamReader:
        return ChatStreamReader()

    def read_messages(self, items: list[Json]) -> list[Message]:
        return [self._read_message(item) for item in items]

    def _read_message(self, item: dict[str, Json]) -> Message:
        """Raises ValueError for an unknown role."""
        role = _ROLES.get(item["role"])
        if role is None:
            raise unknown_role(item["role"])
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
        tools = Tools()
        tools.read(body.get("tools"))
        if body.get("web_search_options") is not None:
            tools.hosted.append("web_search")
        if body.get("mcp_servers"):
            tools.hosted.append("mcp")
        shape = body.get("response_format") or {}
        prompt = Prompt("", tools.functions, read_output_format(shape.get("json_schema")))
        options = without(body, *_NOT_OPTIONS)
        untranslatable = [*tools.finders, *other_formats(shape)]
        return AgentRequest(prompt, self.read_messages(history), options, tools.hosted, untranslatable=untranslatable)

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
        return write_chat_stream(body)
