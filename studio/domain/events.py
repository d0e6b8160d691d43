"""A conversation is a list of these events. Every pane, report and diff is a view of that list."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from studio.domain.values import Json, as_text, composed, identity

Stop = Literal["reply", "maxSteps", "ownLimit", "loopGuard", "truncated", "filtered", "unfinished", "empty", "raised"]
Finish = Literal["reply", "truncated", "filtered", "unfinished"]
Purpose = Literal["step", "finalization", "format", "side", "judge", "user"]
Influence = Literal["calls", "text", "nothing"]
SCRIPTED = "scripted"
ENVIRONMENT = "environment"
MAX_REPEATS = 2
GUARD_MESSAGE = "duplicate tool call detected"


class RequestRef(Struct, frozen=True, array_like=True):
    """Finds an exact request and its reply in the store."""

    key: str
    head: str
    tail: str


class StateChange(Struct, frozen=True, array_like=True):
    """One place that a call changed in the environment, with the start of its JSON. None stands for absent."""

    path: str
    before: str | None
    after: str | None


class _Event(Struct, tag=True, omit_defaults=True, gc=False):
    turn: int


class TurnStarted(_Event):
    input: str
    files: list[str] = []
    """The names of the images and documents that came with it."""
    simulated: bool = False


class ModelCall(_Event):
    purpose: Purpose
    step: int
    model: str
    text: str = ""
    finish: Finish = "reply"
    replayed: bool = False
    fallback: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_ms: int | None = None
    request: RequestRef | None = None
    script_index: int | None = None
    recorded_at: float | None = None
    """When the provider gave this reply, in seconds since 1970. None for a reply stored by release 0.1.0."""
    reasoning: str = ""
    """What the model thought before `text`. It is shown, and never graded."""
    cached_tokens: int = 0
    """For a live call: the input tokens that the provider read from its prompt cache."""
    cache_saving: float | None = 0.0
    """For a live call: what that cache took off its cost, less the price of writing to it."""
    notes: tuple[str, ...] = ()
    """The keys of what else its replay needs from the store: a failure before it, or the order of its turn."""

    @property
    def stored_keys(self) -> tuple[str, ...]:
        return (self.request.key, *self.notes) if self.request else ()

    @property
    def is_the_agents(self) -> bool:
        """False for a call of a judge or of the simulated user."""
        return self.purpose not in ("judge", "user")


class CallFailed(_Event):
    message: str
    request: RequestRef
    model: str | None = None
    """The one that was asked first, if the agent asked."""


class ToolCall(_Event):
    step: int
    name: str
    args: Json
    result: Json = None
    error: str | None = None
    mock: str | None = None
    rejected: bool = False
    passthrough: bool = False
    repeat: int = 1
    """How many calls of this turn, up to this one, had this tool and equal arguments.

    Calls that a `responses` list answered are left out.
    """
    misses: list[list[str]] = []
    """For each pattern tried, in order: the paths whose conditions failed. The last is empty if it matched."""
    max_repeats: int = MAX_REPEATS
    """How many equal calls its tool allows in a turn."""
    influence: Influence = "calls"
    """The most that another result could change. A script heeds only the results that it names."""
    blocked: bool = False
    """The model made the call, and the agent's own code did not run it."""
    changes: list[StateChange] | None = None
    """None unless the environment ran it."""
    error_type: str | None = None
    """The class of `error`, as `module:name`."""
    held_back: bool = False
    """It is blocked, and its framework was seen to refuse or pause it."""
    may_have_run: bool = False
    """It is blocked, and nothing shows that no real body took it. So it counts against bans."""
    by_code: bool = False
    """The agent's code made it by itself, so it is in no batch of the model's."""

    @property
    def signature(self) -> Hashable:
        """Equal for calls that repeat each other."""
        return self.name, identity(composed(self.args))

    @property
    def trips_guard(self) -> bool:
        return self.repeat > self.max_repeats

    @property
    def matched_pattern(self) -> int | None:
        return len(self.misses) - 1 if self.misses and not self.misses[-1] else None

    @property
    def answering_pattern(self) -> int | None:
        """A spent pattern matches but leaves the answer to `default`."""
        return None if self.mock == "default" else self.matched_pattern

    @property
    def outcome(self) -> str:
        """Its result as text, or why it has none."""
        if self.blocked:
            return "(no mock was asked)" if self.may_have_run else "(blocked)"
        return as_text(self.result)

    @property
    def unanswered(self) -> bool:
        """The loop guard stopped the conversation before this call ran."""
        return self.mock is None and self.error is None and not self.passthrough and not self.blocked


class TurnEnded(_Event):
    output: str
    stop: Stop
    finalized: bool = False
    note: str = ""
    raised: str = ""
    """The type and message of the exception that ended the turn, where a check expects one."""
    state: dict[str, Json] = {}
    """By path: the values in the environment's state that checks read."""
    joined_state: dict[str, Json] | None = None
    """With `history: script`, in the last turn: the same for the state that the agent's calls of all turns lead to."""


class Log(_Event):
    text: str


Event = TurnStarted | ModelCall | CallFailed | ToolCall | TurnEnded | Log


@dataclass(slots=True)
class Turn:
    """One turn's events, each with its index in the conversation."""

    index: int
    input: str
    first_event: int
    last_event: int
    files: list[str] = field(default_factory=list)
    steps: dict[int, ModelCall] = field(default_factory=dict)
    calls: dict[int, ToolCall] = field(default_factory=dict)
    end: TurnEnded | None = None
    side_calls: tuple[ModelCall, ...] = ()
    simulated: bool = False

    @property
    def model_calls(self) -> list[ModelCall]:
        """All that the agent made, for its steps or on the side."""
        return [*self.steps.values(), *self.side_calls]

    @property
    def output(self) -> str:
        return self.end.output if self.end else ""

    @property
    def output_event(self) -> int:
        return next((index for index, step in reversed(self.steps.items()) if step.text), self.last_event)

    @property
    def trip_event(self) -> int | None:
        """The call at which the loop guard tripped."""
        return next((index for index, call in self.calls.items() if call.trips_guard), None)

    @property
    def steps_used(self) -> int:
        return sum(step.purpose == "step" for step in self.steps.values())


def turns_of(events: list[Event]) -> list[Turn]:
    turns: list[Turn] = []
    for index, event in enumerate(events):
        if type(event) is TurnStarted:
            turns.append(Turn(event.turn, event.input, index, index, event.files, simulated=event.simulated))
        elif turns and type(event) is ModelCall and event.purpose == "side":
            turns[-1].side_calls += (event,)
            if turns[-1].end is None:
                turns[-1].last_event = index
        elif turns and (turn := turns[-1]).end is None:
            turn.last_event = index
            if type(event) is ToolCall:
                turn.calls[index] = event
            elif type(event) is ModelCall:
                turn.steps[index] = event
            elif type(event) is TurnEnded:
                turn.end = event
    return turns
