"""Compares two runs, each given as its JSON report."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from studio.domain.case_ids import case_key
from studio.domain.check_traits import traits_of
from studio.domain.problems import Problem, StudioError
from studio.domain.results import VERDICTS, Verdict
from studio.domain.triage import Cause, Measures, Triage
from studio.domain.usage import money
from studio.domain.values import Json, format_version
from studio.reports.diagnosis import WITHOUT_TOOLS, summarize_by_name
from studio.reports.json_report import VERSION
from studio.reports.outcomes import Graded, MadeCall, Outcome
from studio.reports.triage import Group, compare_outcomes, group_by_cause, newly_failing

_SMALLEST_SCORE_CHANGE = 0.005


class _Check(msgspec.Struct, rename="camel"):
    """A check, as far as a comparison reads it."""

    name: str
    passed: bool
    label: str = ""
    reason: str = ""
    score: float = 0
    turn_index: int | None = None


class _Call(msgspec.Struct):
    name: str
    args: Json = None
    result: Json = None
    error: str | None = None


class _Turn(msgspec.Struct, rename="camel"):
    input: str = ""
    simulated: bool = False
    tool_calls: list[_Call] = []


class _Cause(msgspec.Struct, rename="camel"):
    summary: str
    detail: str
    turn_index: int | None = None
    check_index: int | None = None
    call_index: int | None = None


class _Error(msgspec.Struct):
    """An error, as far as a comparison reads it."""

    message: str


class _Usage(msgspec.Struct, rename="camel"):
    """A fixture's tokens and cost. None means unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class _Fixture(msgspec.Struct, rename="camel"):
    """A fixture's result, as far as a comparison reads it."""

    id: str
    verdict: Verdict
    score: float | None = None
    checks: list[_Check] = []
    errors: list[_Error] = []
    usage: _Usage = msgspec.field(default_factory=_Usage)
    turns: list[_Turn] = []
    cause: _Cause | None = None
    variant: str | None = None
    file: str = ""
    row_hash: str | None = None

    @property
    def key(self) -> str:
        return case_key(self.id, self.variant)

    @property
    def calls(self) -> list[_Call]:
        return [call for turn in self.turns for call in turn.tool_calls]

    def explains_change(self, old: "_Fixture", broken: list[int]) -> bool:
        """Whether its cause is about one of the `broken` checks, and was not there in the older run too."""
        cause = self.cause
        if cause is None or cause.check_index not in range(len(self.checks)):
            return True
        if cause.check_index not in broken:
            return False
        if cause.summary == WITHOUT_TOOLS:
            return bool(old.calls)
        if traits_of(self.checks[cause.check_index].name).expects_answer and cause.call_index is not None:
            return dict(enumerate(self.calls)).get(cause.call_index) not in old.calls
        return True

    def _cause(self) -> Cause | None:
        """A report need not have `cause`. Its first error or failed check then stands for it."""
        if self.cause:
            return Cause(self.cause.summary, self.cause.detail, turn=self.cause.turn_index)
        if self.verdict == "passed":
            return None
        causes = [Cause(error.message, error.message) for error in self.errors]
        causes += [
            Cause(f"{check.label or check.name} fails", check.reason) for check in self.checks if not check.passed
        ]
        return causes[0] if causes else Cause(self.verdict)

    def outcome(self) -> Outcome:
        seen: Counter[tuple[int | None, str]] = Counter()
        checks = {}
        for check in self.checks:
            place = (check.turn_index, check.label or check.name)
            seen[place] += 1
            checks[f"{place} {seen[place]}"] = Graded(check.score, check.passed)
        calls = [
            MadeCall(index, call.name, call.args) for index, turn in enumerate(self.turns) for call in turn.tool_calls
        ]
        return Outcome(Measures(self.verdict, self.score, self.usage.cost, None, None), checks, calls, self._cause())


class Report(msgspec.Struct):
    """The part of a JSON report that a comparison reads."""

    version: int
    fixtures: list[_Fixture]


def read_report(path: str) -> Report:
    """Reads a report from a file, or raises an error that says why it cannot be used."""
    try:
        text = Path(path).read_text("utf-8-sig")
        if (version := format_version(text)) <= VERSION:
            return msgspec.json.decode(text, type=Report)
        message = f"this report has format version {version}; this release reads up to {VERSION}. Upgrade the studio"
    except UnicodeDecodeError:
        message = "this is not UTF-8 text. Write the report with --json FILE, not through a shell's `>`"
    except (OSError, RecursionError, msgspec.DecodeError) as error:
        message = f"not a report of `studio run --json`: {error}"
    raise StudioError(Problem(message, path))


def _sum(values: list[float | None]) -> float | None:
    """Adds the values up. The sum is unknown if any of them is."""
    if None in values:
        return None
    return sum(filter(None, values))


def _tokens(fixtures: list[_Fixture]) -> str:
    counts: list[float | None] = []
    for fixture in fixtures:
        counts += [fixture.usage.input_tokens, fixture.usage.output_tokens]
    count = _sum(counts)
    if count is None:
        return "unknown"
    return f"{count:,.0f}"


