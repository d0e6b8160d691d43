"""Replies that let an agent go through a turn without a model, written as a fixture's `script` has them."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from studio.domain.problems import Invalid
from studio.domain.schemas import Schema
from studio.domain.skeletons import skeleton_at
from studio.domain.values import Json, dumps
from studio.wire.values import AgentRequest

ANSWER = "Done."
ANSWER_TOOL = "final_answer"
"""With it, an agent of smolagents ends its turn."""


class _TextProtocol(NamedTuple):
    """How a prompt asks for calls and for the answer, if it offers no tools."""

    sign: str
    call: Callable[[str, dict[str, Json]], str]
    answer: str


def _as_code(name: str, args: dict[str, Json]) -> str:
    arguments = ", ".join(f"{key}={value!r}" for key, value in args.items())
    return f"<code>print({name}({arguments}))</code>"


def _as_action(name: str, args: dict[str, Json]) -> str:
    return f"Thought: I need a tool.\nAction: {name}\nAction Input: {dumps(args)}"


_TEXT_PROTOCOLS = [
    _TextProtocol(r"(?s)<code>.*final_answer", _as_code, f"<code>final_answer({ANSWER!r})</code>"),
    _TextProtocol(r"(?s)Action Input:.*Final Answer:", _as_action, f"Thought: I can answer.\nFinal Answer: {ANSWER}"),
    _TextProtocol(r"(?s)Action Input:.*\nAnswer:", _as_action, f"Thought: I can answer.\nAnswer: {ANSWER}"),
]


def prompt_of(request: AgentRequest) -> str:
    return "\n".join([request.prompt.instructions, *(message.text for message in request.messages)])


def _protocol_of(request: AgentRequest) -> _TextProtocol | None:
    prompt = "" if request.prompt.tools else prompt_of(request)
    return next((protocol for protocol in _TEXT_PROTOCOLS if re.search(protocol.sign, prompt)), None)


def filled(value: Json, text: str) -> Json:
    if isinstance(value, dict):
        return {key: filled(each, text) for key, each in value.items()}
    return text if value == "TODO" else value


def _example(schema: Json, text: str) -> Json:
    with suppress(Invalid):
        return filled(skeleton_at(Schema(schema)), text)
    return {}


def final_reply(request: AgentRequest, output_tools: Collection[str]) -> dict[str, Json]:
    for tool in request.prompt.tools:
        if tool.name in output_tools:
            return {"toolCalls": [{"name": tool.name, "args": _example(tool.parameters, ANSWER)}]}
    if request.prompt.output:
        return {"text": dumps(_example(request.prompt.output.schema, ANSWER))}
    protocol = _protocol_of(request)
    return {"text": protocol.answer if protocol else ANSWER}


class CallingReply(NamedTuple):
    reply: dict[str, Json]
    args: Json


def _requiring(names: Collection[str], schema: Json) -> Json:
    """A schema that is written by hand often leaves out `required`, though the function has no default."""
    if not isinstance(schema, dict) or "required" in schema or not isinstance(schema.get("properties"), dict):
        return schema
    return schema | {"required": [name for name in names if name in schema["properties"]]}


def calling_reply(request: AgentRequest, name: str, args: dict[str, Json]) -> CallingReply | None:
    """None if the request has no known way to call the tool. `args` are those that its function requires."""
    for tool in request.prompt.tools:
        if tool.name == name:
            example = _example(_requiring(args, tool.parameters or {"type": "object"}), "example")
            return CallingReply({"toolCalls": [{"name": name, "args": example}]}, example)
    protocol = _protocol_of(request)
    if protocol and is_named_in(request, name):
        return CallingReply({"text": protocol.call(name, args)}, args)
    return None


def is_named_in(request: AgentRequest, name: str) -> bool:
    spelt = r"[\W_]?".join(map(re.escape, re.split(r"[\W_]+", name)))
    return re.search(rf"\b{spelt}\b", prompt_of(request), re.IGNORECASE) is not None
