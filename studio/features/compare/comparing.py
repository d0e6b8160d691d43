"""Compares some cases of an open session with a git revision, or with an earlier run."""

from collections import Counter

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.triage import CHANGES
from studio.features.compare import report
from studio.features.compare.comparison import Compared, Comparer
from studio.features.compare.differences import Difference, Differences
from studio.features.compare.flips import MOST_TRIALS
from studio.features.compare.sides import Sides
from studio.reports.triage import triage
from studio.session.session import Session

_MOST_LISTED = 500


def _difference(compared: Compared) -> Difference:
    key = compared.listed.key
    if compared.error or not compared.screened:
        return Difference(key, "error" if compared.error else "new", compared.error or "", None, None)
    base, head = compared.screened
    cause = triage(head, base).cause
    detail = f"{compared.head} passed, against {compared.base}" + (f": {cause.summary}" if cause else "")
    return Difference(key, compared.change, detail, base.telling_trial, head.telling_trial)


class Comparing:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.tasks = session.background()

    async def with_revision(self, keys: list[str], revision: str) -> Differences:
        """It asks before it pays, whatever has been agreed to before."""
        if self.tasks.is_busy:
            raise StudioError("A comparison is running already. Wait for it, or stop it.")
        if_stopped = "The comparison was cancelled. Its replies are stored."
        return await self.tasks.result_of(self._with_revision(keys, revision), if_stopped)

    async def _with_revision(self, keys: list[str], revision: str) -> Differences:
        session = self._session
        cases = [Compared(session.cases[key]) for key in keys if key in session.cases and key not in session.skipped]

        def tell(stage: str, done: int, total: int) -> None:
            session.listener.working(f"Comparing with {revision}: {stage}, {done} of {total}")

        async with Sides(session, "compare") as sides:
            sides.experiment.bill.always_asks = True
            sides.experiment.expect({each.listed.key: 2 * (1 + MOST_TRIALS) for each in cases})
            base = await sides.named(f"git:{revision}")
            comparison = await Comparer(sides, base, sides.working_tree, tell).compare(cases)
        differing = sorted((each for each in cases if each.change != "same"), key=lambda each: each.change != "broke")
        verdict, *notes = report.in_sentences(comparison)
        return Differences(revision, verdict, notes, [_difference(each) for each in differing[:_MOST_LISTED]])

    async def with_run(self, keys: list[str], run: int) -> Differences:
        session = self._session
        history = session.history_of(keys[0]) if keys else None
        stored = history.in_run(run) if history else {}
        found = []
        in_both = [key for key in keys if key in stored and key in session.results]
        for key in in_both:
            now = session.results[key]
            before = history and history.result(stored[key])
            if not before or session.baselines.is_another_row(before.row_hash, now):
                continue
            change = triage(now, before)
            if change.has_changed and change.cause:
                found.append(
                    Difference(key, change.change, change.cause.summary, before.telling_trial, now.telling_trial)
                )
        found.sort(key=lambda each: CHANGES.index(each.change))
        counts = ", ".join(f"{count:,} {change}" for change, count in Counter(each.change for each in found).items())
        verdict = f"{plural(len(in_both), 'fixture')} in run {run} and now: {counts or 'none differs'}."
        return Differences(f"run {run}", verdict, [], found[:_MOST_LISTED])
