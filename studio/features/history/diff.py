"""Compares two runs, each given as the fixtures of its JSON report."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from studio.domain.check_traits import traits_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Verdict
from studio.domain.triage import Cause, Measures, Triage
from studio.domain.usage import money
from studio.domain.values import Json
from studio.loading.tables import table_of
from studio.loading.yaml_values import parse_located
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.diagnosis import WITHOUT_TOOLS, summarize_by_name
from studio.reports.json_report import ReportedFixture
from studio.reports.summary import names
from studio.reports.totals import known_sum
from studio.reports.triage import CaseOutcome, Graded, MadeCall, compare_outcomes, group_by_cause, newly_failing

_SMALLEST_SCORE_CHANGE = 0.005


def _calls(fixture: ReportedFixture) -> list[tuple[str, Json, str | None, str | None]]:
    """Each call with what answered it."""
    return [(call.name, call.args, call.mock, call.error) for turn in fixture.turns for call in turn.tool_calls]


def _explains_change(new: ReportedFixture, old: ReportedFixture, broken: list[int]) -> bool:
    """Whether the cause of `new` is about one of the `broken` checks, and was not there in the older run too."""
    cause = new.cause
    if not cause or cause.check_index not in range(len(new.checks)):
        return True
    if cause.check_index not in broken:
        return False
    if cause.summary == WITHOUT_TOOLS:
        return bool(_calls(old))
    if traits_of(new.checks[cause.check_index].name).expects_answer and cause.call_index is not None:
        return dict(enumerate(_calls(new))).get(cause.call_index) not in _calls(old)
    return True


def _cause(fixture: ReportedFixture) -> Cause | None:
    """A report need not have `cause`. Its first error or failed check then stands for it."""
    if fixture.cause:
        return Cause(fixture.cause.summary, fixture.cause.detail, turn=fixture.cause.turn_index)
    if fixture.verdict == "passed":
        return None
    causes = [Cause(error.message, error.message) for error in fixture.errors]
    causes += [Cause(f"{each.label or each.name} fails", each.reason) for each in fixture.checks if not each.passed]
    return causes[0] if causes else Cause(fixture.verdict)


def _outcome(fixture: ReportedFixture) -> CaseOutcome:
    seen: Counter[tuple[int | None, str]] = Counter()
    checks = {}
    for check in fixture.checks:
        place = (check.turn_index, check.label or check.name)
        seen[place] += 1
        checks[f"{place} {seen[place]}"] = Graded(check.score, check.passed, check.name)
    calls = [
        MadeCall(index, call.name, call.args) for index, turn in enumerate(fixture.turns) for call in turn.tool_calls
    ]
    measures = Measures(fixture.verdict, fixture.score, fixture.usage.cost, None, None)
    first_input = next((turn.input for turn in fixture.turns[:1] if not turn.simulated), None)
    return CaseOutcome(measures, checks, calls, _cause(fixture), fixture.fixture_hash or None, first_input)


def _tokens(fixtures: list[ReportedFixture]) -> str:
    counts: list[float | None] = []
    for fixture in fixtures:
        counts += [fixture.usage.input_tokens, fixture.usage.output_tokens]
    count = known_sum(counts)
    if count is None:
        return "unknown"
    return f"{count:,.0f}"


def _cost(fixtures: list[ReportedFixture]) -> str:
    return money(known_sum([fixture.usage.cost for fixture in fixtures]))


def _compare(old: ReportedFixture, new: ReportedFixture) -> Triage:
    """A report's causes were found without the older run, so they may name what has not changed."""
    before = _outcome(old)
    now = _outcome(new)
    broken = newly_failing(before, now)
    if broken and not _explains_change(new, old, broken):
        check = new.checks[broken[0]]
        summary = summarize_by_name(check.name, check.label)
        now.cause = Cause(summary, f"{check.name}: {check.reason}", turn=check.turn_index)
    return compare_outcomes(before, now)


def _by_values(fixture: ReportedFixture) -> Hashable:
    return fixture.row_hash and (fixture.file, fixture.variant, fixture.row_hash)


def _by_messages(fixture: ReportedFixture) -> Hashable:
    said = tuple(turn.input for turn in fixture.turns if not turn.simulated)
    return said and (fixture.file, fixture.variant, said)


def _match(old: list[ReportedFixture], new: list[ReportedFixture]) -> dict[str, ReportedFixture]:
    """The older result for each key of the newer run that has one.

    A row without an id is found by its values, else by its messages, and only then by its number.
    """
    numbered = {fixture.key for fixture in new if fixture.row_hash}
    ways: list[Callable[[ReportedFixture], Hashable]] = [
        lambda fixture: (fixture.key, fixture.row_hash or None),
        _by_values,
        lambda fixture: (fixture.key, _by_messages(fixture)),
        _by_messages,
        lambda fixture: fixture.key,
    ]
    before = {fixture.key: fixture for fixture in old}
    matches = {each.key: before.pop(each.key) for each in new if each.key in before and each.key not in numbered}
    for way in ways:
        candidates: defaultdict[Hashable, deque[str]] = defaultdict(deque)
        for key, fixture in before.items():
            candidates[way(fixture)].append(key)
        for fixture in new:
            if fixture.row_hash and fixture.key not in matches and (mark := way(fixture)) and candidates[mark]:
                matches[fixture.key] = before.pop(candidates[mark].popleft())
    return matches


