"""The JSON report."""

from collections.abc import Sequence
from datetime import UTC, datetime

from studio.domain.events import SCRIPTED, ModelCall, ToolCall, Turn, turns_of
from studio.domain.problems import Problem
from studio.domain.results import FixtureResult, Trial, Verdict
from studio.domain.triage import Cause
from studio.domain.usage import Usage, total
from studio.domain.values import Json
from studio.reports.means import Mean, means
from studio.reports.outcomes import cause_of
from studio.reports.skipped import Skipped
from studio.reports.trials import pass_all, pass_at, trials_by_suite, wilson_interval

VERSION = 1


def _time(seconds: float | None) -> str | None:
    if not seconds:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _usage(usage: Usage) -> dict[str, Json]:
    return {
        "modelCalls": {"live": usage.live, "replayed": usage.replayed},
        "usage": {
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cost": usage.cost,
            "spent": usage.spent,
            "cachedTokens": usage.cached_tokens,
            "cacheSaving": usage.cache_saving,
            "fallbackCalls": usage.fallbacks,
            "unansweredCalls": usage.unanswered,
            "oldestReplay": _time(usage.oldest_replay),
        },
        **({"simulator": _usage(usage.simulator)} if usage.simulator else {}),
    }


def _variant(variant: str | None) -> dict[str, Json]:
    if variant is None:
        return {}
    return {"variant": variant}


def _errors(problems: list[Problem]) -> list[Json]:
    return [{"file": each.file, "line": each.line, "message": each.message} for each in problems]


def _step(call: ModelCall) -> Json:
    return {
        "purpose": call.purpose,
        "model": call.model,
        "fallback": call.fallback,
        "replayed": call.replayed,
        "inputTokens": call.input_tokens,
        "outputTokens": call.output_tokens,
        "cost": call.cost,
        "latencyMs": call.latency_ms,
        "reasoning": call.reasoning,
    }


def _changes(call: ToolCall) -> dict[str, Json]:
    """Returns the field that only a call of the environment has."""
    if call.changes is None:
        return {}
    return {"changes": [{"path": each.path, "before": each.before, "after": each.after} for each in call.changes]}


def _tool_call(call: ToolCall) -> Json:
    return {
        "name": call.name,
        "args": call.args,
        "result": call.result,
        "error": call.error,
        "mock": call.mock,
        "blocked": call.blocked,
        "mayHaveRun": call.may_have_run,
        **_changes(call),
    }


def _turn(turn: Turn) -> Json:
    return {
        "input": turn.input,
        "files": turn.files,
        "simulated": turn.simulated,
        "output": turn.output,
        "stop": turn.end and turn.end.stop,
        "finalized": bool(turn.end and turn.end.finalized),
        "note": turn.end.note if turn.end else "",
        "toolCalls": [_tool_call(call) for call in turn.calls.values()],
        "steps": [_step(step) for step in turn.steps.values()],
    }


def _trial(trial: Trial) -> dict[str, Json]:
    return {
        "threadId": trial.thread_id,
        "resourceId": trial.resource_id,
        "checks": [
            {
                "name": check.name,
                "label": check.label,
                "kind": check.kind,
                "turnIndex": check.turn,
                "score": check.score,
                "passed": check.passed,
                "reason": check.reason,
                "threshold": {"min": check.minimum, "max": check.maximum},
            }
            for check in trial.checks
        ],
        "turns": [_turn(turn) for turn in turns_of(trial.events)],
        "otherCalls": [
            _step(event)
            for event in trial.events
            if type(event) is ModelCall and event.purpose in ("side", "judge", "user")
        ],
    }


def _trials(result: FixtureResult) -> dict[str, Json]:
    """Returns the fields that only a fixture with several trials has."""
    passes = result.passes
    graded = result.graded
    return {
        "flaky": result.flaky,
        "passRate": passes / graded if graded else None,
        "passRateInterval": wilson_interval(passes, graded) if graded else None,
        "passAtK": {str(k): pass_at(k, passes, graded) for k in range(1, graded + 1)},
        "passHatK": {str(k): pass_all(k, passes, graded) for k in range(1, graded + 1)},
        "trials": [{"verdict": each.verdict, "errors": _errors(each.errors), **_trial(each)} for each in result.trials],
    }


def _cause(cause: Cause, trial: Trial | None) -> Json:
    calls = [index for index, event in enumerate(trial.events if trial else ()) if type(event) is ToolCall]
    return {
        "summary": cause.summary,
        "detail": cause.detail,
        "turnIndex": cause.turn,
        "checkIndex": cause.check,
        "callIndex": calls.index(cause.event) if cause.event in calls else None,
    }


def _fixture(result: FixtureResult) -> Json:
    fields: dict[str, Json] = {
        "id": result.id,
        **_variant(result.variant),
        "file": result.file,
        "verdict": result.verdict,
        "score": result.score,
        "model": result.asked_model,
        "scripted": result.model == SCRIPTED,
        "tags": result.tags,
        "warnings": result.warnings,
        "errors": _errors(result.errors),
        **_usage(result.usage),
    }
    if result.verdict != "passed" and (cause := cause_of(result)):
        fields["cause"] = _cause(cause, result.telling_trial)
    if result.row_hash:
        fields["rowHash"] = result.row_hash
    if trial := result.telling_trial:
        fields |= _trial(trial)
    else:
        fields |= {"threadId": None, "resourceId": None, "checks": [], "turns": []}
    if len(result.trials) > 1:
        fields |= _trials(result)
    return fields


def _mean(mean: Mean) -> Json:
    row: dict[str, Json] = {"suite": mean.suite, **_variant(mean.variant)}
    if mean.turn is not None:
        row["turnIndex"] = mean.turn
    return row | {"name": mean.name, "label": mean.label, "mean": mean.value, "count": mean.scores}


def _suites(results: list[FixtureResult]) -> dict[str, Json]:
    """Returns the field that only a run with several trials has."""
    suites = {
        name: {
            "passRate": figures.pass_rate,
            "passAtK": {str(k): chance for k, chance in figures.pass_at.items()},
            "passHatK": {str(k): chance for k, chance in figures.pass_all.items()},
        }
        for name, figures in trials_by_suite(results).items()
    }
    if not suites:
        return {}
    return {"suites": suites}


def _skipped(skipped: Skipped) -> Json:
    return {"id": skipped.id, **_variant(skipped.variant), "file": skipped.file, "reason": skipped.reason}


def json_report(results: list[FixtureResult], verdict: Verdict, skipped: Sequence[Skipped] = ()) -> dict[str, Json]:
    """Builds the report as plain data. docs/ci.md lists its fields."""
    return {
        "version": VERSION,
        "verdict": verdict,
        **_usage(total(result.usage for result in results)),
        "turnResults": [_mean(mean) for mean in means(results, by_turn=True)],
        "checkResults": [_mean(mean) for mean in means(results, by_turn=False)],
        **_suites(results),
        "fixtures": [_fixture(result) for result in results],
        "skipped": [_skipped(each) for each in skipped],
    }
