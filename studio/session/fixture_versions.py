"""A fixture's version: all that tests the agent in one case, and nothing of the agent itself."""

import os
from collections.abc import Iterator
from itertools import product

from studio.checks.judges import Judged
from studio.checks.listed_calls import ChangedNothing, MadeCalls
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck
from studio.domain.events import MAX_REPEATS
from studio.domain.mocks import PlacedMock
from studio.domain.suite import Suite
from studio.domain.templates import filled
from studio.domain.values import Json, brief, first_difference
from studio.loading.discovery import labels_path
from studio.loading.files import Dependent, FileTracker
from studio.loading.references import LoadedSuite
from studio.session.fingerprints import digest_value

Parts = dict[str, Json]
"""By the name that a report gives each."""

_READ_ONLY = "readOnly mark of "


def marks_of(suite: Suite) -> Parts:
    """What a suite says of its agent's tools, though it only decides how their calls are answered and graded."""
    marks: Parts = {}
    for name, tool in suite.tools.items():
        if tool.read_only:
            marks[_READ_ONLY + name] = True
        if tool.gated:
            marks[f"gated mark of {name}"] = True
        if tool.cap is not None:
            marks[f"maxExecutions of {name}"] = tool.cap
        if tool.max_repeats != MAX_REPEATS:
            marks[f"maxRepeats of {name}"] = tool.max_repeats
    return marks


def _mock(placed: PlacedMock) -> Json:
    mock = placed.mock
    patterns = [pattern.model_dump(by_alias=True, exclude_unset=True) for pattern in mock.patterns]
    files = {path: digest_value(file) for path, file in placed.files.items()}
    return {"patterns": patterns, "response": mock.default, "maxExecutions": mock.cap, "files": files}


def _check(placed: PlacedCheck, suite: Suite) -> Json:
    options = placed.check.model_dump(by_alias=True, exclude_defaults=True)
    if isinstance(placed.check, Judged):
        options["judge"] = suite.judges[placed.check.model].label
    return options | {"threshold": placed.minimum, "threshold.max": placed.maximum}


def _checks(case: Case) -> Parts:
    parts: Parts = {}
    for placed in case.checks:
        name = f"{placed.kind} {placed.check.label}"
        if placed.turn is not None:
            name += f" of turn {placed.turn + 1}"
        while name in parts:
            name += " again"
        parts[name] = _check(placed, case.suite)
    return parts


def _labels(case: Case) -> Parts:
    """Those that can outrank a judge. Who made one, and its note, decide nothing."""
    if not case.labels:
        return {}
    from studio.checks.labels import was_made_under

    parts: Parts = {}
    for label, placed in product(case.labels, case.checks):
        if was_made_under(label, placed):
            digest = digest_value([label.conversation, label.rubric, label.turn])[:8]
            parts[f"label {digest} on {placed.check.label}"] = label.verdict
    return parts


def parts_of_version(case: Case) -> Parts:
    """All of it but its code. Where it is written does not count, nor do its tags and its description."""
    suite = case.suite
    assert isinstance(suite, LoadedSuite)
    user = case.simulation
    environment = case.environment
    reads_script = not case.routes or case.history_is_script
    parts = {
        "input": case.inputs[0] if len(case.inputs) == 1 else case.inputs,
        "files": case.input_files and digest_value(case.input_files),
        "history": case.history_is_script or (case.history and digest_value(case.history)),
        "system": list(case.system_messages.items()),
        "variables": case.variables,
        "memory": case.resource,
        "remembered facts": case.instructions.removeprefix(filled(suite.instructions, case.variables).rstrip()).strip(),
        "metadata": case.metadata,
        "now": case.now,
        "approve": (case.approve is not None or case.turn_approvals) and [case.approve, *case.turn_approvals.items()],
        "user": user and {"goal": user.goal, "persona": user.persona, "maxTurns": user.max_turns},
        "simulator": user and user.route.label,
        "scripted model": not case.routes,
        "script": reads_script and [reply.model_dump(by_alias=True, exclude_unset=True) for reply in case.script],
        "environment": environment and [environment.factory.module, environment.factory.name, environment.args],
        "responsePatcher": suite.spec.response_patcher,
        "maxSteps": suite.spec.max_steps,
        "trials": case.trials,
        "passRate": case.pass_rate or 1.0,
    }
    minds_read_only = any(placed.check.key in (MadeCalls.key, ChangedNothing.key) for placed in case.checks)
    return (
        _checks(case)
        | _labels(case)
        | {name: value for name, value in parts.items() if value}
        | {f"mock of {name}": _mock(placed) for name, placed in case.mocks.items()}
        | {name: mark for name, mark in marks_of(suite).items() if minds_read_only or not name.startswith(_READ_ONLY)}
    )


def code_of_version(case: Case, files: FileTracker) -> set[str]:
    """The files that its scorers and its environment have read so far."""
    suite = case.suite
    assert isinstance(suite, LoadedSuite)
    if not case.scorers and not case.environment:
        return set()
    paths = files.read_by(Dependent.fixture(case.file)) | (
        files.read_by(Dependent.of_suite("suite", suite)) - suite.agent_files
    )
    paths.discard(labels_path(case.file))
    fixtures = os.path.join(case.file.suite, "fixtures", "")
    return {path for path in paths if not (path.startswith(fixtures) and path.endswith((".yaml", ".yml")))}


def digest_of_parts(parts: Parts) -> str:
    return digest_value(sorted(parts.items()))


def edits_between(old: Parts, new: Parts) -> Iterator[str]:
    """What was dropped comes first, since that is what a reviewer looks for."""
    yield from (f"dropped {name}" for name in old if name not in new)
    for name in old:
        if name in new and digest_value(old[name]) != digest_value(new[name]):
            path, before, after = first_difference(old[name], new[name])
            place = f"{name}, {'.'.join(path)}" if path else name
            yield f"{place}: {brief(before, 60)} → {brief(after, 60)}"
    yield from (f"added {name}" for name in new if name not in old)
