"""The JSON report: its schema, and how it is written and read. docs/reports.md lists its fields.

Most fields have a default, since the report of an older release lacks them. One that is `UNSET` is not written.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from studio.domain.case_ids import case_key
from studio.domain.events import SCRIPTED, ModelCall, ToolCall, Turn, turns_of
from studio.domain.problems import Problem, StudioError
from studio.domain.results import CheckResult, FixtureResult, Labelled, Trial, Verdict
from studio.domain.triage import Cause
from studio.domain.usage import Usage, total
from studio.domain.values import Json, format_version
from studio.reports.statistics import Mean, SuiteTrials, means, pass_all, pass_at, trials_by_suite, wilson_interval
from studio.reports.summary import Skipped
from studio.reports.triage import cause_of

_VERSION = 1


class _Reported(Struct, rename="camel"):
    """Its fields are written in their order."""


class _CallCounts(_Reported):
    live: int = 0
    replayed: int = 0


class ReportedUsage(_Reported):
    """None means unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    spent: float | None = None
    cached_tokens: int = 0
    cache_saving: float | None = None
    fallback_calls: int = 0
    unanswered_calls: int = 0
    oldest_replay: str | None = None


class _SimulatorUsage(_Reported):
    model_calls: _CallCounts
    usage: ReportedUsage


class ReportedError(_Reported, kw_only=True):
    file: str | None = None
    line: int | None = None
    message: str


class ReportedStep(_Reported):
    purpose: str = "step"
    model: str = ""
    fallback: bool = False
    replayed: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_ms: int | None = None
    reasoning: str = ""


class ReportedCall(_Reported):
    name: str
    args: Json = None
    result: Json = None
    error: str | None = None
    mock: str | None = None
    blocked: bool = False
    may_have_run: bool = False
    changes: list[dict[str, str | None]] | UnsetType = UNSET
    """Only a call of the environment has them."""


class ReportedTurn(_Reported):
    input: str = ""
    files: list[str] = []
    simulated: bool = False
    output: str = ""
    stop: str | None = None
    finalized: bool = False
    note: str = ""
    tool_calls: list[ReportedCall] = []
    steps: list[ReportedStep] = []


class ReportedCheck(_Reported, kw_only=True):
    name: str
    label: str = ""
    kind: str = "gate"
    turn_index: int | None = None
    score: float = 0
    passed: bool
    reason: str = ""
    threshold: dict[str, float] = {}
    labelled: Labelled | UnsetType = UNSET


class ReportedCause(_Reported):
    summary: str
    detail: str
    turn_index: int | None = None
    check_index: int | None = None
    call_index: int | None = None


class ReportedTrial(_Reported):
    verdict: Verdict
    errors: list[ReportedError] = []
    thread_id: str = ""
    resource_id: str = ""
    checks: list[ReportedCheck] = []
    turns: list[ReportedTurn] = []
    other_calls: list[ReportedStep] = []


class ReportedFixture(_Reported, kw_only=True):
    id: str
    variant: str | UnsetType | None = UNSET
    file: str = ""
    verdict: Verdict
    score: float | None = None
    model: str | None = None
    scripted: bool = False
    tags: list[str] = []
    warnings: list[str] = []
    errors: list[ReportedError] = []
    model_calls: _CallCounts = field(default_factory=_CallCounts)
    usage: ReportedUsage = field(default_factory=ReportedUsage)
    simulator: _SimulatorUsage | UnsetType = UNSET
    cause: ReportedCause | UnsetType | None = UNSET
    row_hash: str | UnsetType | None = UNSET
    fixture_hash: str | UnsetType | None = UNSET
    # Of the first trial with the fixture's verdict.
    thread_id: str | None = None
    resource_id: str | None = None
    checks: list[ReportedCheck] = []
    turns: list[ReportedTurn] = []
    other_calls: list[ReportedStep] | UnsetType = UNSET
    # Only with several trials.
    flaky: bool | UnsetType = UNSET
    pass_rate: float | UnsetType | None = UNSET
    pass_rate_interval: tuple[float, float] | UnsetType | None = UNSET
    pass_at_k: dict[int, float] | UnsetType = UNSET
    pass_hat_k: dict[int, float] | UnsetType = UNSET
    trials: list[ReportedTrial] | UnsetType = UNSET

    @property
    def key(self) -> str:
        return case_key(self.id, self.variant or None)


