"""Scores each mutant of a recording with the case's own checks."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from msgspec import structs

from studio.agents.environments import open_environment, state_folder
from studio.agents.hosting import Hosting
from studio.agents.processes.child import drop
from studio.checks.code_checks import CodeCheck
from studio.checks.grading import implicit_gates, run_check
from studio.checks.judges import Judged
from studio.checks.listed_calls import MadeCalls
from studio.domain.case import Case
from studio.domain.check_traits import Reads
from studio.domain.checks import Check, PlacedCheck, Services
from studio.domain.events import ToolCall, Turn
from studio.domain.mocks import Mock
from studio.domain.problems import SourceError, StudioError
from studio.domain.values import Json
from studio.engine.mocks import Mocks
from studio.features.audit.findings import Audit, Harm, Survivor
from studio.features.audit.mutants import Corrupter, Mutant, idle_turn
from studio.features.audit.recording import Recording, calls_that_ran
from studio.loading.files import Dependent

_SECONDS_BETWEEN_PAUSES = 0.002
_FOLLOWS_FROM_CALLS = Reads.RESULTS | Reads.STATE
_CHANGES_WITH_CALLS = Reads.CALLS | _FOLLOWS_FROM_CALLS


async def _on_fresh_environment(turns: list[Turn], case: Case, hosting: Hosting, folder: str | None) -> list[Turn]:
    """Copies of the turns, with the results and the states that their calls lead to."""
    copies = []
    async with open_environment(case, case.suite, hosting, drop) as environment:
        for turn in turns:
            calls = dict(turn.calls)
            for index, call in calls_that_ran(turn).items():
                if case.is_for_environment(call.name) and not call.passthrough and not call.trips_guard:
                    calls[index] = structs.replace(call)
                    await environment.answer(calls[index])
            copies.append(replace(turn, calls=calls, end=turn.end and structs.replace(turn.end)))
        await environment.note_states(copies, folder)
    return copies


def _could_notice(check: Check, mutant: Mutant) -> bool:
    """False only where its score cannot have changed. That spares a long conversation most of its rescoring."""
    reads = check.traits.reads
    if not mutant.calls:
        return reads not in _CHANGES_WITH_CALLS
    return bool(reads & _CHANGES_WITH_CALLS) and any(check.depends_on(call.name) for call in mutant.calls)


def _needs_results(placed: PlacedCheck) -> bool:
    """Whether a mutant's calls must be answered, by their mocks or the environment, before it can be scored."""
    return bool(placed.check.traits.reads & _FOLLOWS_FROM_CALLS)


def _counts_calls(mock: Mock) -> bool:
    """Whether its answer can depend on the calls before."""
    return mock.cap is not None or any(pattern.once or pattern.responses for pattern in mock.patterns)


@dataclass(slots=True)
class _ScorersOnly:
    """The one service that a check other than a judge asks for."""

    case: Case
    hosting: Hosting | None
    state_folder: str | None = None

    @property
    def instructions(self) -> str:
        return self.case.instructions

    async def run_scorer(self, function: str, run: Json, args: dict[str, Json]) -> tuple[float, str]:
        assert self.hosting
        case = self.case
        reader = Dependent.fixture(case.file)
        run["state_folder"] = self.state_folder
        score, reason = await self.hosting.call(case.suite, reader, "score", case.scorers[function], run, args)
        return score, reason


class _CheckGroup:
    """Checks that can be looked up by the turn that they see."""

    def __init__(self) -> None:
        self.checks: list[PlacedCheck] = []
        self._by_turn: dict[int | None, list[PlacedCheck]] = {}

    def add(self, placed: PlacedCheck) -> None:
        self.checks.append(placed)
        self._by_turn.setdefault(placed.turn, []).append(placed)

    def seeing(self, turn: int) -> list[PlacedCheck]:
        """The turn's own come first, since they are the quickest."""
        return self._by_turn.get(turn, []) + self._by_turn.get(None, [])