def _cost(fixtures: list[_Fixture]) -> str:
    return money(_sum([fixture.usage.cost for fixture in fixtures]))


def _rank(fixture: _Fixture) -> int:
    """A better verdict has a higher rank."""
    return VERDICTS.index(fixture.verdict)


def _compare(old: _Fixture, new: _Fixture) -> Triage:
    """A report's causes were found without the older run, so they may name what has not changed."""
    before = old.outcome()
    now = new.outcome()
    broken = newly_failing(before, now)
    if broken and not new.explains_change(old, broken):
        check = new.checks[broken[0]]
        summary = summarize_by_name(check.name, check.label)
        now.cause = Cause(summary, f"{check.name}: {check.reason}", turn=check.turn_index)
    return compare_outcomes(before, now)


def _by_values(fixture: _Fixture) -> Hashable:
    return fixture.row_hash and (fixture.file, fixture.variant, fixture.row_hash)


def _by_messages(fixture: _Fixture) -> Hashable:
    said = tuple(turn.input for turn in fixture.turns if not turn.simulated)
    return said and (fixture.file, fixture.variant, said)


def _match(old: list[_Fixture], new: list[_Fixture]) -> dict[str, _Fixture]:
    """The older result for each key of the newer run that has one.

    A row without an id is found by its values, else by its messages, and only then by its number.
    """
    numbered = {fixture.key for fixture in new if fixture.row_hash}
    ways: list[Callable[[_Fixture], Hashable]] = [
        lambda fixture: (fixture.key, fixture.row_hash),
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


class DiffLine(NamedTuple):
    """One line of a comparison, and whether it tells of a fixture that broke or was fixed."""

    text: str
    change: Literal["broke", "fixed"] | None = None


def _member_line(key: str, triaged: Triage, cause: Cause) -> DiffLine | None:
    assert triaged.baseline
    verdicts = f"{key}: {triaged.baseline.verdict} → {triaged.now.verdict}"
    match triaged.change:
        case "broke":
            return DiffLine(f"broke    {verdicts} ({cause.detail})", "broke")
        case "worse":
            return DiffLine(f"worse    {verdicts}, and a check that passed now fails", "broke")
        case "fixed":
            return DiffLine(f"fixed    {verdicts}", "fixed")
        case "changed":
            return DiffLine(f"calls    {key}: {cause.detail}")
    if triaged.baseline.verdict != triaged.now.verdict:
        return DiffLine(f"better   {verdicts}")
    return None


def _group_lines(group: Group) -> Iterator[DiffLine]:
    yield DiffLine(f"{group.label}: {group.summary}")
    for key, cause in group.causes.items():
        if line := _member_line(key, group.members[key], cause):
            yield line._replace(text=f"  {line.text}")


@dataclass
class RunDiff:
    """The fixtures that two runs share, as pairs of old and new, and those that only one of them has."""

    pairs: list[tuple[_Fixture, _Fixture]]
    added: list[_Fixture]
    removed: list[_Fixture]

    @classmethod
    def between(cls, old: Report, new: Report) -> "RunDiff":
        matches = _match(old.fixtures, new.fixtures)
        matched = {fixture.key for fixture in matches.values()}
        return cls(
            pairs=[(matches[fixture.key], fixture) for fixture in new.fixtures if fixture.key in matches],
            added=[fixture for fixture in new.fixtures if fixture.key not in matches],
            removed=[fixture for fixture in old.fixtures if fixture.key not in matched],
        )

    def _worse(self) -> list[tuple[_Fixture, _Fixture]]:
        return [(old, new) for old, new in self.pairs if _rank(new) < _rank(old)]

    def _better(self) -> list[tuple[_Fixture, _Fixture]]:
        return [(old, new) for old, new in self.pairs if _rank(new) > _rank(old)]

    @property
    def regressed(self) -> bool:
        return bool(self._worse())

    def lines(self) -> Iterator[DiffLine]:
        """Tells of each fixture that changed, and then gives the totals."""
        triages = {new.key: _compare(old, new) for old, new in self.pairs}
        for group in group_by_cause(triages.items()):
            yield from _group_lines(group)
        for old, new in self.pairs:
            if old.score is None or new.score is None or old.verdict != new.verdict:
                continue
            if abs(new.score - old.score) >= _SMALLEST_SCORE_CHANGE:
                yield DiffLine(f"score    {new.key}: {old.score:.2f} → {new.score:.2f}")
        for fixture in self.added:
            yield DiffLine(f"added    {fixture.key}: {fixture.verdict}")
        if self.removed:
            yield DiffLine(f"absent   {len(self.removed):,} of the older run's, such as {self.removed[0].key}")
        for text in self._totals():
            yield DiffLine(text)

    def _totals(self) -> Iterator[str]:
        fixed = sum(new.verdict == "passed" for _, new in self._better())
        yield f"{len(self.pairs):,} fixtures in both: {len(self._worse()):,} broke, {fixed:,} fixed"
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
