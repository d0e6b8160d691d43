"""A Markdown summary, for a CI job's page or a pull request."""

import re
from collections import Counter
from collections.abc import Mapping

from studio.domain.results import SYMBOLS, FixtureResult
from studio.domain.text import clip, visible
from studio.domain.usage import total
from studio.reports.means import lowest_first
from studio.reports.summary import caveats, explain, group_by_error, names, tally

_MOST_FAILURES = 100
_MOST_MEANS = 100


def _literal(text: str) -> str:
    """Wraps text in a code span, the one place where links, mentions, HTML and images all stay text."""
    line = visible(clip(text, 1000))
    longest_run = max(map(len, re.findall("`+", line)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {line} {fence}"


def _cell(text: str) -> str:
    return _literal(text).replace("|", "\\|")


def _table_of_means(results: list[FixtureResult]) -> list[str]:
    lines = ["| Suite | Check | Turn | Mean | Scores |", "|---|---|---|---|---|"]
    means = lowest_first(results)
    for mean in means[:_MOST_MEANS]:
        turn = "all" if mean.turn is None else mean.turn + 1
        lines.append(f"| {_cell(mean.suite)} | {_cell(mean.label)} | {turn} | {mean.value:.2f} | {mean.scores} |")
    if len(means) > _MOST_MEANS:
        lines += ["", f"{len(means) - _MOST_MEANS:,} more, none of them lower, are in the JSON report."]
    return lines


def markdown_report(results: list[FixtureResult], roots: Mapping[str, str]) -> str:
    """Writes the totals, each failure and the means. `roots` gives each fixture's project root."""
    lines = [f"## Evals: {tally(Counter(result.verdict for result in results))}", ""]
    usage = total(result.usage for result in results)
    lines += [f"Model calls: {usage.describe().replace('<', '&lt;')}", ""]
    lines += [f"- {_literal(caveat)}" for caveat in caveats(results)]
    groups = group_by_error(result for result in results if result.verdict != "passed" or result.flaky)
    for group in groups[:_MOST_FAILURES]:
        first = group[0]
        fixtures = names([result.key for result in group])
        lines += ["", f"### {SYMBOLS[first.verdict]} {first.verdict}: {_literal(fixtures)}", ""]
        lines += [f"- {_literal(line)}" for line in explain(first, roots[first.key])]
    if len(groups) > _MOST_FAILURES:
        lines += ["", f"{len(groups) - _MOST_FAILURES:,} more are in the JSON and JUnit reports."]
    return "\n".join([*lines, "", *_table_of_means(results)]) + "\n"
