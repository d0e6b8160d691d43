"""Marks flips against the baseline that may be chance, and confirms them: on request, or where that is free."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from studio.domain.case import Case
from studio.domain.events import SCRIPTED, ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.text import plural
from studio.domain.triage import CONFIRMATION_WORDS, Confirmation, ConfirmationState, Triage
from studio.features.compare.flips import MOST_TRIALS, Flip, Suspect, Tally, as_good_as, confirm, has_passed
from studio.features.compare.other_agents import SideRefused
from studio.features.compare.sides import NOT_KEPT, BaselineSides, Side, Sides, changed_files, not_kept
from studio.session.session import Session
from studio.session.tasks import together
from studio.store.history import KeptAgents

_QUIET_SECONDS = 0.5
"""Saves come in bursts, and the next one's verdict comes first."""


def count(result: FixtureResult, passes: Callable[[Trial], bool]) -> Tally:
    return Tally(sum(map(passes, result.trials)), len(result.trials))


def flip_of(result: FixtureResult, baseline: FixtureResult, triage: Triage) -> Flip | None:
    """None unless the case has broken or been fixed, with a real model on either side and no error."""
    if not triage.has_broken and triage.change != "fixed":
        return None
    if "error" in (result.verdict, baseline.verdict) or not (result.usage.has_calls or baseline.usage.has_calls):
        return None
    passes = as_good_as(baseline, result) if triage.has_broken else has_passed
    suspect = Suspect(count(baseline, passes), count(result, passes))
    if suspect.base.rate == suspect.head.rate or (suspect.direction == "broke") != triage.has_broken:
        return None  # Only the fixture's `passRate` has changed.
    return Flip(result.key, suspect, max(len(baseline.trials), len(result.trials)), passes)


def replies_of(result: FixtureResult) -> dict[str, float | None]:
    """When each reply was recorded, by its request's key."""
    events = (event for trial in result.trials for event in trial.events)
    return {event.request.key: event.recorded_at for event in events if type(event) is ModelCall and event.request}


def _with_one_agent(result: FixtureResult, baseline: FixtureResult) -> Confirmation | None:
    longer = max(result, baseline, key=lambda each: len(each.trials))
    if len(result.trials) != len(baseline.trials) and longer.flaky:
        return Confirmation("flaky", f"{longer.passes}/{longer.graded} with the same agent")
    before = replies_of(baseline)
    if any(before.get(key, recorded_at) != recorded_at for key, recorded_at in replies_of(result).items()):
        return Confirmation("unconfirmable", "the agent is the same, and its model has given other replies")
    return None


