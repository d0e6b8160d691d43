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


class Printer:
    def __init__(self, to_stderr: bool) -> None:
        self._to_stderr = to_stderr
        self._interactive = sys.stderr.isatty()
        self._progress_at = time.monotonic()
        self._progress_shown = False

    def say(self, text: str, colour: str | None = None) -> None:
        if self._progress_shown:
            self._progress_shown = False
            click.echo("\r\x1b[K", nl=False, err=True)
        plain = os.environ.get("NO_COLOR") or not colour
        click.echo(visible(text) if plain else click.style(visible(text), fg=colour), err=self._to_stderr)

    def progress(self, done: int, waiting: int, verdicts: Mapping[Verdict, int]) -> None:
        if not waiting or time.monotonic() - self._progress_at < (0.1 if self._interactive else 10):
            return
        self._progress_at, self._progress_shown = time.monotonic(), self._interactive
        line = f"{done}/{done + waiting}  {tally(verdicts)}"
        click.echo(f"\r\x1b[K{line}" if self._interactive else line, nl=not self._interactive, err=True)

    def failures(self, results: list[FixtureResult], roots: Mapping[str, str]) -> None:
        groups = group_by_error(result for result in results if result.verdict != "passed" or len(result.trials) > 1)
        groups.sort(key=lambda group: group[0].verdict == "passed")
        for group in groups[:_MOST_FAILURES]:
            first = group[0]
            self.say(
                f"{SYMBOLS[first.verdict]} {names([each.key for each in group])}  {first.verdict}",
                _COLOURS[first.verdict],
            )
            for line in explain(first, roots[first.key]):
                self.say("    " + line.replace("\n", "\n    "))
        if left := groups[_MOST_FAILURES:]:
            self.say(
                f"… and {tally(Counter(each.verdict for group in left for each in group))} more; --json has them all"
            )

    def means(self, results: list[FixtureResult]) -> None:
        by_suite: dict[str, list[str]] = {}
        for mean in lowest_first(results):
            turn = "" if mean.turn is None else f"turn {mean.turn + 1} "
            by_suite.setdefault(mean.suite, []).append(f"{turn}{clip(mean.label, 70)} {mean.value:.2f}")
        for suite, parts in list(by_suite.items())[:_MOST_SUITES]:
            self.say(f"Means in {suite}: {names(parts, _MOST_MEANS)}")

    def totals(self, results: list[FixtureResult], verdicts: Mapping[Verdict, int], verdict: Verdict) -> None:
        for caveat in caveats(results):
            self.say(caveat)
        self.say(f"{tally(verdicts)} · {total(result.usage for result in results).describe()}", _COLOURS[verdict])