class _ReportedMean(_Reported, kw_only=True):
    suite: str
    variant: str | UnsetType = UNSET
    turn_index: int | UnsetType = UNSET
    name: str
    label: str = ""
    mean: float
    count: int


class _ReportedSuite(_Reported):
    pass_rate: float
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]


class _ReportedSkip(_Reported, kw_only=True):
    id: str
    variant: str | UnsetType = UNSET
    file: str
    reason: str


class JsonReport(_Reported, kw_only=True):
    version: int
    verdict: Verdict = "error"
    model_calls: _CallCounts = field(default_factory=_CallCounts)
    usage: ReportedUsage = field(default_factory=ReportedUsage)
    simulator: _SimulatorUsage | UnsetType = UNSET
    turn_results: list[_ReportedMean] = []
    check_results: list[_ReportedMean] = []
    suites: dict[str, _ReportedSuite] | UnsetType = UNSET
    """Only with several trials."""
    fixtures: list[ReportedFixture]
    skipped: list[_ReportedSkip] = []


def _call_counts(usage: Usage) -> _CallCounts:
    return _CallCounts(usage.live, usage.replayed)


def _usage(usage: Usage) -> ReportedUsage:
    oldest_replay = None
    if usage.oldest_replay:
        oldest_replay = datetime.fromtimestamp(usage.oldest_replay, UTC).isoformat(timespec="seconds")
    return ReportedUsage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        spent=usage.spent,
        cached_tokens=usage.cached_tokens,
        cache_saving=usage.cache_saving,
        fallback_calls=usage.fallbacks,
        unanswered_calls=usage.unanswered,
        oldest_replay=oldest_replay,
    )


def _simulator(usage: Usage) -> _SimulatorUsage | UnsetType:
    if usage.simulator is None:
        return UNSET
    return _SimulatorUsage(_call_counts(usage.simulator), _usage(usage.simulator))


def _errors(problems: list[Problem]) -> list[ReportedError]:
    return [ReportedError(file=each.file, line=each.line, message=each.message) for each in problems]


def _step(call: ModelCall) -> ReportedStep:
    return ReportedStep(
        purpose=call.purpose,
        model=call.model,
        fallback=call.fallback,
        replayed=call.replayed,
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cost=call.cost,
        latency_ms=call.latency_ms,
        reasoning=call.reasoning,
    )


def _tool_call(call: ToolCall) -> ReportedCall:
    entry = ReportedCall(call.name, call.args, call.result, call.error, call.mock, call.blocked, call.may_have_run)
    if call.changes is not None:
        entry.changes = [{"path": each.path, "before": each.before, "after": each.after} for each in call.changes]
    return entry


def _turn(turn: Turn) -> ReportedTurn:
    entry = ReportedTurn(turn.input, turn.files, turn.simulated, turn.output)
    if turn.end:
        entry.stop = turn.end.stop
        entry.finalized = turn.end.finalized
        entry.note = turn.end.note
    entry.tool_calls = [_tool_call(call) for call in turn.calls.values()]
    entry.steps = [_step(step) for step in turn.steps.values()]
    return entry


def _check(check: CheckResult) -> ReportedCheck:
    return ReportedCheck(
        name=check.name,
        label=check.label,
        kind=check.kind,
        turn_index=check.turn,
        score=check.score,
        passed=check.passed,
        reason=check.reason,
        threshold={"min": check.minimum, "max": check.maximum},
        labelled=check.labelled or UNSET,
    )


def _trial(trial: Trial) -> ReportedTrial:
    others = [each for each in trial.events if type(each) is ModelCall and each.purpose in ("side", "judge", "user")]
    return ReportedTrial(
        verdict=trial.verdict,
        errors=_errors(trial.errors),
        thread_id=trial.thread_id,
        resource_id=trial.resource_id,
        checks=[_check(check) for check in trial.checks],
        turns=[_turn(turn) for turn in turns_of(trial.events)],
        other_calls=[_step(call) for call in others],
    )


