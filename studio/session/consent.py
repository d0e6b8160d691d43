"""When the user is asked about paid calls, and what those will cost, going by the last run."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from studio.checks.judges import Judged
from studio.domain.case import Case
from studio.domain.case_ids import split_key
from studio.domain.events import SCRIPTED, ModelCall
from studio.domain.messages import Message
from studio.domain.problems import Invalid
from studio.domain.results import FixtureResult
from studio.domain.suite import ProjectSpec
from studio.domain.text import clip, plural
from studio.domain.usage import money
from studio.loading.project import LoadedProject
from studio.loading.routes import route_to
from studio.models.spending import Budget, Payee, RunState, cost_of_tokens, payee_of
from studio.wire.values import Reply

_MOST_SAMPLED = 50


class LastRun(NamedTuple):
    """A case's newest result that is not an error."""

    result: FixtureResult
    project: LoadedProject


def _calls_of(result: FixtureResult) -> list[ModelCall]:
    events = (event for trial in result.trials for event in trial.events)
    return [event for event in events if type(event) is ModelCall and event.model != SCRIPTED]


def _cost_on(model: str, call: ModelCall, project: LoadedProject) -> float | None:
    """What the call's tokens would cost on another model."""
    with suppress(Invalid):
        reply = Reply(Message("assistant", []), input_tokens=call.input_tokens, output_tokens=call.output_tokens)
        return cost_of_tokens(route_to(model, project), reply)
    return None


def _cost(calls: list[ModelCall], needed: set[str], project: LoadedProject) -> float | None:
    new_models = sorted(needed - {call.model for call in calls})
    dollars = 0.0
    for call in calls:
        cost = call.cost
        if new_models and call.model not in needed and call.is_the_agents:
            cost = _cost_on(new_models[0], call, project)
        if cost is None:
            return None
        dollars += cost
    return dollars


def estimate(conversations: Mapping[str, int], needed: set[str], last_run: Callable[[str], LastRun | None]) -> str:
    """A sentence. `conversations` is by case, and `needed` holds the paid models that they have stopped at."""
    keys = list(conversations)
    covered = 0
    calls = 0.0
    costs: list[float | None] = []
    for key in keys[:: len(keys) // _MOST_SAMPLED + 1]:
        last = last_run(key)
        made = _calls_of(last.result) if last else []
        if not last or not made:
            continue
        share = conversations[key] / len(last.result.trials)
        covered += conversations[key]
        calls += len(made) * share
        cost = _cost(made, needed, last.project)
        costs.append(None if cost is None else cost * share)
    if not covered:
        return "There is no estimate of calls or cost, since no earlier run of them called a model."
    scale = sum(conversations.values()) / covered
    text = f"Going by the last run, that is about {plural(round(calls * scale), 'call')}"
    if None in costs:
        return f"{text}, at an unknown price."
    return f"{text} and {money(sum(filter(None, costs)) * scale)}."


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
    judging: str = ""
    """Names its conversations if it only has them judged, which takes one call each."""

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

    def estimate(self, conversations: Mapping[str, int]) -> str:
        """A sentence, for a command that spends without a question."""
        return estimate(conversations, set(), self._last_run)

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
        if bill.judging:
            question = f"Make {plural(conversations, 'paid call')} to {models}, to judge {bill.judging}?"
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
