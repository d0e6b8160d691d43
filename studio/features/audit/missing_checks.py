"""Drafts the gate that catches a survivor, and verifies it against the recorded conversations."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from studio.checks.registry import read_gate
from studio.domain.case import BrokenFixture, Case
from studio.domain.checks import PlacedCheck
from studio.domain.events import ToolCall, Turn, turns_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.expectations import Expectations, called_tool
from studio.editing.fixture_data import gates_of
from studio.editing.free_text import leaves
from studio.editing.yaml_edits import propose
from studio.features.audit.auditor import Auditor
from studio.features.audit.findings import Survivor
from studio.features.audit.mutants import Corrupter, Mutant
from studio.features.audit.recording import Recording, calls_that_ran
from studio.features.audit.wrong_values import KnownNumbers
from studio.loading.checks import inform_change_checks

Load = Callable[[FileEdit], Awaitable[Case | BrokenFixture]]
"""Loads the case as it would be after an edit."""
_LONGEST_FACT = 40


def _expecting(call: ToolCall, turn: Turn, recording: Recording) -> Json:
    """The gate that asks for this call, as often as the turn has it in any wording."""
    expectations = Expectations(recording.tools[call.name], [call.args])
    made = [expectations.pinned(each.args) for each in calls_that_ran(turn).values() if each.name == call.name]
    return expectations.called_tool(call.args, times=made.count(expectations.pinned(call.args)))


def _forbidding(extra: ToolCall, turn: Turn) -> Iterator[Json]:
    yield "changedNothing"
    made = sum(call.name == extra.name and not call.blocked for call in turn.calls.values())
    if made:
        yield called_tool(extra.name, atMost=made)
    else:
        yield {"didNotCall": extra.name}


def _facts(turn: Turn) -> Iterator[str]:
    """Parts of the answer. What a tool said comes first, since any wording would keep it."""
    for call in turn.calls.values():
        for _, value in leaves(call.result):
            if isinstance(value, str) and 2 < len(value) <= _LONGEST_FACT and value in turn.output:
                yield value
    numbers = KnownNumbers()
    numbers.learn(turn)
    yield from numbers.quoted_in(turn.output)
    words = sorted(re.findall(r"\w+", turn.output), key=len, reverse=True)
    yield from (word for word in words if len(word) > 4 and word in turn.input)
    yield from words[:1]


def _gates_against(mutant: Mutant, recording: Recording) -> Iterator[Json]:
    """Gates for the mutant's turn that may catch it, the best first."""
    turn = recording.turns[mutant.turn.index]
    match mutant.kind:
        case "noCalls" | "droppedCall" | "wrongArgument":
            ran = [call for call in mutant.calls if not call.rejected and not call.blocked]
            for call in sorted(ran, key=lambda call: recording.is_read_only(call.name)):
                yield _expecting(call, turn, recording)
        case "extraCall":
            yield from _forbidding(mutant.calls[0], turn)
        case "wrongNumber":
            yield {"includes": mutant.number}
            yield {"matches": rf"(?<![\w.,:-]){re.escape(mutant.number)}(?![.,:-]?\d)"}
        case "emptyAnswer":
            yield from ({"includes": fact} for fact in _facts(turn))


def _add_gate(data: Json, turn: int, gate: Json) -> None:
    """A gate of one turn among several needs the form of fixture that has `turns`."""
    if len(data.get("inputs", ())) > 1:
        data["turns"] = [{"input": each} for each in data.pop("inputs")]
    gates_of(data, turn).append(gate)


def _mutant_of(survivor: Survivor, recording: Recording) -> Mutant:
    for index, mutant in enumerate(Corrupter(recording).mutants()):
        if index == survivor.mutant:
            return mutant
    raise StudioError("The files changed since this audit. Run the fixture again first.")


async def _holds(edited: Case, mutant: Mutant, recording: Recording, result: FixtureResult) -> bool:
    """Whether each trial that passed still does, and the mutant no longer."""
    auditor = Auditor(replace(recording, case=edited), None)
    for trial in result.trials:
        if trial.verdict == "passed" and not await auditor.passes_plain_checks(turns_of(trial.events)):
            return False
    return await auditor.catches(mutant)


def _with_gate(case: Case, turn: int, gate: Json) -> Case:
    """As if its fixture had the gate, which is quicker than to load an edited file."""
    checks = [PlacedCheck(read_gate(gate).check, "gate", turn, 1.0, 1.0, case.source.at_path())]
    inform_change_checks(checks, case.suite.tools, turn)
    return replace(case, checks=[*case.checks, *checks])


async def _gate_against(mutant: Mutant, recording: Recording, result: FixtureResult) -> Json:
    """None if no simple gate will do."""
    for gate in _gates_against(mutant, recording):
        with suppress(ValueError):  # A recorded value may be one that no check takes.
            if await _holds(_with_gate(recording.case, mutant.turn.index, gate), mutant, recording, result):
                return gate
    return None


async def gates_to_add(survivors: list[Survivor], recording: Recording, result: FixtureResult) -> list[Json]:
    """For each survivor, the gate of its turn that catches it, or None. One gate serves as many as it can."""
    if not survivors:
        return []
    wanted = {survivor.mutant for survivor in survivors}
    mutants = {index: each for index, each in enumerate(Corrupter(recording).mutants()) if index in wanted}
    found: list[tuple[Json, Auditor]] = []
    gates = []
    for survivor in survivors:
        mutant = mutants[survivor.mutant]
        gate = next(iter([each for each, auditor in found if await auditor.catches(mutant)]), None)
        if gate is None and (gate := await _gate_against(mutant, recording, result)):
            edited = _with_gate(recording.case, survivor.turn, gate)
            found.append((gate, Auditor(replace(recording, case=edited), None)))
        gates.append(gate)
    return gates


async def draft_check(survivor: Survivor, recording: Recording, result: FixtureResult, load: Load) -> FileEdit:
    """Raises StudioError if no gate that the studio can write would do."""
    case = recording.case
    if case.id.row is not None:
        raise StudioError("Its checks are shared with the other rows of its file. Add this one by hand.")
    mutant = _mutant_of(survivor, recording)
    summary = f"a gate that notices when {mutant.message}"
    for gate in _gates_against(mutant, recording):
        proposal = propose(case.source, case.file.root, summary, partial(_add_gate, turn=survivor.turn, gate=gate))
        edited = await load(proposal)
        if isinstance(edited, Case) and await _holds(edited, mutant, recording, result):
            return proposal
    raise StudioError("No simple gate catches this and still passes every trial. Write one by hand.")
