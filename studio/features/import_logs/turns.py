"""Arranges a log's messages as turns and steps, and pairs each result with its call."""

import re
from base64 import b64decode, b64encode
from functools import lru_cache

from studio.domain.messages import Attachment, Call, ForeignPart, Text, Thinking
from studio.domain.problems import Problem
from studio.domain.text import plural
from studio.domain.values import as_text, brief
from studio.features.import_logs.formats.entries import (
    Entry,
    LoggedChat,
    Piece,
    Remark,
    Result,
    StepStart,
    Unreadable,
    unpacked,
)
from studio.features.import_logs.formats.exchanges import read_tools
from studio.features.import_logs.formats.records import Place
from studio.features.import_logs.formats.sharegpt import is_printed_call, tools_in
from studio.features.import_logs.transcripts import RecordedCall, RecordedTurn, Step, Transcript

_MASK = re.compile(
    r"[\[<](?:[\w -]{0,20}[ _-])?(?:redacted|masked|scrubbed)(?![a-z])[^\]>\n]{0,40}[\]>]"
    r"|[\[<](?:filtered|truncated due to size[^>\n]*)[\]>]"
    r"|(?-i:_*REDACTED_*|<(?:EMAIL_ADDRESS|PHONE_NUMBER|CREDIT_CARD|PERSON)>)|(?<![^\s\"])\*{4,}(?![^\s\"])",
    re.IGNORECASE,
)
_MASK_WORDS = ("redacted", "masked", "scrubbed", "filtered", "truncated due", "<", "****")
_MEDIA_TYPES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
    b"%PDF": "application/pdf",
}


def _masks(text: str) -> list[str]:
    """The pattern is slow, so it gets only texts with a word of a mask."""
    folded = text.casefold()
    return _MASK.findall(text) if any(word in folded for word in _MASK_WORDS) else []


_masks_in_instructions = lru_cache(maxsize=16)(_masks)
"""Most logs share theirs."""


def _masks_in(transcript: Transcript) -> list[str]:
    """Raises Unreadable if a mask hides what an agent would have to be told, or to do."""
    seen = dict.fromkeys(_masks_in_instructions(transcript.instructions))
    for turn in transcript.turns:
        if _MASK.fullmatch(turn.input.strip()):
            raise Unreadable(f"the mask {turn.input.strip()} stands in for a user's message")
        seen |= dict.fromkeys(_masks(turn.input))
        for step in turn.steps:
            if not step.calls and _MASK.fullmatch(step.text.strip()):
                raise Unreadable(f"the mask {step.text.strip()} stands in for a reply, and may hide its calls")
            for recorded in step.calls:
                arguments = as_text(recorded.call.args)
                for mask in _masks(arguments):
                    # Within a longer value, `[filtered]` may well be code.
                    is_sure = mask.isupper() or mask == arguments or f'"{mask}"' in arguments
                    if is_sure and mask not in seen:
                        raise Unreadable(f"the mask {mask} stands in for an argument of `{recorded.call.name}`")
            for recorded in step.calls:
                seen |= dict.fromkeys(_masks(recorded.result or ""))
    return list(seen)


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _with_bytes(file: Attachment) -> Attachment | None:
    """The file with plain base64 and a media type. None unless it is an image or a PDF whose bytes are there."""
    try:
        data = b64decode("".join((file.base64 or "").split()) + "==", altchars="-_")
    except ValueError:
        return None
    for signature, media_type in _MEDIA_TYPES.items():
        if data.startswith(signature) and not file.media_type.startswith(("audio/", "video/")):
            return Attachment.of(media_type, b64encode(data).decode(), file.name)
    return None


def _answered_call(steps: list[Step], result: Result) -> RecordedCall:
    """Real logs reuse ids or have none, so the tool's name decides next, and then the position."""
    for step in reversed(steps):
        named = [each for each in step.waiting if each.call.id == result.call_id]
        if named and result.call_id:
            return next((each for each in named if each.call.name == result.name), named[0])
    waiting = steps[-1].waiting
    return next((each for each in waiting if each.call.name == result.name), waiting[0])