def _cause(cause: Cause, trial: Trial | None) -> ReportedCause:
    calls = [index for index, event in enumerate(trial.events if trial else ()) if type(event) is ToolCall]
    call_index = calls.index(cause.event) if cause.event in calls else None
    return ReportedCause(cause.summary, cause.detail, cause.turn, cause.check, call_index)


def _add_telling_trial(entry: ReportedFixture, trial: ReportedTrial) -> None:
    entry.thread_id = trial.thread_id
    entry.resource_id = trial.resource_id
    entry.checks = trial.checks
    entry.turns = trial.turns
    entry.other_calls = trial.other_calls


def _add_trials(entry: ReportedFixture, result: FixtureResult) -> None:
    passes = result.passes
    graded = result.graded
    entry.flaky = result.flaky
    entry.pass_rate = passes / graded if graded else None
    entry.pass_rate_interval = wilson_interval(passes, graded) if graded else None
    entry.pass_at_k = {k: pass_at(k, passes, graded) for k in range(1, graded + 1)}
    entry.pass_hat_k = {k: pass_all(k, passes, graded) for k in range(1, graded + 1)}
    entry.trials = [_trial(trial) for trial in result.trials]


def reported_fixture(result: FixtureResult) -> ReportedFixture:
    entry = ReportedFixture(
        id=result.id,
        variant=result.variant or UNSET,
        file=result.file,
        verdict=result.verdict,
        score=result.score,
        model=result.asked_model,
        scripted=result.model == SCRIPTED,
        tags=result.tags,
        warnings=result.warnings,
        errors=_errors(result.errors),
        model_calls=_call_counts(result.usage),
        usage=_usage(result.usage),
        simulator=_simulator(result.usage),
        row_hash=result.row_hash or UNSET,
        fixture_hash=result.fixture_hash or UNSET,
    )
    if result.verdict != "passed" and (cause := cause_of(result)):
        entry.cause = _cause(cause, result.telling_trial)
    if trial := result.telling_trial:
        _add_telling_trial(entry, _trial(trial))
    if len(result.trials) > 1:
        _add_trials(entry, result)
    return entry


def _mean(mean: Mean) -> _ReportedMean:
    return _ReportedMean(
        suite=mean.suite,
        variant=mean.variant or UNSET,
        turn_index=UNSET if mean.turn is None else mean.turn,
        name=mean.name,
        label=mean.label,
        mean=mean.value,
        count=mean.scores,
    )


def _suite(figures: SuiteTrials) -> _ReportedSuite:
    return _ReportedSuite(figures.pass_rate, figures.pass_at, figures.pass_all)


def _skip(skipped: Skipped) -> _ReportedSkip:
    return _ReportedSkip(id=skipped.id, variant=skipped.variant or UNSET, file=skipped.file, reason=skipped.reason)


def json_report(results: list[FixtureResult], verdict: Verdict, skipped: Sequence[Skipped]) -> JsonReport:
    usage = total(result.usage for result in results)
    return JsonReport(
        version=_VERSION,
        verdict=verdict,
        model_calls=_call_counts(usage),
        usage=_usage(usage),
        simulator=_simulator(usage),
        turn_results=[_mean(mean) for mean in means(results, by_turn=True)],
        check_results=[_mean(mean) for mean in means(results, by_turn=False)],
        suites={name: _suite(figures) for name, figures in trials_by_suite(results).items()} or UNSET,
        fixtures=[reported_fixture(result) for result in results],
        skipped=[_skip(each) for each in skipped],
    )


def read_report(path: str) -> JsonReport:
    """Reads a report from a file, or raises an error that says why it cannot be used."""
    try:
        text = Path(path).read_text("utf-8-sig")
        if (version := format_version(text)) <= _VERSION:
            return msgspec.json.decode(text, type=JsonReport)
        message = f"this report has format version {version}; this release reads up to {_VERSION}. Upgrade the studio"
    except UnicodeDecodeError:
        message = "this is not UTF-8 text. Write the report with --json FILE, not through a shell's `>`"
    except (OSError, RecursionError, msgspec.DecodeError) as error:
        message = f"not a report of `studio run --json`: {error}"
    raise StudioError(Problem(message, path))
