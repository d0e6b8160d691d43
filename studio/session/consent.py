"""When the user is asked about paid calls."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from studio.checks.judges import Judged
from studio.domain.case import Case
from studio.domain.case_ids import split_key
from studio.domain.project import ProjectSpec
from studio.domain.text import clip, plural
from studio.domain.usage import money
from studio.models.spending import Budget, Payee, RunState, payee_of
from studio.session.estimates import LastRun, estimate


def payees_of(case: Case) -> set[Payee]:
    """The paid models that a fixture is known to need, so that one question can name them all."""
    judges = [case.suite.judges[each.check.model] for each in case.checks if isinstance(each.check, Judged)]
    routes = [*case.routes, *judges]
    if case.simulation:
        routes.append(case.simulation.route)
    return {payee for route in routes if route.name and (payee := payee_of(route))}


@dataclass
class Bill:
    """What one batch or one experiment is about to pay for."""

    run: RunState
    conversations: dict[str, int] = field(default_factory=dict)
    """How many each case has."""
    needed_payees: set[Payee] = field(default_factory=set)
    """The models that conversations have stopped at."""
    likely_payees: set[Payee] = field(default_factory=set)
    """The paid judges and fallbacks of its cases."""
    is_approved: bool = False
    """The user agreed to this very bill."""
    always_asks: bool = False
    """It pays nothing without a question of its own."""
    may_stop_early: bool = False
    """`conversations` holds the most that each case may take."""

    def count(self, keys: Iterable[str]) -> int:
        return sum(self.conversations.get(key, 1) for key in keys)

    def note_need(self, payee: Payee, case: Case) -> None:
        self.needed_payees.add(payee)
        self.likely_payees |= payees_of(case)


class Payer(Protocol):
    """The front end's part in consent."""

    asks: bool

    def spent(self) -> None: ...
    def notice(self, text: str) -> None: ...
    async def approve(self, question: str) -> bool: ...


class Consent:
    """The user agrees to each paid model once, and to each run of more than `confirmAbove` conversations."""

    def __init__(
        self,
        listener: Payer,
        max_calls: int | None,
        limits: Callable[[], ProjectSpec],
        watching: bool,
        last_run: Callable[[str], LastRun | None],
    ) -> None:
        self.budget = Budget(
            max_calls, lambda: limits().watch_budget if watching else None, self._on_budget_spent, listener.spent
        )
        self._listener = listener
        self._limits = limits
        self._last_run = last_run
        self._approved: set[Payee] = set()
        self._asking = asyncio.Lock()
        self._said_it_stopped = False

    def withdraw(self) -> None:
        self._approved = set()

    def allowance(self, conversations: int) -> set[Payee] | None:
        """The models that a run of this size may pay without a question. None stands for any."""
        if not self._listener.asks:
            return None
        if conversations > self._limits().confirm_above:
            return set()
        return set(self._approved)

    async def decide(self, bill: Bill, held: list[str], beside: int = 0) -> None:
        """Lets the `held` cases pay, or has the bill declined.

        `beside` is the number of conversations that other batches are paying for without a question.
        """
        conversations = bill.count(held)
        async with self._asking:
            allowed = self.allowance(conversations + beside) or set()
            if bill.always_asks or not allowed.issuperset(bill.needed_payees):
                allowed = bill.needed_payees | bill.likely_payees
                bill.is_approved = await self._listener.approve(self._question(bill, held, allowed))
                if not bill.is_approved:
                    bill.run.declined = True
                    return
                self._approved |= allowed
        bill.run.payees = allowed | (bill.run.payees or set())

    def _question(self, bill: Bill, held: list[str], payees: set[Payee]) -> str:
        models = clip(", ".join(sorted({payee.model for payee in payees})), 200)
        fixtures = len({split_key(key)[0] for key in held})  # The variants of a fixture count as one.
        size = plural(fixtures, "fixture")
        conversations = bill.count(held)
        if conversations != fixtures:
            size = f"{plural(conversations, 'conversation')} of {size}"
        if bill.may_stop_early:
            size = f"up to {size}"
        by_case = {key: bill.count([key]) for key in held}
        cost = estimate(by_case, {payee.model for payee in bill.needed_payees}, self._last_run)
        question = f"Make paid calls to {models} for {size}? {cost}"
        if self._approved.issuperset(payees):
            return question
        limit = plural(self._limits().confirm_above, "conversation")
        return f"{question} After this, a run of up to {limit} pays for the same without asking."

    def _next_stretch(self, calls: int) -> str:
        usage = self.budget.usage
        until = f"You will be asked again after {plural(max(1, calls), 'call')}"
        if not usage.spent or not self.budget.priced_replies:
            return f"{until}. There is no estimate of their cost."
        return f"{until}, or about {money(usage.spent / self.budget.priced_replies * calls)}."

    async def _on_budget_spent(self, calls: int) -> bool:
        spent = (
            f"{plural(calls, 'paid call')} made, which is the watchBudget (spent: {money(self.budget.usage.spent)})."
        )
        if self._listener.asks:
            async with self._asking:
                return await self._listener.approve(f"Go on paying? {spent} {self._next_stretch(calls)}")
        if not self._said_it_stopped:
            self._said_it_stopped = True
            self._listener.notice(f"{spent} Stopped paying; stored replies still replay. Restart to pay again.")
        return False