def _share_result(step: Step) -> None:
    """ShareGPT answers parallel calls, which have no ids, with one list."""
    if len(step.calls) < 2 or step.waiting != step.calls[1:] or step.calls[0].call.id:
        return
    results = unpacked(step.calls[0].result)
    if isinstance(results, list) and len(results) == len(step.calls):
        for recorded, result in zip(step.calls, results, strict=True):
            recorded.result = as_text(result)


class _Arranger:
    """Builds one transcript, a message at a time."""

    def __init__(self, transcript: Transcript, file: str) -> None:
        self._transcript = transcript
        self._turns = transcript.turns
        self._file = file
        self._open_steps: list[Step] = []
        """Those of the last two turns that wait for a result."""
        self._opening_texts: set[str] = set()
        self._held_system: list[Entry] = []
        """System messages that came after a reply, and wait for the next turn."""
        self._is_held_within_turn = False
        self._asked_at: Place | None = None
        self._noted: set[Problem] = set()

    def _note(self, message: str, place: Place) -> None:
        note = Problem(message, self._file, place.line)
        if note not in self._noted:
            self._noted.add(note)
            self._transcript.notes.append(note)

    def add(self, entry: Entry) -> None:
        for piece in entry.pieces:
            self._note_what_is_left_out(piece, entry)
        if entry.role == "assistant":
            self._add_replies(entry)
            return
        results = [piece for piece in entry.pieces if isinstance(piece, Result)]
        for result in results:
            self._add_result(result, entry.place)
        if entry.role == "system":
            self._add_system(entry)
        elif entry.role == "user" and (entry.text or not results):
            self._add_user(entry)
        elif entry.text:
            self._note(f"left out text beside a tool's result: {brief(entry.text, 40)}", entry.place)

    def _note_what_is_left_out(self, piece: Piece, entry: Entry) -> None:
        if isinstance(piece, Thinking):
            self._transcript.reasoning += 1
        elif isinstance(piece, Remark):
            self._note(piece.text, entry.place)
        elif isinstance(piece, ForeignPart):
            self._note(f"left out content of type `{piece.kind}`, which a fixture cannot hold", entry.place)
        elif isinstance(piece, Attachment):
            is_in_result = entry.has_results and not entry.text
            if entry.role != "user" or is_in_result:
                self._note("left out a file that is not in a user's message", entry.place)

    def _add_system(self, entry: Entry) -> None:
        """Many logs repeat the instructions with each request."""
        text = entry.text
        if not text or text in self._opening_texts:
            return
        if not self._turns or not self._turns[0].steps:
            self._opening_texts.add(text)
            self._transcript.instructions = _joined(self._transcript.instructions, text)
        elif not self._turns[-1].steps:
            self._turns[-1].system = _joined(self._turns[-1].system, text)
        elif all(held.text != text for held in self._held_system):
            self._held_system.append(entry)

    def _add_user(self, entry: Entry) -> None:
        if not self._turns or self._turns[-1].steps:
            last_steps = {id(step) for turn in self._turns[-1:] for step in turn.steps}
            self._open_steps = [step for step in self._open_steps if id(step) in last_steps]
            self._turns.append(RecordedTurn("", system=_joined(*(held.text for held in self._held_system))))
            if self._is_held_within_turn:
                self._note("moved a system message from within a turn to the next turn", self._held_system[0].place)
            self._held_system = []
            self._is_held_within_turn = False
            self._asked_at = entry.place
        turn = self._turns[-1]
        turn.input = _joined(turn.input, entry.text)
        for file in entry.pieces:
            if not isinstance(file, Attachment):
                continue
            if kept := _with_bytes(file):
                turn.files.append(kept)
            else:
                what = brief(file.name or file.url, 60)
                self._note(f"left out the file {what}, since it is not the bytes of an image or a PDF", entry.place)

    def _add_replies(self, entry: Entry) -> None:
        """One message may hold several replies, with the results between them."""
        reply: list[Piece] = []
        has_results = False
        for piece in entry.pieces:
            if isinstance(piece, StepStart) or (has_results and isinstance(piece, Text) and piece.text):
                if reply:
                    self._add_reply(reply, entry)
                reply = []
                has_results = False
            if isinstance(piece, Text | Call | Result):
                reply.append(piece)
            if isinstance(piece, Result):
                has_results = True
        if reply or not entry.pieces:
            self._add_reply(reply, entry)

    def _add_reply(self, pieces: list[Piece], entry: Entry) -> None:
        text = "".join([piece.text for piece in pieces if isinstance(piece, Text)])
        calls = [RecordedCall(piece) for piece in pieces if isinstance(piece, Call)]
        results = [piece for piece in pieces if isinstance(piece, Result)]
        if not self._turns:
            if calls:
                raise Unreadable("the assistant calls a tool before the first user message", entry.place)
            self._transcript.greeting += text
            return
        if not self._turns[-1].input and not self._turns[-1].files:
            raise Unreadable("it has a user message without text, an image or a PDF", self._asked_at)
        if not calls and is_printed_call(text):
            raise Unreadable(f"a reply has a call as printed text: {brief(text, 60)}", entry.place)
        if self._held_system:
            self._is_held_within_turn = True
        if text or calls or not results:
            self._add_step(text, calls, entry)
        for result in results:
            self._add_result(result, entry.place)

    def _add_step(self, text: str, calls: list[RecordedCall], entry: Entry) -> None:
        steps = self._turns[-1].steps
        is_unanswered = steps and steps[-1].calls and len(steps[-1].waiting) == len(steps[-1].calls)
        if calls and not text and is_unanswered and not entry.follows_results:
            steps[-1].calls += calls  # One batch, logged a call at a time.
            return
        if steps and not steps[-1].calls:  # Only a reply with calls can be followed by another.
            before = steps.pop().text
            text = before + text if entry.is_chunk else _joined(before, text)
        steps.append(Step(text, calls))
        if calls:
            self._open_steps.append(steps[-1])

    def _add_result(self, result: Result, place: Place) -> None:
        if not self._open_steps:
            raise Unreadable("a tool result follows no call", place)
        recorded = _answered_call(self._open_steps, result)
        recorded.result = result.text
        recorded.is_error = result.is_error
        self._open_steps = [step for step in self._open_steps if step.waiting]

    def finish(self) -> None:
        for held in self._held_system:
            self._note("left out a system message that no turn follows", held.place)
        if self._turns and not self._turns[-1].steps and self._asked_at:
            self._turns.pop()
            self._note("left out the last user message, which has no reply", self._asked_at)
        if not self._turns:
            raise Unreadable("it has no user message with a reply")
        for step in (step for turn in self._turns for step in turn.steps):
            _share_result(step)
        for turn in self._turns:
            if turn.steps[-1].calls:
                turn.ends_on_call = True
                turn.steps.append(Step("", []))