def _member(key: str, triaged: Triage, cause: Cause) -> Item | None:
    assert triaged.baseline
    verdicts = f"{key}: {triaged.baseline.verdict} → {triaged.now.verdict}"
    match triaged.change:
        case "broke":
            return Item(f"broke    {verdicts} ({cause.detail})", "red", indent=2)
        case "worse":
            return Item(f"worse    {verdicts}, and a check that passed now fails", "red", indent=2)
        case "fixed":
            return Item(f"fixed    {verdicts}", "green", indent=2)
        case "rewritten":
            return Item(f"rewritten {verdicts}, with a changed fixture", "yellow", indent=2)
        case "changed":
            return Item(f"calls    {key}: {cause.detail}", indent=2)
    if triaged.baseline.verdict != triaged.now.verdict:
        return Item(f"better   {verdicts}", indent=2)
    return None


class Retired(NamedTuple):
    """A case that no longer runs, with its last result."""

    key: str
    how: Literal["deleted", "skipped", "absent"]
    verdict: Verdict
    fixture_hash: str | None


def _is_skipped(path: Path) -> bool:
    with suppress(OSError, ValueError, StudioError, AttributeError):
        reason = parse_located(path.read_text("utf-8-sig"), path.name).value.get("skip")
        return bool(reason) and "{{" not in str(reason)
    return False


def retired_failures(results: Iterable[FixtureResult], root: Path) -> Iterator[Retired]:
    """Those of these results that did not pass, and whose fixture or row has since been deleted or skipped."""
    table_in = cache(table_of)
    is_skipped = cache(_is_skipped)
    for result in results:
        if result.verdict == "passed":
            continue
        path = root / result.file
        row = result.id.partition(f"{path.stem}[")[2].removesuffix("]")
        table = table_in(str(path), str(root)) if row and not result.row_hash else None
        if not os.path.lexists(path) or (table and row not in table.rows):
            yield Retired(result.key, "deleted", result.verdict, result.fixture_hash)
        elif is_skipped(path):
            yield Retired(result.key, "skipped", result.verdict, result.fixture_hash)


class RunDiff:
    """The fixtures that two runs share, as pairs of old and new, and those that only one of them has."""

    def __init__(self, old: list[ReportedFixture], new: list[ReportedFixture], retired: Sequence[Retired] = ()) -> None:
        matches = _match(old, new)
        matched = {fixture.key for fixture in matches.values()}
        self.pairs = [(matches[fixture.key], fixture) for fixture in new if fixture.key in matches]
        known = matches.keys() | {each.key for each in retired}
        self._added = [fixture for fixture in new if fixture.key not in known]
        self._removed = [fixture for fixture in old if fixture.key not in matched]
        self._triages = {now.key: _compare(before, now) for before, now in self.pairs}
        missing = [Retired(each.key, "absent", each.verdict, each.fixture_hash or None) for each in self._removed]
        renamed = {each.fixture_hash for each in self._added if each.fixture_hash}
        red = [each for each in (*missing, *retired) if each.verdict != "passed" and each.fixture_hash not in renamed]
        self._retired = list({each.key: each for each in red}.values())

    @property
    def has_broken(self) -> bool:
        return any(triaged.has_broken for triaged in self._triages.values())

    def blocks(self) -> Iterator[Block]:
        """The counts, each fixture that changed, and then the score and the cost."""
        yield Paragraph(self._counts())
        for group in group_by_cause(self._triages.items()):
            yield Heading(f"{group.label}: {group.summary}")
            for key, cause in group.causes.items():
                if item := _member(key, group.members[key], cause):
                    yield item
        for old, new in self.pairs:
            if old.score is None or new.score is None or old.verdict != new.verdict:
                continue
            if abs(new.score - old.score) >= _SMALLEST_SCORE_CHANGE:
                yield Paragraph(f"score    {new.key}: {old.score:.2f} → {new.score:.2f}")
        for fixture in self._added:
            yield Paragraph(f"added    {fixture.key}: {fixture.verdict}")
        for each in self._retired:
            yield Paragraph(f"{each.how:8} {each.key}: {each.verdict} when it last ran", "yellow")
        if self._removed:
            yield Paragraph(f"absent   {len(self._removed):,} of the older run's, such as {self._removed[0].key}")
        if edited := self._edited():
            yield Paragraph(f"edited   {names(edited)}: `studio compare --base git:REV` also runs the old versions")
        yield from map(Paragraph, self._totals())

    def _edited(self) -> list[str]:
        """Those that pass with a changed fixture, which may hide a failure that no run has recorded."""
        hashed = [(old, new) for old, new in self.pairs if old.fixture_hash and new.verdict == "passed"]
        return [new.key for old, new in hashed if new.fixture_hash and new.fixture_hash != old.fixture_hash]

    def _counts(self) -> str:
        broke = sum(triaged.has_broken for triaged in self._triages.values())
        fixed = sum(triaged.change == "fixed" for triaged in self._triages.values())
        counts = f"{len(self.pairs):,} fixtures in both: {broke:,} broke, {fixed:,} fixed"
        if rewritten := sum(triaged.change == "rewritten" for triaged in self._triages.values()):
            counts += f", {rewritten:,} rewritten"
        if self._retired:
            counts += f"; {len(self._retired):,} no longer run, and did not pass"
        return counts

    def _totals(self) -> Iterator[str]:
        old_scores = []
        new_scores = []
        for old, new in self.pairs:
            if old.score is not None and new.score is not None:
                old_scores.append(old.score)
                new_scores.append(new.score)
        if old_scores:
            old_mean = sum(old_scores) / len(old_scores)
            new_mean = sum(new_scores) / len(new_scores)
            yield f"mean score  {old_mean:.3f} → {new_mean:.3f} ({new_mean - old_mean:+.3f})"
        old_fixtures = [old for old, _ in self.pairs]
        new_fixtures = [new for _, new in self.pairs]
        yield f"tokens      {_tokens(old_fixtures)} → {_tokens(new_fixtures)}"
        yield f"cost        {_cost(old_fixtures)} → {_cost(new_fixtures)}"
