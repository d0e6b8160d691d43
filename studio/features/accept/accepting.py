"""Drafts the edits that accept the results of fixtures, and verifies each against the recorded conversations."""

from collections import Counter
from typing import cast

from studio.checks.grading import run_check
from studio.checks.listed_calls import ChangeCheck
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck, Scope, Services
from studio.domain.events import ToolCall, Turn, turns_of
from studio.domain.problems import KeyPath, StudioError
from studio.domain.results import CheckResult, FixtureResult, Trial, check_keys
from studio.domain.scalars import plain
from studio.domain.values import Json, identity
from studio.editing.drafts import Draft, FileEdit
from studio.editing.yaml_edits import propose
from studio.features.accept.checks import replacement
from studio.features.accept.failure import Failure
from studio.reports.triage import cause_of
from studio.session.current import current_result, editable_files, load_file, private_loader
from studio.session.session import Session

_NO_SERVICES = cast(Services, None)
"""Only checks that were rewritten are scored again, and those ask no model and run no code."""


def _trial_to_accept(case: Case, result: FixtureResult) -> Trial:
    """Raises StudioError for a conversation that no fixture should expect."""
    if result.errors:
        raise StudioError(f"It ended in an error, which is not graded: {result.errors[0].message}")
    if result.verdict == "passed":
        raise StudioError("It passes already.")
    if result.verdict == "unchecked":
        raise StudioError("It has no check to rewrite.")
    if result.flaky:
        raise StudioError(f"Its trials disagree: {result.passes} of {result.graded} pass as it is.")
    for trial in result.trials:
        for call in trial.events:
            if not isinstance(call, ToolCall):
                continue
            if call.trips_guard:
                raise StudioError(f"The agent looped on {call.name}, so the conversation was cut short.")
            is_answered = call.name in case.mocks or case.is_for_environment(call.name)
            if call.error and not call.rejected and not call.passthrough and not is_answered:
                raise StudioError(f"{call.name} has no mock, so the agent got an error. Give it one first.")
        for check in trial.checks:
            if check.source is None:
                raise StudioError(f"{check.title}: {check.reason}. Every fixture has this gate.")
    assert result.telling_trial
    return result.telling_trial


def _at(data: Json, path: KeyPath) -> Json:
    for key in path:
        data = data[key]
    return data


def _scope(placed: PlacedCheck, turns: list[Turn]) -> Scope:
    if placed.turn is None:
        return Scope(turns)
    return Scope([turns[placed.turn]], turns[: placed.turn])


def _replace_entries(entries: list[Json], replacements: dict[int, list[Json]]) -> None:
    """Leaves out a replacement that the list has already."""
    present = {identity(plain(entry)) for index, entry in enumerate(entries) if index not in replacements}
    rewritten = []
    for index, entry in enumerate(entries):
        if index not in replacements:
            rewritten.append(entry)
            continue
        for new in replacements[index]:
            if identity(plain(new)) not in present:
                present.add(identity(plain(new)))
                rewritten.append(new)
    entries[:] = rewritten


def _caution(trial: Trial) -> str:
    """Names the tools whose mocks had no pattern for a call, since the agent then went on from a stand-in."""
    calls = [event for event in trial.events if isinstance(event, ToolCall)]
    names = dict.fromkeys(call.name for call in calls if call.mock == "default" and call.misses)
    if not names:
        return ""
    return f"no pattern matched a call of {', '.join(names)}, so it got the mock's default"


def draft_acceptance(case: Case, result: FixtureResult, only: set[int] | None = None) -> FileEdit:
    """Proposes checks that expect what happened. Its summary is a caution, if any. Raises StudioError with why not.

    `only` holds the positions of the checks that fail for one cause. Other failures then stay as they are.
    """
    trial = _trial_to_accept(case, result)
    turns = turns_of(trial.events)

    def change(data: Json) -> None:
        by_list: dict[KeyPath, dict[int, list[Json]]] = {}
        taken: set[int] = set()
        for position, (placed, scored) in enumerate(zip(case.checks, trial.checks, strict=True)):
            if scored.passed or (only is not None and position not in only):
                continue
            if placed.source.file != case.source.file:
                file = placed.source.file
                raise StudioError(f"{scored.title}: it comes from {file}, where an edit would change other fixtures.")
            path = placed.source.path
            failure = Failure(
                case, placed, scored, _scope(placed, turns), _at(data, path[:-1]), taken, only is not None
            )
            by_list.setdefault(path[:-2], {})[int(path[-2])] = replacement(failure)
        for path, replacements in by_list.items():
            _replace_entries(_at(data, path), replacements)

    return propose(case.source, case.file.root, _caution(trial), change)