def _add_spare_results(transcript: Transcript, results: list[Result]) -> None:
    """Each belongs to the next call that has its id, or its tool's name if it has no id."""
    waiting: dict[str, list[Result]] = {}
    for result in results:
        waiting.setdefault(result.call_id or result.name, []).append(result)
    for recorded in transcript.calls:
        if own := waiting.get(recorded.call.id) or waiting.get(recorded.call.name):
            result = own.pop(0)
            recorded.is_error = recorded.is_error or result.is_error
            if recorded.result is None:
                recorded.result = result.text


def _gaps(transcript: Transcript) -> list[str]:
    """What the agent saw and the log lacks. Raises Unreadable."""
    gaps = [f"kept the mask {mask} as text, so write a value in its place" for mask in _masks_in(transcript)]
    steps = [step for turn in transcript.turns for step in turn.steps]
    if transcript.turns[-1].ends_on_call:
        steps = steps[:-2]  # Nothing that is tested comes after the last calls.
    if names := [recorded.call.name for step in steps for recorded in step.waiting]:
        tools = ", ".join(dict.fromkeys(names))
        gaps.append(f"the log has no result for {plural(len(names), 'call')}, so write one in the mocks of: {tools}")
    return gaps


def to_transcript(log: LoggedChat, file: str) -> Transcript:
    """Raises Unreadable."""
    if log.fault:
        raise log.fault
    transcript = Transcript(log.place.line, log.id)
    arranger = _Arranger(transcript, file)
    for entry in log.entries:
        arranger.add(entry)
    arranger.finish()
    _add_spare_results(transcript, log.spare_results)
    transcript.notes += [Problem(gap, file, transcript.line) for gap in _gaps(transcript)]
    transcript.tools = log.tools or read_tools(tools_in(transcript.instructions))
    return transcript
