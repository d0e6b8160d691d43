"""Audits each case as a session replays it."""

from collections import defaultdict
from dataclasses import replace

from studio.checks.judges import Judged
from studio.domain.events import CallFailed, TurnEnded
from studio.domain.results import FixtureResult, Trial
from studio.features.audit.auditor import Auditor
from studio.features.audit.coverage import Coverage
from studio.features.audit.findings import Audit
from studio.features.audit.recording import Recording
from studio.session.case_runner import CaseRunner, Job
from studio.session.session import Session


def lacks_a_reply(result: FixtureResult) -> bool:
    """Whether an offline run stopped at a reply that is not stored."""
    return any(isinstance(event, CallFailed) for trial in result.trials if trial.errors for event in trial.events)


def _lacks_only_a_judge(trial: Trial, turn_count: int) -> bool:
    """Its conversation is whole, and the call that failed came after it."""
    ended = sum(isinstance(event, TurnEnded) for event in trial.events)
    return ended == turn_count and isinstance(trial.events[-1], CallFailed)


class AuditingRunner(CaseRunner):
    """It takes the place of an offline session's runner, so that each fixture is loaded only once."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.hosting, lambda: session.concurrency)
        self._session = session
        self.audits: dict[str, Audit] = {}
        self.coverage: defaultdict[str, Coverage] = defaultdict(Coverage)
        """By suite."""

    async def run(self, job: Job) -> FixtureResult:
        case = job.case
        result = await super().run(job)
        if any(_lacks_only_a_judge(trial, result.turn_count) for trial in result.trials):
            result = await self._run_without_judges(job)
        if result.verdict == "error":
            return result
        result = self._session.redacted(result)  # Once corrupted, a key would no longer be recognised.
        recording = Recording.of(case, result.telling_trial or result.trials[0], self)
        self.coverage[result.suite].add(recording, result)
        if result.verdict == "passed":
            self.audits[result.key] = await Auditor(recording, self._hosting).audit()
        return result

    async def _run_without_judges(self, job: Job) -> FixtureResult:
        """A judge that was never asked gets the benefit of the doubt, as it does with each mutant."""
        checks = [placed for placed in job.case.checks if not isinstance(placed.check, Judged)]
        checks = [placed for placed in checks if placed.check.label not in self.scorers_that_judge[job.case.id.key]]
        result = await super().run(replace(job, case=replace(job.case, checks=checks)))
        if result.verdict == "unchecked" and any(placed.can_fail for placed in job.case.checks):
            result.verdict = "passed"
        return result
