"""What `studio run` shows as it goes, and when it is done."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping

import click

from studio.cli.progress_line import progress_line
from studio.domain.results import SYMBOLS, FixtureResult, Verdict
from studio.domain.text import clip, visible
from studio.domain.triage import Cause, Triage
from studio.domain.usage import total
from studio.reports.means import lowest_first
from studio.reports.skipped import and_skipped
from studio.reports.summary import caveats, explain, names, tally
from studio.reports.triage import Group, group_by_cause, triage
from studio.reports.trials import describe_suites
from studio.reports.variants import variant_table

_COLOURS: dict[Verdict, str] = {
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


class Printer:
    """Prints lines with their control characters made visible, and keeps a progress line out of their way."""

    def __init__(self, to_stderr: bool) -> None:
        self._to_stderr = to_stderr
        self._interactive = sys.stderr.isatty()
        self._progress_at = time.monotonic()

    def say(self, text: str, colour: str | None = None) -> None:
        progress_line.clear()
        line = visible(text)
        if colour and not os.environ.get("NO_COLOR"):
            line = click.style(line, fg=colour)
        click.echo(line, err=self._to_stderr)

    def progress(self, done: int, waiting: int, verdicts: Mapping[Verdict, int]) -> None:
        if waiting:
            self.show_progress(lambda: f"{done}/{done + waiting}  {tally(verdicts)}")

    def show_progress(self, describe: Callable[[], str]) -> None:
        """Redraws the progress line on a terminal. A log gets a new line, and far less often."""
        interval = 0.1 if self._interactive else 10
        if time.monotonic() - self._progress_at < interval:
            return
        self._progress_at = time.monotonic()
        line = describe()
        if self._interactive:
            progress_line.draw(line)
        else:
            click.echo(line, err=True)

    def _explain(self, result: FixtureResult, root: str, cause: Cause | None = None) -> None:
        self.say(f"{SYMBOLS[result.verdict]} {result.key}  {result.verdict}", _COLOURS[result.verdict])
        for line in explain(result, root, cause):
            self.say("    " + line.replace("\n", "\n    "))

    def _group(self, group: Group, results: Mapping[str, FixtureResult], roots: Mapping[str, str]) -> None:
        """A few failures are each explained. Of many, the first is, and the others get a line."""
        keys = list(group.members)
        first = group.first
        causes = group.causes
        if len(keys) > 1 or group.change != "failing":
            self.say(group.heading, _COLOURS[first.now.verdict])
        if first.now.verdict == "passed":
            self.say(f"    {names(keys, _MOST_MEMBERS)}")
            return
        is_one_error = first.now.verdict == "error" and len({each.detail for each in causes.values()}) == 1
        in_full = len(keys) if len(keys) <= _FEW and not is_one_error else 1
        for key in keys[:in_full]:
            self._explain(results[key], roots[key], causes[key])
        shown = in_full if is_one_error else _MOST_MEMBERS
        for key in keys[in_full:shown]:
            self.say(f"{SYMBOLS[results[key].verdict]} {key}  {clip(causes[key].where_and_what, 200)}")
        if keys[shown:]:
            self.say(f"    likewise {names(keys[shown:])}")

    def causes(self, results: list[FixtureResult], triages: Mapping[str, Triage], roots: Mapping[str, str]) -> None:
        """Tells what failed or changed, grouped by cause, and then of each fixture that passed over several trials."""
        by_key = {result.key: result for result in results}
        groups = group_by_cause((key, triages[key]) for key in by_key)
        for group in groups[:_MOST_CAUSES]:
            self._group(group, by_key, roots)
        left_out = Counter(each.now.verdict for group in groups[_MOST_CAUSES:] for each in group.members.values())
        repeated = [result for result in results if result.verdict == "passed" and len(result.trials) > 1]
        room = max(0, _MOST_CAUSES - len(groups))
        for result in repeated[:room]:
            self._explain(result, roots[result.key])
        left_out.update(result.verdict for result in repeated[room:])
        if left_out:
            self.say(f"… and {tally(left_out)} more; --json has them all")

    def failures(self, results: list[FixtureResult], roots: Mapping[str, str]) -> None:
        """Without a baseline."""
        self.causes(results, {result.key: triage(result) for result in results}, roots)

    def means(self, results: list[FixtureResult]) -> None:
        """Prints the lowest mean scores of each suite."""
        by_suite: dict[str, list[str]] = {}
        for mean in lowest_first(results):
            text = f"{clip(mean.label, 70)} {mean.value:.2f}"
            if mean.turn is not None:
                text = f"turn {mean.turn + 1} {text}"
            by_suite.setdefault(mean.where, []).append(text)
        for suite, parts in list(by_suite.items())[:_MOST_SUITES]:
            self.say(f"Means in {suite}: {names(parts, _MOST_MEANS)}")

    def suites_and_variants(self, results: list[FixtureResult], triages: Mapping[str, Triage]) -> None:
        """Prints what several trials say of each suite, and the totals of each variant."""
        for line in describe_suites(results):
            self.say(line)
        table = variant_table(results, triages)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for variant, *figures in table:
            self.say("  ".join([variant.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))

    def totals(
        self, results: list[FixtureResult], verdicts: Mapping[Verdict, int], verdict: Verdict, skipped: int
    ) -> None:
        for caveat in caveats(results):
            self.say(caveat)
        counts = and_skipped(tally(verdicts), skipped)
        self.say(f"{counts} · {total(result.usage for result in results).describe()}", _COLOURS[verdict])
