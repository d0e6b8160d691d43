"""What `studio run` tells of its results: in the terminal, and as a summary for a CI job's page or a pull request."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from studio.domain.results import SYMBOLS, FixtureResult, Verdict
from studio.domain.settings import Settings
from studio.domain.text import clip
from studio.domain.triage import Cause, Triage
from studio.domain.usage import total
from studio.reports.blocks import Block, Colour, Heading, Item, Own, Paragraph, TableBlock, Text
from studio.reports.handoff import baseline_name, cause_heading, describe_cause
from studio.reports.statistics import describe_suites, describe_trials, lowest_first
from studio.reports.summary import Skipped, and_skipped, caveats, describe_skipped, explain, names, tally
from studio.reports.totals import HEADINGS, totals_by_variant
from studio.reports.triage import Group, group_by_cause, triage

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
_MOST_SUITES = 12
_MOST_MEANS = 5
_MOST_IN_SUMMARY = 100
"""Of its causes, its flaky fixtures and its means, each."""
_MOST_IN_FULL = 20


@dataclass
class RunReport:
    """Each method gives the blocks of one part. The mappings are by key."""

    results: list[FixtureResult]
    triages: Mapping[str, Triage]
    roots: Mapping[str, str]
    """The root of each fixture's project."""

    @classmethod
    def without_baseline(cls, results: list[FixtureResult], roots: Mapping[str, str]) -> "RunReport":
        return cls(results, {result.key: triage(result) for result in results}, roots)

    @cached_property
    def _by_key(self) -> dict[str, FixtureResult]:
        return {result.key: result for result in self.results}

    @cached_property
    def _groups(self) -> list[Group]:
        return group_by_cause((key, self.triages[key]) for key in self._by_key)

    def causes(self) -> Iterator[Block]:
        """What failed or changed, grouped by cause, and then each fixture that passed over several trials."""
        groups = self._groups
        for group in groups[:_MOST_CAUSES]:
            yield from self._group(group)
        left_out = Counter(each.now.verdict for group in groups[_MOST_CAUSES:] for each in group.members.values())
        repeated = [result for result in self.results if result.verdict == "passed" and len(result.trials) > 1]
        room = max(0, _MOST_CAUSES - len(groups))
        for result in repeated[:room]:
            yield from self._explain(result)
        left_out.update(result.verdict for result in repeated[room:])
        if left_out:
            yield Paragraph(f"… and {tally(left_out)} more; --json has them all")

    def _group(self, group: Group) -> Iterator[Block]:
        """A few failures are each explained. Of many, the first is, and the others get a line."""
        keys = list(group.members)
        verdict = group.first.now.verdict
        causes = group.causes
        if len(keys) > 1 or group.change != "failing":
            yield Heading(group.heading, _COLOURS[verdict])
        if verdict == "passed":
            yield Item(names(keys, _MOST_MEMBERS))
            return
        is_one_error = verdict == "error" and len({each.detail for each in causes.values()}) == 1
        in_full = len(keys) if len(keys) <= _FEW and not is_one_error else 1
        for key in keys[:in_full]:
            yield from self._explain(self._by_key[key], causes[key])
        shown = in_full if is_one_error else _MOST_MEMBERS
        for key in keys[in_full:shown]:
            yield Paragraph(f"{SYMBOLS[self._by_key[key].verdict]} {key}  {clip(causes[key].where_and_what, 200)}")
        if keys[shown:]:
            yield Item(f"likewise {names(keys[shown:])}")

    def _explain(self, result: FixtureResult, cause: Cause | None = None) -> Iterator[Block]:
        yield Paragraph(f"{SYMBOLS[result.verdict]} {result.key}  {result.verdict}", _COLOURS[result.verdict])
        yield from map(Item, explain(result, self.roots[result.key], cause))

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

    def closing(self, verdicts: Mapping[Verdict, int], verdict: Verdict, skipped: Sequence[Skipped]) -> Iterator[Block]:
        """The verdicts are those of the whole session, of which a save runs only a part."""
        yield from map(Paragraph, describe_skipped(skipped))
        if skipped and not any(verdicts.values()):
            yield Paragraph("Every fixture is skipped, so nothing was tested.", "magenta")
        yield from map(Paragraph, caveats(self.results))
        yield Paragraph(f"{and_skipped(tally(verdicts), len(skipped))} · {self._usage()}", _COLOURS[verdict])

    def _usage(self) -> str:
        return total(result.usage for result in self.results).describe()

    def summary(self, settings: Settings, skipped: Sequence[Skipped]) -> Iterator[Block]:
        """For Markdown: the totals, each cause and the means."""
        results = self.results
        counts = and_skipped(tally(Counter(result.verdict for result in results)), len(skipped))
        yield Heading(Own(f"Evals: {counts}"), level=2)
        yield from self._against_the_baseline()
        yield Paragraph(Own(f"Model calls: {self._usage()}"))
        yield from self._variants()
        flaky = [f"{each.key}: {describe_trials(each)}" for each in results if each.flaky][:_MOST_IN_SUMMARY]
        yield from map(Item, [*describe_suites(results), *caveats(results), *describe_skipped(skipped), *flaky])
        yield from self._causes_to_hand_off(settings)
        yield from self._table_of_means()

    def _against_the_baseline(self) -> Iterator[Block]:
        triages = self.triages.values()
        baselines = [each.baseline for each in triages if each.baseline]
        if baselines:
            passed = sum(baseline.verdict == "passed" for baseline in baselines)
            name = baseline_name(", ".join(sorted({each.baseline_name for each in triages if each.baseline})))
            yield Paragraph([Own("In the baseline ("), name, Own(f"), {passed:,} of {len(baselines):,} passed.")])

    def _causes_to_hand_off(self, settings: Settings) -> Iterator[Block]:
        for position, group in enumerate(self._groups[:_MOST_IN_SUMMARY]):
            first = self._by_key[next(iter(group.members))]
            yield cause_heading(group)
            if first.verdict != "passed" and position < _MOST_IN_FULL:
                yield from describe_cause(group, first, self.roots[first.key], settings)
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
