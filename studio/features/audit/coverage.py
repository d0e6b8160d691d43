"""What no fixture of a suite tries: tools, patterns and failures."""

from dataclasses import dataclass, field

from msgspec import Struct

from studio.checks.tool_checks import reported_error
from studio.domain.events import ToolCall
from studio.domain.problems import Source
from studio.domain.results import FixtureResult, PatternOutline
from studio.features.audit.recording import Recording


class UnusedPattern(Struct):
    file: str
    tool: str
    label: str
    when: str


class Gaps(Struct, rename="camel"):
    """Of one suite."""

    uncalled_tools: list[str]
    unused_patterns: list[UnusedPattern]
    untried_failures: list[str]
    """Tools that are called, and never fail."""


def _has_failed(call: ToolCall) -> bool:
    says_error = isinstance(call.result, str) and call.result.lower().startswith("error")
    return bool(call.error or says_error or reported_error(call.result))


@dataclass
class Coverage:
    """What the conversations of one suite did, whether or not they passed."""

    _tools: set[str] = field(default_factory=set)
    _called: set[str] = field(default_factory=set)
    _failed: set[str] = field(default_factory=set)
    _patterns: dict[tuple[Source, int], tuple[str, PatternOutline]] = field(default_factory=dict)
    """By the place of their mock, so that one which fixtures inherit counts once."""
    _fired: set[tuple[Source, int]] = field(default_factory=set)

    def add(self, recording: Recording, result: FixtureResult) -> None:
        self._tools.update(recording.tools)
        for name, outline in result.mocks.items():
            for index, pattern in enumerate(outline.patterns or ()):
                self._patterns[outline.source, index] = (name, pattern)
        for trial in result.trials:
            for call in trial.events:
                if isinstance(call, ToolCall) and not call.rejected and not call.blocked:
                    self._add_call(call, result)

    def _add_call(self, call: ToolCall, result: FixtureResult) -> None:
        self._called.add(call.name)
        if (call.mock or call.passthrough) and _has_failed(call):
            self._failed.add(call.name)
        if call.answering_pattern is not None and call.name in result.mocks:
            self._fired.add((result.mocks[call.name].source, call.answering_pattern))

    def gaps(self) -> Gaps:
        unused = []
        for (source, index), (tool, pattern) in self._patterns.items():
            if (source, index) not in self._fired:
                when = ", ".join(f"{path} {condition}" for path, condition in pattern.conditions.items())
                unused.append(UnusedPattern(source.file, tool, pattern.label, when))
        unused.sort(key=lambda pattern: pattern.file)
        return Gaps(sorted(self._tools - self._called), unused, sorted(self._called - self._failed))