async def _misses(case: Case, edited: Case, trial: Trial) -> dict[int, CheckResult]:
    """Grades a recorded conversation by the edited checks. One that is as it was keeps its recorded score."""
    turns = turns_of(trial.events)
    recorded = list(zip(case.checks, trial.checks, strict=True))
    misses = {}
    for position, placed in enumerate(edited.checks):
        scored = next((was for old, was in recorded if old.turn == placed.turn and old.check == placed.check), None)
        if scored is None:
            scored = await run_check(placed, turns, _NO_SERVICES)
        if not placed.minimum <= round(scored.score, 9) <= placed.maximum:
            misses[position] = scored
    return misses


def _is_left_to_fail(miss: CheckResult, placed: PlacedCheck, trial: Trial, only: set[int] | None) -> bool:
    """Whether it fails for another cause than the accepted one."""
    if only is None:
        return False
    others = [scored for position, scored in enumerate(trial.checks) if position not in only]
    if any(miss is other for other in others):
        return True
    accepted = [trial.checks[position] for position in only]
    return isinstance(placed.check, ChangeCheck) and all(miss.reason != each.reason for each in accepted)


async def verify_acceptance(case: Case, edited: Case, result: FixtureResult, only: set[int] | None = None) -> str:
    """Raises StudioError unless the edit mends every trial, and the fixture could still fail. Gives what fails on."""
    if not any(placed.can_fail for placed in edited.checks_in_force):
        raise StudioError("The edit would leave no check that can fail.")
    accepted = result.telling_trial
    assert accepted
    misses = await _misses(case, edited, accepted)
    for position, miss in misses.items():
        if not _is_left_to_fail(miss, edited.checks[position], accepted, only):
            raise StudioError(f"No simple edit makes it pass. After the nearest, {miss.title}: {miss.reason}")
    for trial in result.trials:
        if trial is not accepted and (await _misses(case, edited, trial)).keys() - misses.keys():
            raise StudioError(f"Its trials disagree: what fits trial {accepted.index + 1} fails {trial.index + 1}.")
    return ", ".join(miss.title for miss in misses.values())


class Accepting:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def draft(self, keys: list[str], unsaved: str | None, causes_only: bool = False) -> Draft:
        """`causes_only` leaves alone the checks that fail for another cause than the one that the overview shows."""
        session = self._session
        draft = Draft()
        accepted: dict[str, tuple[Case, FixtureResult, set[int] | None]] = {}
        async with private_loader(session) as loader:
            for key, file in editable_files(session, keys, unsaved, draft).items():
                with draft.refusing(key):
                    case, *others = await load_file(loader, file)
                    if others:
                        raise StudioError("Its checks are shared with the other cases of its file.")
                    result = current_result(session, key)
                    only = _checks_of_cause(session, result) if causes_only else None
                    draft.edits[key] = draft_acceptance(case, result, only)
                    accepted[key] = (case, result, only)
        async with private_loader(session, draft.texts) as loader:
            for key, (case, result, only) in accepted.items():
                with draft.refusing(key):
                    edited, *_ = await load_file(loader, case.file)
                    draft.edits[key].weakens = _how_it_weakens(case, edited)
                    if failing := await verify_acceptance(case, edited, result, only):
                        edit = draft.edits[key]
                        cautions = [edit.note, f"it still fails for another cause: {failing}"]
                        edit.note = "; ".join(filter(None, cautions))
        return draft


def _how_it_weakens(before: Case, after: Case) -> str:
    """A check whose values change is still the same check. One that goes, or turns into another, is not."""
    old = Counter((each.turn, each.check.key) for each in before.checks)
    new = Counter((each.turn, each.check.key) for each in after.checks)
    gone = sorted({name for _, name in old - new})
    added = {name for _, name in new - old}
    stances = {each.check.key: each.check.traits.stance for each in (*before.checks, *after.checks)}
    lost = {stances[name] for name in gone} or {"expects"}
    if opposite := sorted(name for name in added if stances[name] not in lost):
        return f"reverses a check: {', '.join(gone) or 'what was expected'} becomes {', '.join(opposite)}"
    return f"removes a check: {', '.join(gone)}" if gone else ""


def _checks_of_cause(session: Session, result: FixtureResult) -> set[int]:
    """Their positions. A check that failed in the baseline too has no part in what broke since."""
    trial = result.telling_trial
    triage = session.triage(result)
    cause = triage.cause
    if trial is None or cause is None or cause.check is None:
        return set()
    has_moved = [key in triage.baseline_checks for key in check_keys(trial.checks)]
    baseline = session.baseline_of(result.key)
    before = baseline.result.telling_trial if baseline and triage.has_broken else None
    positions = set()
    for position, check in enumerate(trial.checks):
        if check.passed or (triage.has_broken and has_moved[position] != has_moved[cause.check]):
            continue
        own_cause = cause_of(result, [position], before)
        if own_cause and own_cause.summary == cause.summary:
            positions.add(position)
    return positions
