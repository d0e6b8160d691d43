"""Results as plain lines, for the terminal and every other text report."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from studio.domain.events import SCRIPTED
from studio.domain.problems import Source
from studio.domain.results import VERDICTS, FixtureResult, Verdict
from studio.domain.text import clip, plural
from studio.domain.usage import age, total
from studio.loading.positions import line_of
from studio.reports.diagnosis import diagnose
from studio.reports.trials import describe_trials

_RECENT_SECONDS = 3600


def _place(source: Source, root: str) -> str:
    with suppress(OSError, ValueError):
        return f"{source.file}:{line_of(Path(root, source.file).read_text('utf-8-sig'), source.path)}"
    return source.file


def explain(result: FixtureResult, root: str) -> Iterator[str]:
    """Why a fixture has its verdict. The lines hold outside text."""
    if trials := describe_trials(result):
        yield trials
    yield from map(str, result.errors)
    trial = result.telling_trial
    if not trial or result.errors:
        return
    for check in trial.checks:
        if not check.passed:
            standing = "" if check.kind == "gate" else f" ({check.standing})"
            place = f"  [{_place(check.source, root)}]" if check.source else ""
            yield f"{check.title}{standing}: {check.reason}{place}"
    if diagnosis := diagnose(result, trial):
        is_said = diagnosis.check is not None and trial.checks[diagnosis.check].reason in diagnosis.cause
        yield f"→ {diagnosis.next_step}" if is_said else f"→ {diagnosis.cause}. {diagnosis.next_step}"


def group_by_error(results: Iterable[FixtureResult]) -> list[list[FixtureResult]]:
    """Fixtures with one and the same error, such as a wrong key, are told once."""
    groups: dict[object, list[FixtureResult]] = {}
    for result in results:
        errors = tuple(str(error) if error.line else error.message for error in result.errors)
        groups.setdefault(errors or result.key, []).append(result)
    return list(groups.values())


def names(ids: list[str], shown: int = 3) -> str:
    return ", ".join(clip(key, 100) for key in ids[:shown]) + (f" and {len(ids) - shown:,} more" if ids[shown:] else "")


def tally(verdicts: Mapping[Verdict, int]) -> str:
    counts = [f"{verdicts.get('passed', 0)} passed"]
    counts += [f"{verdicts[verdict]} {verdict}" for verdict in (*VERDICTS[1:-1], "error") if verdicts.get(verdict)]
    return ", ".join(counts)


def caveats(results: list[FixtureResult]) -> Iterator[str]:
    """What the verdicts alone would hide."""
    if scripted := sum(result.model == SCRIPTED for result in results):
        yield f"{plural(scripted, 'fixture')} scripted: no model ran, so the instructions were not exercised."
    if fallbacks := [result.key for result in results if result.usage.fallbacks]:
        yield f"A fallback model answered in {names(fallbacks)}."
    usage = total(result.usage for result in results)
    if usage.oldest_replay is not None and time.time() - usage.oldest_replay > _RECENT_SECONDS:
        yield f"The oldest replayed reply is {age(usage.oldest_replay)}. If the model has changed since, run fresh."
    if usage.unanswered:
        cost = ", at an unknown cost" if usage.spent is None else ""
        yield f"{plural(usage.unanswered, 'request')} timed out or broke off after being sent{cost}."
    if flaky := [result.key for result in results if result.flaky]:
        yield f"Flaky: {names(flaky)}."
    warnings = Counter(warning for result in results for warning in result.warnings)
    for warning in warnings:
        yield f"Warning in {names([result.key for result in results if warning in result.warnings])}: {warning}"


def what_changed(cause: str, results: Mapping[str, FixtureResult], before: Mapping[str, Verdict]) -> str:
    """One line after a save."""
    moves = {
        key: VERDICTS.index(results[key].verdict) - VERDICTS.index(was) for key, was in before.items() if key in results
    }
    fixed = [key for key, move in moves.items() if move > 0 and results[key].verdict == "passed"]
    broke = [key for key, move in moves.items() if move < 0]
    moved = [
        f"{key} ({results[key].verdict})"
        for key, move in moves.items()
        if move > 0 and results[key].verdict != "passed"
    ]
    parts = [f"{verb} {names(ids, 2)}" for verb, ids in (("fixed", fixed), ("broke", broke), ("now", moved)) if ids]
    if not parts:
        parts = [f"ran {plural(len(results), 'fixture')}" + ", no verdict changed" * bool(moves)]
    usage = total(result.usage for result in results.values())
    return f"{'; '.join(parts)} · {usage.live:,} live, {usage.replayed:,} replayed · {cause}"
