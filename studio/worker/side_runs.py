"""Conversations beside a fixture's own. They are paid for like any other, and leave nothing behind but replies."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from studio.domain.case import Case
from studio.domain.events import ToolCall
from studio.domain.results import FixtureResult, Trial
from studio.engine.steering import Steering
from studio.models.spending import PaymentNeeded, RunState
from studio.reports.conversation_diff import paired_lines
from studio.session.batch import Batch
from studio.session.case_runner import Job
from studio.session.consent import payees_of
from studio.session.session import Session


class SideRuns:
    """Conversations of one case that share one question about paying."""

    def __init__(self, session: Session, key: str, conversations: int) -> None:
        self._session = session
        self._key = key
        run = RunState(offline=session.settings.offline, payees=session.consent.allowance(conversations))
        self._batch = Batch("", run, set(), conversations={key: conversations})
        self._asking = asyncio.Lock()
        self.on_question: Callable[[bool], None] = lambda is_open: None

    def job(self, case: Case, trial: int, steering: Steering) -> Job:
        workspace = self._session.workspaces[case.file.root]
        job = Job(case, workspace, self._batch.run, 1, False, lambda events: None, lambda: None)
        return replace(job, numbers=[trial], steering=steering)

    async def run(self, make_job: Callable[[], Job]) -> FixtureResult:
        """Starts again once the user has answered the question. What it had by then replays."""
        batch = self._batch
        while True:
            job = make_job()
            try:
                return await self._session.runner.run(job)
            except PaymentNeeded as needed:
                async with self._asking:
                    if needed.payee not in (batch.run.payees or ()) and not batch.run.declined:
                        batch.needed_payees.add(needed.payee)
                        batch.likely_payees |= payees_of(job.case)
                        self.on_question(True)
                        await self._session.consent.decide(batch, [self._key])
                        self.on_question(False)


async def replays_as(session: Session, case: Case, expected: Trial) -> bool | None:
    """Whether stored replies take the case through the same conversation. None if real tools would run to find out."""
    if any(isinstance(event, ToolCall) and event.passthrough for event in expected.events):
        return None
    job = SideRuns(session, case.id.key, 1).job(replace(case, checks=[]), expected.index, Steering())
    job.run = RunState(offline=True)
    (trial,) = (await session.runner.run(job)).trials
    pairs = paired_lines(expected, trial)
    return all(old == new for old, new in pairs if any(line and line.turn is not None for line in (old, new)))
