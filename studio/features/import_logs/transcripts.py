"""A recorded conversation, in the terms of a fixture."""

from dataclasses import dataclass, field, replace

from studio.domain.messages import Attachment, Call
from studio.domain.problems import Problem
from studio.domain.values import Json
from studio.features.import_logs.shelf import Shelf, Shelved

Prompt = Shelved[str]
"""The instructions of all the transcripts that have the same."""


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


class ShelvedTranscript:
    """What an import keeps in memory of a transcript. The rest waits on disk."""

    __slots__ = ("_rest", "id", "notes", "prompt")

    def __init__(self, transcript: Transcript, shelf: Shelf) -> None:
        self.id = transcript.id
        self.prompt = shelf.put_once(transcript.instructions)
        self.notes = transcript.notes
        self._rest = shelf.put(replace(transcript, instructions="", notes=[]), Transcript)

    def load(self) -> Transcript:
        return replace(self._rest.load(), id=self.id, instructions=self.prompt.load(), notes=self.notes)
