"""What `studio run` shows as it goes, and when it is done."""

import os
import sys
import time
from collections import Counter
from collections.abc import Mapping

import click

from studio.domain.results import SYMBOLS, FixtureResult, Verdict
from studio.domain.text import clip, visible
from studio.domain.usage import total
from studio.reports.means import lowest_first
from studio.reports.summary import caveats, explain, group_by_error, names, tally

_COLOURS: dict[Verdict, str] = {
    "error": "magenta",
    "failed": "red",
    "scored": "yellow",
    "unchecked": "cyan",
    "passed": "green",
}
_MOST_FAILURES = 50
_MOST_SUITES = 12
_MOST_MEANS = 5
_CLEAR_LINE = "\r\x1b[K"


class Printer:
    """Prints lines with their control characters made visible, and keeps a progress line out of their way."""

    def __init__(self, to_stderr: bool) -> None:
        self._to_stderr = to_stderr
        self._interactive = sys.stderr.isatty()
        self._progress_at = time.monotonic()
        self._progress_shown = False

    def say(self, text: str, colour: str | None = None) -> None:
        if self._progress_shown:
            self._progress_shown = False
            click.echo(_CLEAR_LINE, nl=False, err=True)
        line = visible(text)
        if colour and not os.environ.get("NO_COLOR"):
            line = click.style(line, fg=colour)
        click.echo(line, err=self._to_stderr)

    def progress(self, done: int, waiting: int, verdicts: Mapping[Verdict, int]) -> None:
        """Redraws the progress line on a terminal. A log gets a new line, and far less often."""
        interval = 0.1 if self._interactive else 10
        if not waiting or time.monotonic() - self._progress_at < interval:
            return
        self._progress_at = time.monotonic()
        line = f"{done}/{done + waiting}  {tally(verdicts)}"
        if self._interactive:
            self._progress_shown = True
            click.echo(_CLEAR_LINE + line, nl=False, err=True)
        else:
            click.echo(line, err=True)

    def failures(self, results: list[FixtureResult], roots: Mapping[str, str]) -> None:
        """Explains each fixture that did not pass, and then each that passed over several trials."""
        groups = group_by_error(result for result in results if result.verdict != "passed" or len(result.trials) > 1)
        groups.sort(key=lambda group: group[0].verdict == "passed")
        for group in groups[:_MOST_FAILURES]:
            first = group[0]
            fixtures = names([result.key for result in group])
            self.say(f"{SYMBOLS[first.verdict]} {fixtures}  {first.verdict}", _COLOURS[first.verdict])
            for line in explain(first, roots[first.key]):
                self.say("    " + line.replace("\n", "\n    "))
        left_out: Counter[Verdict] = Counter()
        for group in groups[_MOST_FAILURES:]:
            left_out.update(result.verdict for result in group)
        if left_out:
            self.say(f"… and {tally(left_out)} more; --json has them all")

    def means(self, results: list[FixtureResult]) -> None:
        """Prints the lowest mean scores of each suite."""
        by_suite: dict[str, list[str]] = {}
        for mean in lowest_first(results):
            text = f"{clip(mean.label, 70)} {mean.value:.2f}"
            if mean.turn is not None:
                text = f"turn {mean.turn + 1} {text}"
            by_suite.setdefault(mean.suite, []).append(text)
        for suite, parts in list(by_suite.items())[:_MOST_SUITES]:
            self.say(f"Means in {suite}: {names(parts, _MOST_MEANS)}")

    def totals(self, results: list[FixtureResult], verdicts: Mapping[Verdict, int], verdict: Verdict) -> None:
        for caveat in caveats(results):
            self.say(caveat)
        self.say(f"{tally(verdicts)} · {total(result.usage for result in results).describe()}", _COLOURS[verdict])
