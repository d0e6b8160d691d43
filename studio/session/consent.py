"""When the user is asked about paid calls."""

import asyncio
from collections.abc import Callable, Iterable

from studio.domain.text import clip, plural
from studio.domain.usage import money
from studio.loading.project import ProjectSpec
from studio.models.spending import Budget
from studio.session.listener import Listener


class Consent:
    def __init__(
        self, listener: Listener, max_calls: int | None, limits: Callable[[], ProjectSpec], watching: bool
    ) -> None:
        self.given = False
        self.budget = Budget(
            max_calls, lambda: limits().watch_budget if watching else None, self._on_budget_spent, listener.spent
        )
        self._listener, self._limits = listener, limits
        self._asking = asyncio.Lock()
        self._said_it_stopped = False

    def covers(self, fixtures: int) -> bool:
        return not self._listener.asks or (self.given and fixtures <= self._limits().confirm_above)

    async def ask(self, fixtures: int, models: Iterable[str]) -> bool:
        async with self._asking:
            question = (
                f"Make paid calls to {clip(', '.join(sorted(set(models))), 200)} for {plural(fixtures, 'fixture')}?"
            )
            if not self.given:
                question += f" After this, a run of up to {self._limits().confirm_above} fixtures pays without asking."
            approved = await self._listener.approve(question)
            self.given |= approved
            return approved

    async def _on_budget_spent(self, calls: int) -> bool:
        spent = (
            f"{plural(calls, 'paid call')} made, which is the watchBudget (spent: {money(self.budget.usage.spent)})."
        )
        if self._listener.asks:
            async with self._asking:
                return await self._listener.approve(f"Go on paying? {spent}")
        if not self._said_it_stopped:
            self._said_it_stopped = True
            self._listener.notice(f"{spent} Stopped paying; stored replies still replay. Restart to pay again.")
        return False
