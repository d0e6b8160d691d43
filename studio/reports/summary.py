"""Results and skipped fixtures as plain lines, for the terminal and every other text report."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from studio.domain.case_ids import case_key
from studio.domain.events import SCRIPTED
from studio.domain.problems import Source
from studio.domain.results import VERDICTS, CheckResult, FixtureResult, Verdict
from studio.domain.text import clip, plural
from studio.domain.triage import Cause, EditedFile, Edits, Triage
from studio.domain.usage import age, total
from studio.loading.yaml_values import line_of
from studio.reports.diagnosis import UNHANDLED_ERROR, corrected, diagnose
from studio.reports.statistics import describe_trials
from studio.reports.triage import group_by_cause

_RECENT_SECONDS = 3600
_MOST_NAMED = 2
_LINE_LENGTH = 200
_BEFORE_A_CHANGE = 40


class Skipped(Struct):
    """A case whose fixture has `skip`, or whose suite lacks its variant. It has no result, so it has no verdict."""

    id: str
    suite: str
    file: str
    reason: str
    variant: str | None = None
    tags: Sequence[str] = ()

    @property
    def key(self) -> str:
        return case_key(self.id, self.variant)


def describe_skipped(skipped: Sequence[Skipped]) -> Iterator[str]:
    """Yields a line for each reason, with the fixtures that give it."""
    by_reason: dict[str, list[str]] = {}
    for each in skipped:
        by_reason.setdefault(each.reason, []).append(each.key)
    for reason, keys in by_reason.items():
        yield f"Skipped {names(keys)}: {clip(reason, 300)}"


def and_skipped(tally: str, count: int) -> str:
    """Adds the number of skipped fixtures to a tally of verdicts."""
    if not count:
        return tally
    return f"{tally}, {count} skipped"


def file_and_line(source: Source, root: str) -> str:
    with suppress(OSError, ValueError):
        return f"{source.file}:{line_of(Path(root, source.file).read_text('utf-8-sig'), source.path)}"
    return source.file


def _describe_check(check: CheckResult, root: str) -> str:
    line = check.title
    if check.kind != "gate" and not check.labelled:
        line += f" ({check.standing})"
    line += f": {check.reason}"
    if check.source:
        line += f"  [{file_and_line(check.source, root)}]"
    return line


def explain(result: FixtureResult, root: str, cause: Cause | None = None, edits: Edits | None = None) -> Iterator[str]:
    """Why a fixture has its verdict. The lines hold outside text. An edit that is the cause makes advice needless."""
    if trials := describe_trials(result):
        yield trials
    yield from map(str, result.errors)
    trial = result.telling_trial
    if result.errors and (diagnosis := diagnose(result, trial)) and diagnosis.next_step == UNHANDLED_ERROR:
        yield f"→ {UNHANDLED_ERROR}"  # Any other error says for itself what to mend.
    if not trial or result.errors:
        return
    for check in trial.checks:
        if check.labelled or not check.passed:
            yield _describe_check(check, root)
    if diagnosis := corrected(diagnose(result, trial), cause):
        repeats_a_check = diagnosis.check is not None and trial.checks[diagnosis.check].reason in diagnosis.cause
        sentences = [] if repeats_a_check else [f"{diagnosis.cause}."]
        if not (edits and edits.are_the_cause):
            sentences.append(diagnosis.next_step)
        elif cause and cause.instead:
            sentences.append(f"Unlike in the baseline: {cause.instead}.")
        if sentences:
            yield f"→ {' '.join(sentences)}"


def introduce_edits(edits: Edits) -> str:
    if edits.are_the_cause:
        return f"The fixture is as it was, so look at what was edited since {edits.since}:"
    return f"Edited since {edits.since}:"


def _lines_of(edit: EditedFile) -> Iterator[str]:
    """A long line is shown from just before the place where it differs from its other version."""
    if not edit.lines:
        yield edit.file
    for position, (sign, number, text) in enumerate(edit.lines):
        if len(text) > _LINE_LENGTH:
            beside = edit.lines[max(0, position - 1) : position + 2]
            shared = [len(os.path.commonprefix([text, other])) for mark, _, other in beside if mark != sign]
            if (start := max(shared, default=0) - _BEFORE_A_CHANGE) > 0:
                text = f"…{text[start:]}"
        yield f"{edit.file}:{number} {sign} {clip(text, _LINE_LENGTH)}"


def edited_lines(edits: Edits, most: int) -> list[str]:
    lines = [(edit.file, line) for edit in edits.files for line in _lines_of(edit)]
    shown = [line for _, line in lines[:most]]
    if left_out := [file for file, _ in lines[most:]]:
        shown.append(f"… and {len(left_out):,} more in {names(list(dict.fromkeys(left_out)))}")
    return shown


def names(ids: list[str], shown: int = 3) -> str:
    """Lists the first few ids and counts the rest, as in `a, b, c and 2 more`."""
    text = ", ".join(clip(key, 100) for key in ids[:shown])
    if len(ids) > shown:
        text += f" and {len(ids) - shown:,} more"
    return text


def tally(verdicts: Mapping[Verdict, int]) -> str:
    """Counts the verdicts in words, as in `3 passed, 1 failed`."""
    counts = [f"{verdicts.get('passed', 0)} passed"]
    counts += [f"{verdicts[verdict]} {verdict}" for verdict in (*VERDICTS[1:-1], "error") if verdicts.get(verdict)]
    return ", ".join(counts)


def describe_progress(done: int, waiting: int, verdicts: Mapping[Verdict, int]) -> str:
    return f"{done}/{done + waiting}  {tally(verdicts)}"


def _overrules_a_judge(result: FixtureResult) -> bool:
    return any(
        check.labelled and check.passed != check.judge_passed for trial in result.trials for check in trial.checks
    )


def caveats(results: list[FixtureResult]) -> Iterator[str]:
    """Yields a sentence for each thing that the verdicts alone would hide."""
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
    if overruled := [result.key for result in results if _overrules_a_judge(result)]:
        yield f"A label outranks the judge in {names(overruled)}."
    if flaky := [result.key for result in results if result.flaky]:
        yield f"Flaky: {names(flaky)}."
    warnings = Counter(warning for result in results for warning in result.warnings)
    for warning in warnings:
        yield f"Warning in {names([result.key for result in results if warning in result.warnings])}: {warning}"


def _describe_broken(keys: list[str], triages: Mapping[str, Triage]) -> str:
    """Names a few. Of more, it gives the number and the commonest cause."""
    if len(keys) <= _MOST_NAMED:
        return names(keys)
    largest = max(group_by_cause((key, triages[key]) for key in keys), key=lambda group: len(group.members))
    share = "" if len(largest.members) == len(keys) else f"{len(largest.members):,}: "
    return f"{len(keys):,} ({share}{clip(largest.summary)})"


def what_changed(
    cause: str,
    results: Mapping[str, FixtureResult],
    before: Mapping[str, Verdict],
    edited: Collection[str],
    triages: Mapping[str, Triage],
) -> str:
    """Says in one line which verdicts a save changed, what is still broken, and how many model calls that took."""
    compared = [key for key in before if key in results]
    fixed = []
    broke = []
    improved = []
    for key in compared:
        verdict = results[key].verdict
        if verdict == before[key]:
            continue
        if VERDICTS.index(verdict) < VERDICTS.index(before[key]):
            broke.append(key)
        elif verdict == "passed":
            fixed.append(key)
        else:
            improved.append(f"{key} ({verdict})")
    lists = {"fixed": names([key for key in fixed if key not in edited], _MOST_NAMED)}
    lists["rewritten to pass:"] = names([key for key in fixed if key in edited], _MOST_NAMED)
    lists["broke"] = _describe_broken(broke, triages)
    lists["now"] = names(improved, _MOST_NAMED)
    changes = [f"{verb} {listed}" for verb, listed in lists.items() if listed]
    since_baseline = [key for key in results if triages[key].has_broken]
    if not set(since_baseline) <= set(broke):
        name = triages[since_baseline[0]].baseline_name
        listed = f"{len(since_baseline):,} in all" if broke else _describe_broken(since_baseline, triages)
        changes.append(f"broken against the baseline ({name}): {listed}")
    if not changes:
        changes = [f"ran {plural(len(results), 'fixture')}"]
        if compared:
            changes[0] += ", no verdict changed"
    usage = total(result.usage for result in results.values())
    return f"{'; '.join(changes)} · {usage.live:,} live, {usage.replayed:,} replayed · {cause}"
