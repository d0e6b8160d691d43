"""The messages of a conversation, whichever API carries them, and the reasoning that a model writes into one."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from studio.domain.values import Json, decode, dumps, mend_json

_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
_LEADING_BLOCK = re.compile(
    r"[\s\u200b\ufeff]*<(think|thinking)>(.*?)(?:</\1>|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_MID_SENTENCE = re.compile(r"""([\w,:] |[(`]|\s['‘“])\Z""")

Role = Literal["system", "user", "assistant", "tool"]


class SplitReply(NamedTuple):
    """The text of a reply, split into its reasoning and its answer."""

    reasoning: str
    answer: str


def join_reasoning(*pieces: str) -> str:
    return "\n\n".join([piece.strip() for piece in pieces if piece.strip()])


def _is_mention(before: str, after: str) -> bool:
    """Whether a closing tag between these texts is quoted or spoken of, and so ends nothing."""
    line_start = before.rpartition("\n")[2].replace('\\"', "")
    line_end = after.partition("\n")[0]
    for quote in '"`':
        if line_start.count(quote) % 2 and quote in line_end:
            return True
    if before.count("```") % 2 and "```" in after:
        return True
    return bool(_MID_SENTENCE.search(line_start[-2:])) and not after.startswith("\n\n")


def split_reasoning(text: str) -> SplitReply:
    """Only reasoning that opens the text counts. A text without any is given back unchanged."""
    first_tag = _TAG.search(text)
    if first_tag is None:
        return SplitReply("", text)
    pieces = []
    position = 0
    # Where the chat template writes the opening tag, the reply holds only the closing one.
    is_closing = first_tag[1] == "/"
    if is_closing and not _is_mention(text[: first_tag.start()], text[first_tag.end() :]):
        pieces.append(text[: first_tag.start()])
        position = first_tag.end()
    while block := _LEADING_BLOCK.match(text, position):
        pieces.append(block[2])
        position = block.end()
    if not pieces:
        return SplitReply("", text)
    return SplitReply(join_reasoning(*pieces), text[position:].lstrip())


@dataclass(slots=True)
class Text:
    text: str


@dataclass(slots=True)
class Thinking:
    """Reasoning that the provider set apart from the answer."""

    text: str


@dataclass(slots=True)
class Attachment:
    """An image or a document."""

    kind: Literal["image", "file"]
    url: str
    """A web address, or a `data:` address that holds the content."""
    name: str = ""
    stated_type: str = ""
    """The media type of a web address, where its API gives one."""

    @classmethod
    def of(cls, media_type: str, base64: str, name: str = "") -> "Attachment":
        return cls("image" if media_type.startswith("image/") else "file", f"data:{media_type};base64,{base64}", name)

    @property
    def base64(self) -> str | None:
        """None for a web address."""
        return self.url.partition(",")[2] if self.url.startswith("data:") else None

    @property
    def media_type(self) -> str:
        if self.url.startswith("data:"):
            return self.url[5 : self.url.find(",")].partition(";")[0]
        return self.stated_type


@dataclass(slots=True)
class ForeignPart:
    """Content that only its own API understands, such as audio. It cannot go to another."""

    kind: str


Part = Text | Thinking | Attachment | ForeignPart


def made_up_call_id(number: int) -> str:
    """For a call that has no id of its own. Mistral takes only nine letters and digits."""
    return f"call{number:05}"


def is_made_up(call_id: str) -> bool:
    return re.fullmatch(r"call\d{5}", call_id) is not None


@dataclass(slots=True)
class Call:
    """A tool call as the model made it."""

    id: str
    name: str
    arguments: str
    """Always valid JSON, since some servers refuse a history with anything else."""
    args: Json
    """The parsed arguments, or the model's own text when that is not JSON."""
    fault: str | None = None

    @classmethod
    def read(cls, call_id: Json, name: Json, arguments: Json) -> "Call":
        """From whatever a provider put in those three places."""
        call_id = str(call_id or "")
        name = str(name or "unnamed")
        if arguments is None:
            arguments = ""
        elif not isinstance(arguments, str):
            arguments = dumps(arguments)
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

    def mark_unfinished(self, reason: Json) -> None:
        """`reason` is the provider's word for why its reply stopped."""
        self.fault = self.fault or f"the call is unfinished, since the reply stopped with `{reason}`"


@dataclass(slots=True)
class Message:
    role: Role
    content: list[Part]
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    """For a tool's message, the call that it answers."""
    raw: Json = None
    """As it came over the wire. It goes back unchanged, but only to its `origin`."""
    origin: str = ""
    tool_name: str = ""
    """For a tool's message. It is filled in from the call before the message is written."""
    is_error: bool = False
    encoded: dict[str, Any] = field(default_factory=dict)
    """Its hashed wire form for each provider, so that a long history is encoded once."""

    @classmethod
    def of(cls, role: Role, text: str, calls: list[Call] | None = None, call_id: str = "") -> "Message":
        """A message of plain text."""
        return cls(role, [Text(text)], calls or [], call_id)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.content if type(part) is Text])

    @property
    def thinking(self) -> str:
        return join_reasoning(*[part.text for part in self.content if type(part) is Thinking])

    @property
    def attachments(self) -> list[Attachment]:
        return [part for part in self.content if type(part) is Attachment]

    @property
    def foreign_kinds(self) -> list[str]:
        return [part.kind for part in self.content if type(part) is ForeignPart]
