"""Audits each case as a session replays it, and notes what no fixture of a suite tries."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from msgspec import Struct

from studio.checks.judges import Judged
from studio.checks.tool_checks import reported_error
from studio.domain.events import CallFailed, ToolCall, TurnEnded
from studio.domain.problems import Source
from studio.domain.results import FixtureResult, PatternOutline, Trial
from studio.domain.values import Json
from studio.features.audit.auditor import Auditor
from studio.features.audit.findings import Audit
from studio.features.audit.missing_checks import gates_to_add
from studio.features.audit.recording import Recording
from studio.session.case_runner import CaseRunner, Job
from studio.session.session import Session

_MOST_REMEDIED = 12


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
class _Coverage:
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


def lacks_a_reply(result: FixtureResult) -> bool:
    """Whether an offline run stopped at a reply that is not stored."""
    return any(isinstance(event, CallFailed) for trial in result.trials if trial.errors for event in trial.events)


def _lacks_only_a_judge(trial: Trial, turn_count: int) -> bool:
    """Its conversation is whole, and the call that failed came after it."""
    ended = sum(isinstance(event, TurnEnded) for event in trial.events)
    return ended == turn_count and isinstance(trial.events[-1], CallFailed)


class AuditingRunner(CaseRunner):
    """It takes the place of an offline session's runner, so that each fixture is loaded only once."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.hosting, lambda: session.concurrency)
        self._session = session
        self.audits: dict[str, Audit] = {}
        self.gates: dict[str, dict[int, Json]] = {}
        """For each case, the gate against each of its worst survivors, by their mutants. None where none will do."""
        self.coverage: defaultdict[str, _Coverage] = defaultdict(_Coverage)
        """By suite."""

    async def run(self, job: Job) -> FixtureResult:
        case = job.case
        result = await super().run(job)
        if any(_lacks_only_a_judge(trial, result.turn_count) for trial in result.trials):
            result = await self._run_without_judges(job)
        if result.verdict == "error":
            return result
        result = self._session.redacted(result)  # Once corrupted, a key would no longer be recognised.
        recording = Recording.of(case, result.telling_trial or result.trials[0], self)
        self.coverage[result.suite].add(recording, result)
        if result.verdict == "passed":
            audit = self.audits[result.key] = await Auditor(recording, self._hosting).audit()
            survivors = [survivor for survivor in audit.survivors if survivor.matters][:_MOST_REMEDIED]
            gates = await gates_to_add(survivors, recording, result)
            self.gates[result.key] = {each.mutant: gate for each, gate in zip(survivors, gates, strict=True)}
        return result

    async def _run_without_judges(self, job: Job) -> FixtureResult:
        """A judge that was never asked gets the benefit of the doubt, as it does with each mutant."""
        checks = [placed for placed in job.case.checks if not isinstance(placed.check, Judged)]
        checks = [placed for placed in checks if placed.check.label not in self.scorers_that_judge[job.case.id.key]]
        result = await super().run(replace(job, case=replace(job.case, checks=checks)))
        if result.verdict == "unchecked" and any(placed.can_fail for placed in job.case.checks):
            result.verdict = "passed"
        return result