def first_mark(result: FixtureResult, baseline: FixtureResult, agents: KeptAgents) -> Confirmation | None:
    """For a flip that has had no further trials. None if an edit to the fixture alone explains it."""
    before = agents.find(baseline.agent)
    now = agents.find(result.agent)
    if before is None or now is None:
        return Confirmation("unconfirmable", NOT_KEPT)
    changed = changed_files(before, now)
    if before.spec == now.spec and not changed:
        return _with_one_agent(result, baseline)
    for name in changed:
        digest = before.digests[name]
        if digest is not None and digest not in before.contents:
            return Confirmation("unconfirmable", not_kept(name))
    return Confirmation("unconfirmed")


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

        It leaves out an agent of the user's own, since that would run old code which nobody asked for.
        """
        self._sides.experiment.pay_nothing()
        for flip in flips:
            await self._check(flip, may_run_code=False)

    async def _check(self, flip: Flip, *, may_run_code: bool = True) -> None:
        confirmation = None
        try:
            base = self._baselines.of(flip.key)
            cases = [await self._baseline_case(base, flip.key), await self._sides.working_tree.case(flip.key)]
            agents = [case.suite.agent for case in cases]
            if may_run_code or not any(agent.is_own for agent in agents):
                confirmation = await self._decide(flip, base)
        except SideRefused as refusal:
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
            raise SideRefused(f"the baseline cannot be asked again: {error}") from None

    async def _decide(self, flip: Flip, base: Side) -> Confirmation:
        # The fixture may have been edited too. If it has not, these trials are all stored.
        again = await base.run(flip.key, range(flip.suspect.screened_base.trials))
        if again.errors:
            raise StudioError(again.errors[0])
        suspect = Suspect(count(again, flip.passes), flip.suspect.screened_head)
        if suspect.base.rate == suspect.head.rate or suspect.direction != flip.suspect.direction:
            return Confirmation("explained")
        change = await confirm(
            Flip(flip.key, suspect, flip.first_trial, flip.passes), base, self._sides.working_tree, self._suspects
        )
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


class _Marked(NamedTuple):
    flip: Flip
    baseline: FixtureResult
    conversation: object
    """While a rerun gives the same, what was found still holds."""
    confirmation: Confirmation


def _conversation(result: FixtureResult) -> object:
    grades = [(check.title, check.passed) for trial in result.trials for check in trial.checks]
    return result.agent, replies_of(result), grades


def _with(triage: Triage, confirmation: Confirmation) -> Triage:
    if confirmation.state == "flaky":
        return replace(triage, change="flaky", confirmation=confirmation)
    return replace(triage, confirmation=confirmation)


class Confirming:
    """At most one confirmation runs at a time. Any batch ends it, and its replies stay stored."""

    def __init__(
        self, session: Session, triages: dict[str, Triage], on_progress: Callable[[int, dict[str, Triage]], None]
    ) -> None:
        """It keeps `triages` up to date. `on_progress` gets how many flips wait, and the triages that have changed."""
        self._session = session
        self._triages = triages
        self._on_progress = on_progress
        self._marked: dict[str, _Marked] = {}
        self.tasks = session.background()
        self._may_start_unasked = True

    def triage(self, result: FixtureResult) -> Triage:
        """A new result against its baseline, with a mark if it is a flip that chance could explain."""
        key = result.key
        triage = self._session.triage(result)
        earlier = self._marked.pop(key, None)
        if not triage.has_broken and triage.change != "fixed":
            return triage
        baseline = self._session.baseline_of(key)
        history = self._session.history_of(key)
        flip = flip_of(result, baseline.result, triage) if baseline else None
        if not baseline or not history or not flip:
            return triage
        conversation = _conversation(result)
        confirmation = first_mark(result, baseline.result, history.agents)
        if earlier and earlier.baseline is baseline.result and earlier.conversation == conversation:
            confirmation = earlier.confirmation
        if confirmation is None:
            return triage
        self._marked[key] = _Marked(flip, baseline.result, conversation, confirmation)
        return _with(triage, confirmation)

    def _current(self) -> dict[str, _Marked]:
        unsettled = self._session.unsettled
        return {
            key: each for key, each in self._marked.items() if key in self._session.results and key not in unsettled
        }

    def _unconfirmed(self) -> list[str]:
        return [key for key, each in self._current().items() if each.confirmation.state == "unconfirmed"]

    def make_way(self) -> None:
        """For a batch, after which flips may be confirmed unasked."""
        self.tasks.stop()
        self._may_start_unasked = True

    def stop(self) -> None:
        self.tasks.stop()
        self._may_start_unasked = False

    def _start(self, keys: list[str], is_asked_for: bool) -> None:
        self.tasks.stop()
        self.tasks.start(self._run(keys, is_asked_for))

    async def start(self) -> None:
        """The user has asked. Raises StudioError if there is nothing to confirm."""
        if not self._session.is_idle:
            raise StudioError("Fixtures are still running. Confirm their flips when they have finished.")
        if keys := self._unconfirmed():
            self._start(keys, True)
            return
        for each in self._current().values():
            if each.confirmation.state == "unconfirmable":
                raise StudioError(f"Nothing can be confirmed: {each.confirmation.note}.")
        raise StudioError("There is no unconfirmed flip against the baseline.")

    def start_if_free(self) -> None:
        """With --max-calls, even free calls are not there to be used up unasked."""
        session = self._session
        if not self._marked or not self._may_start_unasked or not session.is_idle:
            return
        if session.settings.offline or session.settings.max_calls is not None:
            return
        if keys := list(filter(self._is_free, self._unconfirmed())):
            self._start(keys, False)

    def _is_free(self, key: str) -> bool:
        with suppress(StudioError, KeyError):
            providers = self._session.loader.project(self._session.cases[key].file.root).providers
            models = {each.model or SCRIPTED for each in (self._session.results[key], self._marked[key].baseline)}
            return all(providers[model.partition(":")[0]].spec.free for model in models - {SCRIPTED})
        return False

    async def _run(self, keys: list[str], is_asked_for: bool) -> None:
        await self.tasks.wait_for_stopped()
        if not is_asked_for:
            await asyncio.sleep(_QUIET_SECONDS)
        flips = [self._marked[key].flip for key in keys]
        waiting = set(keys)

        def on_done(key: str, confirmation: Confirmation | None) -> None:
            waiting.discard(key)
            if confirmation:
                self._take(key, self._session.redacted(confirmation))
            self._on_progress(len(waiting), {key: self._triages[key]} if confirmation else {})

        self._on_progress(len(waiting), {})
        try:
            async with Sides(self._session, "confirm") as sides:
                check = BaselineCheck(sides, len(self._current()), on_done)
                if is_asked_for:
                    await check.run(flips)
                else:
                    await check.run_unasked(flips)
        finally:
            self._on_progress(0, {})
        if is_asked_for or check.found["flaky"]:
            self._session.listener.concluded(check.summary())

    def _take(self, key: str, confirmation: Confirmation) -> None:
        self._marked[key] = self._marked[key]._replace(confirmation=confirmation)
        self._triages[key] = _with(self._triages[key], confirmation)
