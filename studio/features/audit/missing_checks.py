"""Drafts the gate that catches a survivor, and verifies it against the recorded conversations."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial

from studio.domain.case import BrokenFixture, Case
from studio.domain.events import ToolCall, Turn, turns_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.free_text import leaves
from studio.editing.yaml_edits import ensure, propose
from studio.features.audit.auditor import Auditor
from studio.features.audit.findings import Survivor
from studio.features.audit.mutants import Corrupter, Mutant
from studio.features.audit.numbers import KnownNumbers
from studio.features.audit.recording import Recording, calls_that_ran
from studio.features.audit.wrong_values import firm_arguments, is_free_text
from studio.features.fixes.remedies import conditions_for, known_conditions

Load = Callable[[FileEdit], Awaitable[Case | BrokenFixture]]
"""Loads the case as it would be after an edit."""
_LONGEST_FACT = 40


def _expecting(call: ToolCall, turn: Turn, recording: Recording) -> Iterator[Json]:
    """Gates that ask for this call, apart from its free text."""
    schema = recording.tools[call.name].input_schema
    firm = firm_arguments(call.args, schema)
    params = {key: value for key, value in known_conditions(recording.case, call).items() if key in firm}
    by_path = {
        ".".join(map(str, path)): value for path, value in leaves(call.args) if not is_free_text(schema, path, value)
    }
    alike = [
        each
        for each in calls_that_ran(turn).values()
        if each.name == call.name and firm_arguments(each.args, schema) == firm
    ]
    for conditions in (params, conditions_for(by_path)):
        options: dict[str, Json] = {"name": call.name}
        if len(alike) > 1:
            options["times"] = len(alike)
        if conditions:
            options["mustIncludeParams"] = conditions
        yield {"calledTool": options if len(options) > 1 else call.name}


def _forbidding(extra: ToolCall, turn: Turn) -> Iterator[Json]:
    yield "changedNothing"
    made = sum(call.name == extra.name and not call.blocked for call in turn.calls.values())
    if made:
        yield {"calledTool": {"name": extra.name, "atMost": made}}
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
                yield from _expecting(call, turn, recording)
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
    holder = data["turns"][turn] if "turns" in data else data
    ensure(holder, "gates", []).append(gate)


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
