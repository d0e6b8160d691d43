"""A Markdown summary, for a CI job's page or a pull request."""

import re
from collections import Counter
from collections.abc import Mapping

from studio.domain.results import SYMBOLS, FixtureResult
from studio.domain.text import clip, visible
from studio.domain.usage import total
from studio.reports.json_report import means
from studio.reports.summary import caveats, explain, group_by_error, names, tally

_MOST_FAILURES = 100


def _literal(text: str) -> str:
    """A code span: the one place where links, mentions, HTML and images all stay text."""
    line = visible(clip(text, 1000))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def markdown_report(results: list[FixtureResult], roots: Mapping[str, str]) -> str:
    lines = [f"## Evals: {tally(Counter(result.verdict for result in results))}", ""]
    lines += [f"Model calls: {total(result.usage for result in results).describe().replace('<', '&lt;')}", ""]
    lines += [f"- {_literal(caveat)}" for caveat in caveats(results)]
    groups = group_by_error(result for result in results if result.verdict != "passed" or result.flaky)
    for group in groups[:_MOST_FAILURES]:
        first = group[0]
        lines += [
            "",
            f"### {SYMBOLS[first.verdict]} {first.verdict}: {_literal(names([each.id for each in group]))}",
            "",
        ]
        lines += [f"- {_literal(line)}" for line in explain(first, roots[first.id])]
    if groups[_MOST_FAILURES:]:
        lines += ["", f"{len(groups) - _MOST_FAILURES:,} more are in the JSON and JUnit reports."]
    lines += ["", "| Suite | Check | Turn | Mean | Scores |", "|---|---|---|---|---|"]
    for row in (*means(results, by_turn=False), *means(results, by_turn=True)):
        suite, turn = _literal(row["suite"]).replace("|", "\\|"), row["turnIndex"] + 1 if "turnIndex" in row else "all"
        lines.append(f"| {suite} | {row['name']} | {turn} | {row['mean']:.2f} | {row['count']} |")
    return "\n".join(lines) + "\n"