class Auditor:
    """Audits one recording. It never asks a judge. Without `hosting`, it runs no Python scorer either."""

    def __init__(self, recording: Recording, hosting: Hosting | None) -> None:
        self._recording = recording
        has_environment = recording.case.environment is not None
        if has_environment and recording.case.has_separate_turns:
            hosting = None  # Each turn had an environment of its own, which the recording cannot rebuild.
        self._may_run_python = hosting is not None
        self._scorers = _ScorersOnly(recording.case, hosting)
        self._services = cast(Services, self._scorers)
        self._plain = _CheckGroup()
        self._python = _CheckGroup()
        self._judges = _CheckGroup()
        for placed in recording.case.checks_in_force:
            if not placed.can_fail:
                continue
            if isinstance(placed.check, Judged) or placed.check.label in recording.scorers_that_judge:
                self._judges.add(placed)
            elif isinstance(placed.check, CodeCheck) or (has_environment and _needs_results(placed)):
                self._python.add(placed)
            else:
                self._plain.add(placed)
        self._listing: dict[str, list[tuple[int, PlacedCheck]]] = {}
        """By tool, the `madeCalls` that list it, each with its turn."""
        for placed in self._plain.checks:
            if isinstance(placed.check, MadeCalls) and placed.turn:
                for name in {listed.name for listed in placed.check.calls}:
                    self._listing.setdefault(name, []).append((placed.turn, placed))

    async def audit(self, pause: float = 0) -> Audit:
        """It sleeps for `pause` seconds every few milliseconds, so that other work gets in."""
        rests_on_judges = not self._plain.checks and not self._python.checks
        audit = Audit(0, [], await self._is_hollow(), rests_on_judges)
        paused_at = time.monotonic()
        for position, mutant in enumerate(Corrupter(self._recording).mutants()):
            if not await self.catches(mutant):
                self._note(mutant, position, audit)
            audit.mutants += 1
            if time.monotonic() - paused_at > _SECONDS_BETWEEN_PAUSES:
                await asyncio.sleep(pause)
                paused_at = time.monotonic()
        audit.mutants -= audit.untried  # They were neither caught nor missed.
        audit.survivors.sort(key=lambda survivor: survivor.harm)
        return audit

    def _note(self, mutant: Mutant, position: int, audit: Audit) -> None:
        turn = mutant.turn.index
        if not self._may_run_python and self._python_checks_on(mutant):
            audit.untried += 1
            return
        survivor = Survivor(mutant.kind, turn, mutant.message, mutant.harm, position)
        if self._judges.seeing(turn):
            survivor.harm = max(mutant.harm, Harm.JUDGED)
            survivor.message += "; only a judge could notice"
        audit.survivors.append(survivor)

    async def catches(self, mutant: Mutant) -> bool:
        turn = mutant.turn
        if not mutant.calls and implicit_gates([turn], 1, self._recording.output_schemas):
            return True
        checks = [placed for placed in self._plain.seeing(turn.index) if _could_notice(placed.check, mutant)]
        turns = list(self._recording.turns)
        turns[turn.index] = turn
        on_results = [placed for placed in checks if _needs_results(placed)]
        if not await self._passes((placed for placed in checks if not _needs_results(placed)), turns):
            return True
        if not await self._passes(self._looking_back_at(mutant), turns):
            return True
        if self._may_run_python:
            on_results += self._python_checks_on(mutant)
        if on_results and mutant.unanswered is not None:
            await self._answer(turn.calls[mutant.unanswered], turn, mutant.unanswered)
        return not await self._passes_with_environment(on_results, turns)

    def _python_checks_on(self, mutant: Mutant) -> list[PlacedCheck]:
        checks = self._python.seeing(mutant.turn.index)
        if self._recording.case.environment and mutant.calls:  # What a call changes shows in later turns too.
            checks += [placed for placed in self._python.checks if (placed.turn or 0) > mutant.turn.index]
        return [placed for placed in checks if _could_notice(placed.check, mutant)]

    async def _passes_with_environment(self, checks: list[PlacedCheck], turns: list[Turn]) -> bool:
        """Where a check needs that, the calls are first made again on a fresh environment."""
        case = self._recording.case
        hosting = self._scorers.hosting
        if not (case.environment and hosting and any(map(_needs_results, checks))):
            return await self._passes(checks, turns)
        with state_folder(case) as self._scorers.state_folder:
            try:
                turns = await _on_fresh_environment(turns, case, hosting, self._scorers.state_folder)
            except (StudioError, SourceError):
                return False
            return await self._passes(checks, turns)

    def _looking_back_at(self, mutant: Mutant) -> Iterator[PlacedCheck]:
        """The `madeCalls` of later turns, which a look-up that came ahead of its turn may have satisfied."""
        for name in {call.name for call in mutant.calls if not call.rejected}:
            if self._recording.is_read_only(name):
                yield from (placed for turn, placed in self._listing.get(name, ()) if turn > mutant.turn.index)

    async def _answer(self, call: ToolCall, turn: Turn, index: int) -> None:
        """Gives a made-up call what its mock would answer. That of a real tool keeps the recorded result."""
        case = self._recording.case
        if call.passthrough or call.name in case.suite.agent.passthrough:
            return
        if case.is_for_environment(call.name):
            return
        mocks = Mocks(case.mocks)
        placed = case.mocks.get(call.name)
        if placed and _counts_calls(placed.mock):
            for earlier in self._recording.turns[: turn.index + 1]:
                for position, each in calls_that_ran(earlier).items():
                    if each.name == call.name and position < index:
                        await mocks.answer(structs.replace(each, misses=[]))
        call.result = None
        call.error = None
        call.misses = []
        await mocks.answer(call)

    async def passes_plain_checks(self, turns: list[Turn]) -> bool:
        return await self._passes(self._plain.checks, turns)

    async def _passes(self, checks: Iterable[PlacedCheck], turns: list[Turn]) -> bool:
        """A scorer that raises makes a real run an error, which is no pass."""
        try:
            for placed in checks:
                if not (await run_check(placed, turns, self._services)).passed:
                    return False
        except (StudioError, SourceError):
            return False
        return True

    async def _is_hollow(self) -> bool:
        if self._judges.checks or (self._python.checks and not self._may_run_python):
            return False
        turns = [idle_turn(turn) for turn in self._recording.turns]
        if implicit_gates(turns, len(turns), self._recording.output_schemas):
            return False
        return await self._passes_with_environment(self._plain.checks + self._python.checks, turns)
