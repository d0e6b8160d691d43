"""Conversations in a form that either wire format can be written from."""

from dataclasses import dataclass, field
from typing import Literal

from studio.domain.events import Finish
from studio.domain.reasoning import join_reasoning
from studio.domain.values import Json, decode, dumps, mend_json
from studio.store.replies import RequestPart


class BadReply(ValueError):
    """A provider answered 200 with something that is not a reply."""

    def __init__(self, message: str, status: Json = None) -> None:
        super().__init__(message)
        self.status = status
        """The status that an error in the body names for itself."""


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str
    """Always valid JSON, since some servers refuse a history with anything else."""
    args: Json
    """The parsed arguments, or the model's own text when that is not JSON."""
    fault: str | None = None

    @classmethod
    def read(cls, call_id: Json, name: Json, arguments: Json) -> "Call":
        call_id, name = str(call_id or ""), str(name or "unnamed")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else dumps(arguments)
        if not arguments.strip():
            return cls(call_id, name, "{}", {})
        try:
            args = decode(arguments)
        except ValueError as error:
            return cls(call_id, name, "{}", arguments, f"the arguments are not valid JSON ({error})")
        if not isinstance(args, dict):
            return cls(call_id, name, "{}", args, "the arguments must be a JSON object")
        if "\\u" in arguments:
            arguments = mend_json(arguments)
        return cls(call_id, name, arguments, args)


@dataclass(slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    raw: Json = None
    """As it came over the wire. It goes back unchanged, but only to its `origin`."""
    origin: str = ""
    parts: dict[str, list[RequestPart]] = field(default_factory=dict)
    """Its hashed wire form for each origin, so that a long history is encoded once."""


@dataclass(slots=True)
class Reply:
    message: Message
    finish: Finish = "reply"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    reasoning: str = ""
    """What the provider gave as reasoning, in fields or parts of its own."""
    answer: str | None = None
    """The text less its thinking parts. None if that is the message's text, which goes back to the model whole."""


@dataclass(slots=True)
class ToolOffer:
    name: str
    description: str
    parameters: Json
    strict: bool = False


@dataclass(slots=True)
class OutputFormat:
    schema: Json
    name: str = "output"
    strict: bool = False


@dataclass(eq=False, slots=True)
class RequestSetup:
    """All of a request but its history and its model."""

    instructions: str = ""
    tools: list[ToolOffer] = field(default_factory=list)
    output: OutputFormat | None = None
    own: dict[str, Json] | None = None
    """The request of an agent's own code, less its history. It goes out as it is."""
    heads: dict[object, tuple[RequestPart, list[RequestPart]]] = field(default_factory=dict)


def count(value: Json) -> int | None:
    return value if type(value) is int and value >= 0 else None


def text_of(content: Json) -> str:
    """Content is a string, or a list of parts."""
    if isinstance(content, list):
        return "".join(
            [str(part.get("text") or part.get("refusal") or "") for part in content if isinstance(part, dict)]
        )
    return "" if content is None else str(content)


def _is_thinking(part: Json) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in ("thinking", "reasoning", "reasoning_text") or part.get("thought") is True


def reasoning_of(content: Json) -> str:
    """The text of the thinking parts in a message's content."""
    if not isinstance(content, list):
        return ""
    thoughts = [part.get("thinking") or part.get("text") for part in content if _is_thinking(part)]
    return join_reasoning(*map(text_of, thoughts))


def answer_of(content: Json) -> str:
    """The text of the other parts."""
    if isinstance(content, list):
        content = [part for part in content if not _is_thinking(part)]
    return text_of(content)
