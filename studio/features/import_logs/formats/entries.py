"""What every format is read into, and the few readers that they all share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from studio.domain.messages import Attachment, Call, ForeignPart, Part, Role, Text
from studio.domain.values import Json, as_text, brief, decode
from studio.features.import_logs.formats.records import Place

_FILE_TYPES = ("image", "image_url", "input_image", "image-data", "media", "input_file", "file-data", "document")
_TEXT_TYPES = ("text", "input_text", "output_text")
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)
"""What a reader raises on data that is not laid out as it expects. So readers need not check each step."""


class Unreadable(ValueError):
    """Refuses a whole conversation, since what is left of it would make a wrong test."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.place = place


@dataclass(slots=True)
class Result:
    """What a tool gave. A log may name its call by id, by the tool's name, or not at all."""

    text: str
    call_id: str = ""
    name: str = ""
    is_error: bool = False


@dataclass(slots=True)
class StepStart:
    """Parts the replies of a model, in formats that keep a whole turn in one message."""


@dataclass(slots=True)
class Remark:
    """Something that the user should know about how a message was read."""

    text: str


Piece = Part | Call | Result | StepStart | Remark


@dataclass(slots=True)
class Entry:
    """One message of a log."""

    role: Role
    pieces: list[Piece]
    place: Place
    is_chunk: bool = False
    """It goes on from the reply before it. Google's SDK keeps each chunk of a stream as a message."""
    is_inferred: bool = False
    """It was pieced together from beside the messages, so later requests do not repeat it."""
    follows_results: bool = False
    """The calls before it were answered, though the request that it replies to may not say so."""

    @property
    def calls(self) -> list[Call]:
        return [piece for piece in self.pieces if isinstance(piece, Call)]

    @property
    def is_question(self) -> bool:
        """The user says something. Some formats give results in the user's name too."""
        return self.role == "user" and bool(self.text.strip())

    @property
    def text(self) -> str:
        return "".join([piece.text for piece in self.pieces if isinstance(piece, Text)])

    @property
    def has_results(self) -> bool:
        return any(isinstance(piece, Result) for piece in self.pieces)


@dataclass
class LoggedChat:
    """The messages of one conversation, or of one request and its response."""

    place: Place
    id: str = ""
    entries: list[Entry] = field(default_factory=list)
    tools: dict[str, Json] = field(default_factory=dict)
    request_length: int | None = None
    """For a request and its response, how many of the entries are the request's."""
    thread: str = ""
    """The conversation that a request says it belongs to."""
    trace: str = ""
    latest_trace: str = ""
    """That of the last request which joined it."""
    has_its_prompt: bool = False
    """The request is as it was sent, so if it has no system prompt, then the model got none."""
    response_id: str = ""
    previous_response_id: str = ""
    spare_results: list[Result] = field(default_factory=list)
    """Results that were logged apart from the messages."""
    fault: Unreadable | None = None
    """Why its requests cannot be made into one conversation."""

    @property
    def calls(self) -> list[Call]:
        return [call for entry in self.entries for call in entry.calls]

    def remark(self, text: str, place: Place) -> None:
        self.entries.append(Entry("tool", [Remark(text)], place))


def misshapen(place: Place) -> Unreadable:
    return Unreadable(f"it is not laid out as its format should be: {brief(place.value)}", place)


def attempt(read: Callable[[Place], LoggedChat], place: Place) -> LoggedChat | Unreadable:
    """Reads one conversation, so that its fault costs no other."""
    try:
        return read(place)
    except Unreadable as error:
        return Unreadable(str(error), error.place or place)
    except MISSHAPEN:
        return misshapen(place)


def first(value: dict[str, Json], *keys: str) -> Json:
    """The value of the first of these keys that is set, or None."""
    for key in keys:
        if value.get(key) is not None:
            return value[key]
    return None


def unpacked(value: Json) -> Json:
    """Logs often hold JSON in a string. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return decode(value)
    return value


def call_id_of(value: dict[str, Json]) -> str:
    keys = ("tool_call_id", "toolCallId", "call_id", "callId", "tool_use_id", "toolUseId", "id")
    return str(first(value, *keys) or "")


def tool_name_of(value: dict[str, Json]) -> str:
    return str(first(value, "toolName", "tool_name", "name") or "")


def read_call(call: dict[str, Json]) -> Call:
    """A call in any format's spelling. Raises Unreadable."""
    function = first(call, "function", "custom")
    if not isinstance(function, dict):
        function = call
    name = tool_name_of(function) or call.get("function")
    if not name or not isinstance(name, str):
        raise Unreadable(f"a call names no tool: {brief(call)}")
    arguments = first(function, "arguments", "args", "input", "parameters", "tool_kwargs")
    if "custom" in call or call.get("type") == "custom_tool_call":
        arguments = {"input": arguments}
    return Call.read(call_id_of(call), name, arguments)


def _is_content_part(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("type") in _TEXT_TYPES:
        return isinstance(value.get("text"), str)
    return value.get("type") in _FILE_TYPES and first(value, "source", "data", "image", "image_url") is not None


def read_result(holder: dict[str, Json], output: Json, is_error: bool = False) -> list[Piece]:
    """A result that is text, a list of content parts, or data. `holder` names its call."""
    remarks: list[Piece] = []
    if output is None:
        text = ""
    elif isinstance(output, list) and output and all(map(_is_content_part, output)):
        text = "".join([part["text"] for part in output if part["type"] in _TEXT_TYPES])
        remarks = [ForeignPart(part["type"]) for part in output if part["type"] not in _TEXT_TYPES]
    else:
        text = as_text(output)
    is_error = is_error or bool(first(holder, "is_error", "isError")) or holder.get("status") in ("error", "failed")
    return [Result(text, call_id_of(holder), tool_name_of(holder), is_error), *remarks]


def provider_call(call: Call) -> list[Piece]:
    """A call that the provider ran itself. Leaving it out would make a test that forbids it."""
    return [call, Remark(f"the provider ran `{call.name}` itself, and it is imported as an ordinary tool")]


def read_file(part: dict[str, Json]) -> Part:
    """A file that is given as base64, as a `data:` address or as a web address."""
    data = first(part, "data", "base64", "image", "file", "content", "url", "uri")
    if isinstance(data, dict):
        data = first(data, "data", "url")
    if not isinstance(data, str):
        return ForeignPart(str(first(part, "type", "kind")))
    name = str(part.get("filename") or "")
    if ":" in data:
        return Attachment("file", data, name)
    media_type = first(part, "mediaType", "mimeType", "media_type", "mime_type", "contentType")
    return Attachment.of(str(media_type or ""), data, name)
