"""A Markdown summary, for a CI job's page or a pull request."""

from collections import Counter
from collections.abc import Mapping, Sequence

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.triage import Triage
from studio.domain.usage import total
from studio.reports.handoff import cause_markdown, heading, literal
from studio.reports.means import lowest_first
from studio.reports.skipped import Skipped, and_skipped, describe_skipped
from studio.reports.summary import caveats, names, tally
from studio.reports.triage import group_by_cause
from studio.reports.trials import describe_suites, describe_trials
from studio.reports.variants import variant_table

_MOST_CAUSES = 100
_MOST_IN_FULL = 20
_MOST_MEANS = 100


def _cell(text: str) -> str:
    return literal(text).replace("|", "\\|")


def _table_of_means(results: list[FixtureResult]) -> list[str]:
    lines = ["| Suite | Check | Turn | Mean | Scores |", "|---|---|---|---|---|"]
    means = lowest_first(results)
    for mean in means[:_MOST_MEANS]:
        turn = "all" if mean.turn is None else mean.turn + 1
        lines.append(f"| {_cell(mean.where)} | {_cell(mean.label)} | {turn} | {mean.value:.2f} | {mean.scores} |")
    if len(means) > _MOST_MEANS:
        lines += ["", f"{len(means) - _MOST_MEANS:,} more, none of them lower, are in the JSON report."]
    return lines


def _table_of_variants(results: list[FixtureResult], triages: Mapping[str, Triage]) -> list[str]:
    table = variant_table(results, triages)
    if not table:
        return []
    headings, *rows = table
    lines = [f"| {' | '.join(map(str.capitalize, headings))} |", "|---" * len(headings) + "|"]
    for variant, *figures in rows:
        lines.append(f"| {_cell(variant)} | {' | '.join(figures).replace('<', '&lt;')} |")
    return [*lines, ""]


def _against_the_baseline(triages: Mapping[str, Triage]) -> list[str]:
    baselines = [each.baseline for each in triages.values() if each.baseline]
    if not baselines:
        return []
    passed = sum(baseline.verdict == "passed" for baseline in baselines)
    name = ", ".join(sorted({each.baseline_name for each in triages.values() if each.baseline}))
    return [f"In the baseline ({name}), {passed:,} of {len(baselines):,} passed.", ""]


def markdown_report(
    results: list[FixtureResult],
    triages: Mapping[str, Triage],
    roots: Mapping[str, str],
    settings: Settings,
    skipped: Sequence[Skipped] = (),
) -> str:
    """Writes the totals, each cause and the means. `roots` gives each fixture's project root."""
    counts = and_skipped(tally(Counter(result.verdict for result in results)), len(skipped))
    lines = [f"## Evals: {counts}", "", *_against_the_baseline(triages)]
    usage = total(result.usage for result in results)
    lines += [f"Model calls: {usage.describe().replace('<', '&lt;')}", ""]
    lines += _table_of_variants(results, triages)
    lines += [f"- {literal(line)}" for line in describe_suites(results)]
    lines += [f"- {literal(caveat)}" for caveat in caveats(results)]
    lines += [f"- {literal(line)}" for line in describe_skipped(skipped)]
    lines += [f"- {literal(f'{each.key}: {describe_trials(each)}')}" for each in results if each.flaky][:_MOST_CAUSES]
    by_key = {result.key: result for result in results}
    groups = group_by_cause((key, triages[key]) for key in by_key)
    for position, group in enumerate(groups[:_MOST_CAUSES]):
        first = by_key[next(iter(group.members))]
        if first.verdict != "passed" and position < _MOST_IN_FULL:
            lines += ["", *cause_markdown(group, first, roots[first.key], settings)]
        else:
            lines += ["", heading(group), "", literal(names(list(group.members), 10))]
    if len(groups) > _MOST_CAUSES:
        lines += ["", f"{len(groups) - _MOST_CAUSES:,} more causes are in the JSON and JUnit reports."]
    return "\n".join([*lines, "", *_table_of_means(results)]) + "\n"
