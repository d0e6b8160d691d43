"""What `studio run` tells of its results: in the terminal, and as a summary for a CI job's page or a pull request."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from studio.domain.results import SYMBOLS, FixtureResult, Verdict
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.triage import Cause, Edits, Triage
from studio.domain.usage import total
from studio.reports.blocks import Block, Colour, Heading, Item, Own, Paragraph, TableBlock, Text
from studio.reports.handoff import Leads, baseline_name, cause_heading, command_for, describe_cause
from studio.reports.statistics import describe_suites, describe_trials, lowest_first
from studio.reports.summary import (
    Skipped,
    and_skipped,
    caveats,
    describe_skipped,
    edited_lines,
    explain,
    introduce_edits,
    names,
    tally,
)
from studio.reports.totals import HEADINGS, totals_by_variant
from studio.reports.triage import Group, group_by_cause

_COLOURS: dict[Verdict, Colour] = {
    "error": "magenta",
    "failed": "red",
    "scored": "yellow",
    "unchecked": "cyan",
    "passed": "green",
}
_MOST_CAUSES = 50
_MOST_MEMBERS = 10
_FEW = 3
_MOST_EDITED_LINES = 6
_MOST_SUITES = 12
_MOST_MEANS = 5
_MOST_IN_SUMMARY = 100
"""Of its causes, its flaky fixtures and its means, each."""
_MOST_IN_FULL = 20


def _describe_edits(edits: Edits, told: list[list[str]]) -> Iterator[Block]:
    """One edit often has several effects. `told` holds those that have been shown."""
    lines = edited_lines(edits, _MOST_EDITED_LINES)
    if lines in told:
        yield Item(f"{introduce_edits(edits)} {names([edit.file for edit in edits.files])}, as above")
        return
    told.append(lines)
    yield Item(introduce_edits(edits))
    yield from (Item(line, indent=6) for line in lines)


def _failure_of(result: FixtureResult) -> Hashable:
    """Equal for results that would be explained in the same words."""
    checks = result.telling_trial.checks if result.telling_trial else []
    failed = tuple((check.title, check.reason) for check in checks if not check.passed)
    return result.verdict, describe_trials(result), tuple(map(str, result.errors)), failed


def _with_options(command: str, settings: Settings) -> str:
    """The command, for the same fixtures, agents and trials."""
    words = list(settings.paths)
    options: dict[str, Sequence[object]] = {
        "-k": [settings.keyword],
        "--tag": settings.tags,
        "--model": [settings.model],
        "--variant": settings.variants,
        "--trials": [settings.trials],
    }
    for option, values in options.items():
        words += [word for value in values if value for word in (option, str(value))]
    return f"{command} {shlex.join(words)}".rstrip()


@dataclass
class RunReport:
    """Each method gives the blocks of one part. The mappings are by key."""

    results: list[FixtureResult]
    triages: Mapping[str, Triage]
    roots: Mapping[str, str]
    """The root of each fixture's project."""
    settings: Settings
    edits_behind: Callable[[FixtureResult], Edits | None]
    is_recorded: bool = True
    """Its results are in history, where `studio show` finds them."""

    @cached_property
    def _by_key(self) -> dict[str, FixtureResult]:
        return {result.key: result for result in self.results}

    @cached_property
    def _groups(self) -> list[Group]:
        return group_by_cause((key, self.triages[key]) for key in self._by_key)

    def totals(self, verdicts: Mapping[Verdict, int], verdict: Verdict, skipped: Sequence[Skipped]) -> Paragraph:
        """The verdicts are those of the whole session, of which a save runs only a part."""
        return Paragraph(f"{and_skipped(tally(verdicts), len(skipped))} · {self._usage()}", _COLOURS[verdict])

    def causes(self) -> Iterator[Block]:
        """What failed or changed, grouped by cause, and then each fixture that passed in only some of its trials."""
        misses = [result for result in self.results if result.is_offline_miss]
        groups = self._groups
        if misses:
            yield from self._offline_misses(misses)
            groups = group_by_cause(
                (each.key, self.triages[each.key]) for each in self.results if not each.is_offline_miss
            )
        fixed = [key for group in groups if group.change == "fixed" for key in group.members]
        groups = [group for group in groups if group.change != "fixed"]
        told: list[list[str]] = []
        for group in groups[:_MOST_CAUSES]:
            yield from self._group(group, told)
        left_out = Counter(each.now.verdict for group in groups[_MOST_CAUSES:] for each in group.members.values())
        flaky = [result for result in self.results if result.verdict == "passed" and result.passes < len(result.trials)]
        room = max(0, _MOST_CAUSES - len(groups))
        for result in flaky[:room]:
            yield from self._explain(result)
        left_out.update(result.verdict for result in flaky[room:])
        if left_out:
            yield Paragraph(f"… and {tally(left_out)} more; --json has them all")
        if fixed:
            baseline = self.triages[fixed[0]].baseline_name
            yield Paragraph(f"{len(fixed):,} fixed against the baseline ({baseline}): {names(fixed)}", "green")

    def _offline_misses(self, misses: list[FixtureResult]) -> Iterator[Block]:
        """One edit can cost every fixture its replies, so they are told of together."""
        keys = [result.key for result in misses]
        yield Heading(f"! {plural(len(keys), 'fixture')} could not be replayed: {names(keys)}", "magenta")
        yield Item(str(misses[0].errors[0]))
        found = list(filter(None, map(self.edits_behind, misses[:_MOST_CAUSES])))
        if files := list(dict.fromkeys(edit.file for edits in found for edit in edits.files)):
            yield Item(f"Edited since {found[0].since}: {names(files, _MOST_MEMBERS)}")
        run, export = (_with_options(command, self.settings) for command in ("studio run", "studio export"))
        yield Item(f"Next: {run}; {export}")

    def _group(self, group: Group, told: list[list[str]]) -> Iterator[Block]:
        """A few failures are each explained. Of many, the first is, and the others get a line. Equal ones share it."""
        keys = list(group.members)
        verdict = group.first.now.verdict
        if verdict == "passed":
            yield Paragraph(f"{group.heading}, in {names(keys)}", _COLOURS[verdict])
            return
        if len(keys) > 1 or group.change != "failing":
            yield Heading(group.heading, _COLOURS[verdict])
        first = self._by_key[keys[0]]
        causes = group.causes
        edits = self.edits_behind(first)
        equals: dict[Hashable, list[str]] = {}
        for key in keys:
            equals.setdefault(_failure_of(self._by_key[key]), []).append(key)
        rows = list(equals.values())
        in_full = len(rows) if len(rows) <= _FEW else 1
        for key, *others in rows[:in_full]:
            yield from self._explain(self._by_key[key], causes[key], edits)
            if others:
                yield Item(f"likewise {names(others, _MOST_MEMBERS)}")
        for row in rows[in_full:_MOST_MEMBERS]:
            what = clip(causes[row[0]].where_and_what, 200)
            yield Paragraph(f"{SYMBOLS[self._by_key[row[0]].verdict]} {names(row)}  {what}")
        if left_out := [key for row in rows[_MOST_MEMBERS:] for key in row]:
            yield Item(f"likewise {names(left_out)}")
        if edits:
            yield from _describe_edits(edits, told)
        if self.is_recorded:
            command = shlex.join(["studio", "show", first.key]) if first.trials else command_for(first, self.settings)
            yield Item(f"Next: {command}")

    def _explain(
        self, result: FixtureResult, cause: Cause | None = None, edits: Edits | None = None
    ) -> Iterator[Block]:
        yield Paragraph(f"{SYMBOLS[result.verdict]} {result.key}  {result.verdict}", _COLOURS[result.verdict])
        yield from map(Item, explain(result, self.roots[result.key], cause, edits))

    def lowest_means(self) -> Iterator[Block]:
        by_suite: dict[str, list[str]] = {}
        for mean in lowest_first(self.results):
            text = f"{clip(mean.label, 70)} {mean.value:.2f}"
            if mean.turn is not None:
                text = f"turn {mean.turn + 1} {text}"
            by_suite.setdefault(mean.where, []).append(text)
        for suite, parts in list(by_suite.items())[:_MOST_SUITES]:
            yield Paragraph(f"Means in {suite}: {names(parts, _MOST_MEANS)}")

    def suites_and_variants(self) -> Iterator[Block]:
        """What several trials say of each suite, and the totals of each variant."""
        yield from map(Paragraph, describe_suites(self.results))
        yield from self._variants()

    def _variants(self) -> Iterator[Block]:
        totals = totals_by_variant((result.variant, self.triages[result.key].now) for result in self.results)
        if totals:
            yield TableBlock(
                ["variant", *HEADINGS], [[variant, *map(Own, figures)] for variant, figures in totals.items()]
            )

    def remarks(self, skipped: Sequence[Skipped], has_results: bool) -> Iterator[Block]:
        yield from map(Paragraph, describe_skipped(skipped))
        if skipped and not has_results:
            yield Paragraph("Every fixture is skipped, so nothing was tested.", "magenta")
        yield from map(Paragraph, caveats(self.results))

    def next_run(self, was_partial: bool) -> Iterator[Block]:
        """The last line, for whoever reads only that. A single failure has named its own command."""
        failures = [result for result in self.results if result.verdict != "passed"]
        if was_partial and not failures:
            yield Paragraph(f"The others did not run. Next: {_with_options('studio run', self.settings)}")
        elif sum(not result.is_offline_miss for result in failures) > 1:
            command = _with_options("studio run --failed", self.settings)
            yield Paragraph(f"{len(failures):,} did not pass. After an edit: {command}")

    def _usage(self) -> str:
        return total(result.usage for result in self.results).describe()

    def summary(self, skipped: Sequence[Skipped], with_means: bool) -> Iterator[Block]:
        """For Markdown: the totals and each cause."""
        results = self.results
        counts = and_skipped(tally(Counter(result.verdict for result in results)), len(skipped))
        yield Heading(Own(f"Evals: {counts}"), level=2)
        yield from self._against_the_baseline()
        yield Paragraph(Own(f"Model calls: {self._usage()}"))
        yield from self._variants()
        flaky = [f"{each.key}: {describe_trials(each)}" for each in results if each.flaky][:_MOST_IN_SUMMARY]
        yield from map(Item, [*describe_suites(results), *caveats(results), *describe_skipped(skipped), *flaky])
        yield from self._causes_to_hand_off()
        if with_means:
            yield from self._table_of_means()

    def _against_the_baseline(self) -> Iterator[Block]:
        triages = self.triages.values()
        baselines = [each.baseline for each in triages if each.baseline]
        if baselines:
            passed = sum(baseline.verdict == "passed" for baseline in baselines)
            name = baseline_name(", ".join(sorted({each.baseline_name for each in triages if each.baseline})))
            yield Paragraph([Own("In the baseline ("), name, Own(f"), {passed:,} of {len(baselines):,} passed.")])

    def _causes_to_hand_off(self) -> Iterator[Block]:
        for position, group in enumerate(self._groups[:_MOST_IN_SUMMARY]):
            first = self._by_key[next(iter(group.members))]
            yield cause_heading(group)
            if first.verdict != "passed" and position < _MOST_IN_FULL:
                leads = Leads(self.edits_behind(first))
                yield from describe_cause(group, first, self.roots[first.key], self.settings, leads)
            else:
                yield Paragraph(names(list(group.members), _MOST_MEMBERS))
        if left_out := self._groups[_MOST_IN_SUMMARY:]:
            yield Paragraph(Own(f"{len(left_out):,} more causes are in the JSON and JUnit reports."))

    def _table_of_means(self) -> Iterator[Block]:
        means = lowest_first(self.results)
        rows: list[list[Text]] = []
        for mean in means[:_MOST_IN_SUMMARY]:
            turn = "all" if mean.turn is None else str(mean.turn + 1)
            rows.append([mean.where, mean.label, Own(turn), Own(f"{mean.value:.2f}"), Own(str(mean.scores))])
        yield TableBlock(["suite", "check", "turn", "mean", "scores"], rows)
        if left_out := means[_MOST_IN_SUMMARY:]:
            yield Paragraph(Own(f"{len(left_out):,} more, none of them lower, are in the JSON report."))
