"""Reads chat transcripts: one, a JSON list of them, or JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from studio.domain.messages import Attachment, Call, Message
from studio.domain.problems import Problem
from studio.domain.values import Json, brief, decode
from studio.wire.registry import WIRES

_SPACE = re.compile(r"[\s,]*")


@dataclass
class RecordedCall:
    """A tool call and what came of it."""

    call: Call
    result: str | None = None
    """As the model got it, with data written as JSON. None if the log holds no result."""
    is_error: bool = False
    """The log marks the result as a failure of the tool."""


@dataclass
class Step:
    """One reply of the model. Only the last step of a turn has no calls."""

    text: str
    calls: list[RecordedCall]

    @property
    def waiting(self) -> list[RecordedCall]:
        """Its calls that have no result yet."""
        return [call for call in self.calls if call.result is None]


@dataclass
class RecordedTurn:
    """A user's message and the replies to it. `input` is empty only if there are `files`."""

    input: str
    steps: list[Step] = field(default_factory=list)
    system: str = ""
    """The system messages that came in mid-conversation, before this turn's first reply.

    One that came between the replies of a turn is moved to the next turn, and a note says so.
    """
    files: list[Attachment] = field(default_factory=list)
    """The user's images and PDFs. Each has its bytes in `base64`, and a `media_type`."""
    ends_on_call: bool = False
    """The log has no reply after the turn's last calls, so its last step is an empty one that was added.

    Those calls may have results or not.
    """


@dataclass
class Transcript:
    """One recorded conversation, whichever format it was logged in."""

    line: int
    id: str
    instructions: str = ""
    turns: list[RecordedTurn] = field(default_factory=list)
    tools: dict[str, Json] = field(default_factory=dict)
    """By name: `{name, description, parameters, annotations}`, of which only `name` is always there."""
    greeting: str = ""
    """What the assistant said before the first user message."""
    notes: list[Problem] = field(default_factory=list)
    """Content that was not understood or could not be kept, each with its file and line."""
    reasoning: int = 0
    """How many pieces of the model's reasoning were left out."""

    @property
    def calls(self) -> list[RecordedCall]:
        return [call for turn in self.turns for step in turn.steps for call in step.calls]


def _is_message(value: Json) -> bool:
    return isinstance(value, dict) and "role" in value


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Each record's line and text. Raises JSONDecodeError for a document that is broken as a whole."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        whole = json.loads(text)
    except json.JSONDecodeError:
        if not any(re.match(r"[\[{].*[\]}]\s*$", line) for _, line in lines):
            raise
        is_one_message_a_line = all(re.match(r'\{[^{\[]*"role"', line) for _, line in lines)
        yield from [(lines[0][0], f"[{','.join(line for _, line in lines)}]")] if is_one_message_a_line else lines
        return
    if not isinstance(whole, list) or (whole and _is_message(whole[0])):
        yield lines[0][0], text
        return
    decoder, end, line = json.JSONDecoder(), text.index("[") + 1, lines[0][0]
    counted = end
    for _ in whole:
        start = _SPACE.match(text, end).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        end = decoder.raw_decode(text, start)[1]
        yield line, text[start:end]


def _text(message: Message) -> str:
    if message.other_kinds:
        kind = min(message.other_kinds)
        raise ValueError(f"it has content of type `{kind}`; fixtures hold only Chat Completions text and calls")
    return message.text


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _result_text(message: Message) -> str:
    """Logs also hold results as data, which is then written as JSON."""
    content = message.raw.get("content")
    is_parts = isinstance(content, list) and content and all(map(_is_text_part, content))
    if isinstance(content, str | None) or is_parts:
        return message.text
    return json.dumps(content, ensure_ascii=False)


def _is_text_part(part: Json) -> bool:
    return isinstance(part, dict) and part.get("type") == "text"


def _add_result(transcript: Transcript, message: Message) -> None:
    """By position, since real logs reuse ids. An id helps only where it is unique within its step."""
    recent_steps = [step for turn in transcript.turns[-2:] for step in turn.steps]
    step = next((step for step in reversed(recent_steps) if step.waiting), None)
    if step is None:
        raise ValueError("a tool result follows no call")
    named = [each for each in step.calls if each.call.id == message.call_id]
    recorded = named[0] if len(named) == 1 and named[0].result is None else step.waiting[0]
    recorded.result = _result_text(message)


def _add_reply(transcript: Transcript, message: Message) -> None:
    calls = [RecordedCall(call) for call in message.calls]
    text = _text(message)
    if not transcript.turns:
        if calls:
            raise ValueError("the assistant calls a tool before the first user message")
        transcript.greeting += text
        return
    steps = transcript.turns[-1].steps
    if calls and not text and steps and steps[-1].calls and steps[-1].waiting == steps[-1].calls:
        steps[-1].calls += calls  # One batch, logged a call at a time.
        return
    if steps and not steps[-1].calls:  # Only a reply with calls can be followed by another.
        text = _joined(steps.pop().text, text)
    steps.append(Step(text, calls))


def _add_message(transcript: Transcript, message: Message) -> None:
    turns = transcript.turns
    if message.role == "system":
        transcript.instructions = _joined(transcript.instructions, _text(message))
    elif message.role == "user":
        unanswered = turns.pop().input if turns and not turns[-1].steps else ""
        turns.append(RecordedTurn(_joined(unanswered, _text(message))))
    elif message.role == "assistant":
        _add_reply(transcript, message)
    else:
        _add_result(transcript, message)


def _transcript(record: Json, line: int, default_id: str) -> Transcript:
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        raise ValueError("a record is a list of messages, or an object with `messages`")
    transcript = Transcript(line, default_id if record.get("id") in (None, "") else str(record["id"]))
    for tool in record.get("tools") or ():
        function = tool.get("function", tool)
        transcript.tools[function["name"]] = function
    for position, message in enumerate(record["messages"], 1):
        try:
            _add_message(transcript, *WIRES["chat"].read_messages([message]))
        except ValueError as error:
            raise ValueError(f"message {position}: {error}") from None
        except (AttributeError, LookupError, TypeError):
            raise ValueError(f"message {position} is not a Chat Completions message: {brief(message)}") from None
    if transcript.turns and not transcript.turns[-1].steps:
        transcript.turns.pop()
    if not transcript.turns or not all(turn.input for turn in transcript.turns):
        raise ValueError("it has an empty user message" if transcript.turns else "it has no user message with a reply")
    for turn in transcript.turns:
        if turn.steps[-1].calls:
            turn.ends_on_call = True
            turn.steps.append(Step("", []))
    return transcript


def read_transcripts(text: str, file: str) -> Iterator[Transcript | Problem]:
    try:
        records = list(_records(text))
    except (json.JSONDecodeError, RecursionError) as error:
        yield Problem(f"not valid JSON: {getattr(error, 'msg', error)}", file, getattr(error, "lineno", 1))
        return
    for number, (line, record) in enumerate(records, 1):
        try:
            yield _transcript(decode(record), line, f"{Path(file).stem}-{number}")
        except ValueError as error:
            yield Problem(f"skipped this record: {error}", file, line)
        except (AttributeError, LookupError, TypeError):
            yield Problem("skipped this record: its `tools` are not Chat Completions tools", file, line)
