"""Runs that are not a fixture's own: a what-if, a talk, a comparison, a confirmation or a search for blame."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from studio.domain.case import Case
from studio.domain.results import FixtureResult
from studio.domain.usage import Usage
from studio.models.spending import PaymentNeeded, RunState
from studio.session.case_runner import CaseRunner, Job
from studio.session.consent import Bill
from studio.session.session import Session

T = TypeVar("T")


class Experiment:
    """Conversations that share one question about paying, and leave nothing behind but stored replies.

    Cancelling one loses no reply: calls in flight finish into the store, and `Session.close` waits for them.
    """

    def __init__(self, session: Session, conversations: Mapping[str, int] | None = None) -> None:
        """Until it knows how many `conversations` to expect, it asks before it pays."""
        self.session = session
        self.bill = Bill(RunState(offline=session.settings.offline, payees=set() if session.listener.asks else None))
        self.conversations = 0
        """How many have been graded so far, stored ones too."""
        self.usage = Usage()
        self.on_question: Callable[[bool], None] = lambda is_open: None
        self._slots = asyncio.Semaphore(session.concurrency)
        self._asking = asyncio.Lock()
        if conversations:
            self.expect(conversations)

    def expect(self, conversations: Mapping[str, int]) -> None:
        """Says how many conversations each case may take at most. `confirmAbove` and the question go by that."""
        self.bill.conversations = dict(conversations)
        if not self.bill.always_asks:
            self.bill.run.payees = self.session.consent.allowance(sum(conversations.values()))

    def pay_nothing(self) -> None:
        self.bill.run.payees = set()
        self.bill.run.declined = True

    def job(self, case: Case, trials: Sequence[int], root: str | None = None, *, replay_only: bool = False) -> Job:
        """`root` is the project's, for a case that comes from a copy of it."""
        run = RunState(offline=True) if replay_only else self.bill.run
        workspace = self.session.workspaces[root or case.file.root]
        return Job(case, workspace, run, len(trials), numbers=trials, is_experiment=True)

    async def run(self, job: Job, runner: CaseRunner | None = None) -> FixtureResult:
        result = await self.paying(job.case, lambda: (runner or self.session.runner).run(job))
        self.conversations += result.graded
        self.usage.add(result.usage)
        return self.session.redacted(result)

    async def paying(self, case: Case, work: Callable[[], Awaitable[T]]) -> T:
        """At a paid call it asks, and then starts the work again. What that had by then replays."""
        async with self._slots:
            while True:
                try:
                    return await work()
                except PaymentNeeded as needed:
                    await self._ask(needed, case)

    async def _ask(self, needed: PaymentNeeded, case: Case) -> None:
        bill = self.bill
        async with self._asking:
            if bill.run.declined or needed.payee in (bill.run.payees or ()):
                return
            bill.note_need(needed.payee, case)
            self.on_question(True)
            await self.session.consent.decide(bill, list(bill.conversations) or [case.id.key])
            self.on_question(False)
