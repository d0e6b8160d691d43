"""ShareGPT's turns, and the calls and results that open models write as tags in their text."""

import ast
import re
from contextlib import suppress

from studio.domain.messages import Call, Text, Thinking
from studio.domain.values import Json, brief, decode
from studio.features.import_logs.formats.entries import Piece, Result, Unreadable, read_call, read_result, unpacked
from studio.wire.google.spelling import list_of

_THOUGHT = re.compile(r"\s*<(think|thought)>.*?</\1>\s*", re.DOTALL)
_CALL = re.compile(
    r"(?:<tool_call>|<functioncall>|\[TOOL_CALLS\])(?:\s|\\n)*((?:[{\[]|<function=|[\w.-]+(?:\(|\s*<arg_key>)).*?)"
    r"(?:</tool_call>|</functioncall>|<\|endoftext\|>|(?=<tool_call>)|\Z)",
    re.DOTALL,
)
_RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)
_FUNCTION = re.compile(r"<function=([^>]+)>")
_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_QUOTED_ARGUMENTS = re.compile(r"""("arguments":\s*)'(.*)'(\s*}$)""", re.DOTALL)
_CALL_IN_WORDS = re.compile(r"\n(?:Action ?: *\S+\s+Action[ _]Input ?:|Calling tools:\s*\[)")
_PRINTED_CALL = re.compile(
    r"\W{0,4}\w*(?:Tool_?Call|FunctionCall|ToolUse)\w*\(\w+=|(?:\w+\()?\w+=.*\btool_calls=\[\w*[({]"
    r"""|\s*[\[{](?=.{0,300}['"]name['"]: ?['"]).{0,300}['"](?:arguments|args)['"]: ?['"{]"""
)
_TOOLS = re.compile(r"<tools>\s*([\[{].*?)</tools>", re.DOTALL)


def literal(text: str) -> Json:
    """JSON or Python's way of writing it, and otherwise the text itself."""
    with suppress(ValueError):
        return decode(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def read_calls(written: Json) -> list[Piece]:
    """One call or a list of them, as data or as text. Raises Unreadable."""
    if isinstance(written, str):
        written = written.strip().removesuffix("\\n")
        if function := _FUNCTION.match(written):
            arguments = {name: literal(value) for name, value in _PARAMETER.findall(written)}
            return [Call.read("", function[1], arguments)]
        written = literal(_QUOTED_ARGUMENTS.sub(r"\1\2\3", written))
    calls = list_of(written)
    if not all(isinstance(call, dict) for call in calls):
        raise Unreadable(f"a call cannot be read: {brief(written)}")
    return [read_call(call) for call in calls]


def is_printed_call(text: str) -> bool:
    """For the words of a ReAct agent, and for the printout of a call's object."""
    return bool(_CALL_IN_WORDS.search("\n" + text) or _PRINTED_CALL.match(text))


def read_reply(text: str) -> list[Piece]:
    """The reasoning, words and calls in an assistant's text."""
    pieces: list[Piece] = []
    if thought := _THOUGHT.match(text):
        pieces.append(Thinking(""))
        text = text[thought.end() :]
    calls = [call for written in _CALL.findall(text) for call in read_calls(written)]
    if calls:
        text = _CALL.sub("", text).strip()
    return [*pieces, Text(text), *calls]


def read_call_turn(value: Json) -> list[Piece]:
    """A turn from `function_call`, which is nothing but its calls, with or without tags."""
    if not isinstance(value, str):
        return read_calls(value)
    pieces = read_reply(value)
    if isinstance(pieces[-1], Text):
        return [*pieces[:-1], *read_calls(pieces[-1].text)]
    return pieces


def read_results(text: str) -> list[Piece]:
    """The results in a text that opens with a `<tool_response>` tag. Any other text has none."""
    if not text.lstrip().startswith("<tool_response>"):
        return []
    pieces: list[Piece] = []
    for written in _RESULT.findall(text):
        value = literal(written.strip())
        if isinstance(value, dict) and value.keys() - {"tool_call_id"} == {"name", "content"}:
            pieces += read_result(value, value["content"])
        else:
            pieces.append(Result(written.strip()))
    if rest := _RESULT.sub("", text).strip():
        pieces.append(Text(rest))
    return pieces


def tools_in(instructions: str) -> list[Json]:
    """The tools that a system prompt lists in a `<tools>` tag, as one list or one to a line."""
    listed = _TOOLS.search(instructions)
    if not listed:
        return []
    tools = literal(listed[1].strip())
    if isinstance(tools, str):
        tools = [unpacked(line) for line in tools.splitlines()]
    return [tool for tool in list_of(tools) if isinstance(tool, dict) and ("name" in tool or "function" in tool)]
