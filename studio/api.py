"""What custom scorers and agent factories are written against."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

__all__ = ["AgentContext", "File", "Run", "Score", "ToolCall", "Turn"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Any
    result: Any
    error: str | None
    rejected: bool
    """The tool is unknown, or the arguments broke its schema."""


@dataclass(frozen=True)
class Turn:
    input: str
    output: str
    tool_calls: list[ToolCall]
    blocked_calls: list[ToolCall] = field(default_factory=list)
    """Calls that the model made and the agent's own code did not run. They are not among `tool_calls`."""


@dataclass(frozen=True)
class Run:
    """What a scorer sees: one turn for a turn's check, every turn for a top-level one."""

    input: str
    """The first turn's input."""
    output: str
    """The turns' outputs, joined by newlines."""
    turns: list[Turn]
    _state_file: str | None = field(default=None, repr=False, compare=False)

    @cached_property
    def state(self) -> Any:
        """The environment's state when the last of `turns` ended. None without an environment."""
        if self._state_file is None:
            return None
        with open(self._state_file, "rb") as file:
            return json.load(file)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.tool_calls]


@dataclass(frozen=True)
class Score:
    score: float
    """From 0 to 1."""
    reason: str = ""


@dataclass(frozen=True)
class AgentContext:
    """Where an agent's model is, for one conversation."""

    base_url: str
    api_key: str
    thread_id: str
    resource_id: str
    tools_url: str = ""
    """Where a tool gets its mocked result, for one that the studio does not replace by itself."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The fixture's."""
    now: datetime | None = None
    """The time that the suite or the fixture pins."""


@dataclass(frozen=True)
class File:
    """An image or a PDF that comes with a turn's input."""

    name: str
    media_type: str
    url: str
    """A `data:` address, which holds the content in base64."""
