"""Confirms flips between the baselines' agents and the working tree's."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from studio.domain.case import Case
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.triage import CONFIRMATION_WORDS, Confirmation, ConfirmationState
from studio.features.compare.baseline_sides import BaselineSides
from studio.features.compare.flips import Flip, confirm
from studio.features.compare.marking import count
from studio.features.compare.other_agents import Refusal
from studio.features.compare.rule import MOST_TRIALS, Suspect
from studio.features.compare.sides import Side, Sides
from studio.session.tasks import together


class BaselineCheck:
    """One round of confirming. `on_done` hears of each flip, with None if an error left it unconfirmed."""

    def __init__(self, sides: Sides, suspects: int, on_done: Callable[[str, Confirmation | None], None]) -> None:
        """`suspects` counts every current flip, also those that an earlier round has decided."""
        self.found: Counter[ConfirmationState] = Counter()
        self._sides = sides
        self._baselines = BaselineSides(sides)
        self._suspects = suspects
        self._on_done = on_done
        self._error = ""

    async def run(self, flips: list[Flip]) -> None:
        """All at once. The first paid call waits for a question, whatever has been agreed to before."""
        self._sides.experiment.bill.always_asks = True
        self._sides.experiment.expect({flip.key: 2 * MOST_TRIALS for flip in flips})
        await together(map(self._check, flips))

    async def run_unasked(self, flips: list[Flip]) -> None:
        """One at a time, so that a local model stays free for the next save. It pays nothing.

        It leaves out an agent that may run a real tool or reach another host, which no copy of the files can contain.
        """
        self._sides.experiment.pay_nothing()
        for flip in flips:
            await self._check(flip, may_reach_out=False)

    async def _check(self, flip: Flip, *, may_reach_out: bool = True) -> None:
        confirmation = None
        try:
            base = self._baselines.of(flip.key)
            cases = [await self._baseline_case(base, flip.key), await self._sides.working_tree.case(flip.key)]
            agents = [case.suite.agent for case in cases]
            if may_reach_out or not any(agent.passthrough or agent.allow for agent in agents):
                confirmation = await self._decide(flip, base)
        except Refusal as refusal:
            confirmation = Confirmation("unconfirmable", str(refusal))
        except StudioError as error:
            self._error = str(error)
        self.found[confirmation.state if confirmation else "unconfirmed"] += 1
        self._on_done(flip.key, confirmation)

    @staticmethod
    async def _baseline_case(base: Side, key: str) -> Case:
        try:
            return await base.case(key)
        except StudioError as error:
            raise Refusal(f"the baseline cannot be asked again: {error}") from None

    async def _decide(self, flip: Flip, base: Side) -> Confirmation:
        # The fixture may have been edited too. If it has not, these trials are all stored.
        again = await base.run(flip.key, range(flip.suspect.screened_base.trials))
        if again.errors:
            raise StudioError(again.errors[0])
        suspect = Suspect(count(again, flip.passes), flip.suspect.screened_head)
        if suspect.base.rate == suspect.head.rate or suspect.direction != flip.suspect.direction:
            return Confirmation("explained")
        change = await confirm(replace(flip, suspect=suspect), base, self._sides.working_tree, self._suspects)
        if change == "flaky":
            return Confirmation("flaky", f"{suspect.head} against {suspect.base}")
        if change == "unclear":
            return Confirmation("unclear", f"{suspect.head} against {suspect.base}")
        return Confirmation("confirmed", f"{suspect.further_head} against {suspect.further_base}")

    def summary(self) -> str:
        found = "; ".join(f"{CONFIRMATION_WORDS[state]}: {number:,}" for state, number in self.found.most_common())
        if self._error:
            found += f" ({self._error})"
        usage = self._sides.experiment.usage
        return f"{plural(self.found.total(), 'flip')} · {found} · {usage.live:,} live, {usage.replayed:,} replayed"
