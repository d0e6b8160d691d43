"""Digests of all that decides the conversation of an agent's own code. They are the same in every process."""

import os
from hashlib import blake2b

from studio.checks.code_checks import Raises
from studio.domain.case import Case
from studio.domain.mocks import Mock
from studio.domain.results import Origin
from studio.domain.values import Json, encode
from studio.loading.files import digest_of


def digest_value(value: Json) -> str:
    return blake2b(encode(value), digest_size=12).hexdigest()


def _as_written(mock: Mock) -> Json:
    return [mock.form, mock.default, mock.cap, [pattern.model_dump(exclude_unset=True) for pattern in mock.patterns]]


def fingerprint(case: Case) -> str:
    """Of the case as it was loaded, without the checks that only grade it."""
    suite = case.suite
    user = case.simulation
    return digest_value(
        {
            "agent": suite.agent.model_dump(exclude_unset=True),
            "code": [suite.code_files, suite.code_digests],
            "schema": suite.output_schema and suite.output_schema.document,
            "routes": [[route.label, route.provider.identity, route.options] for route in case.routes],
            "mocks": {name: _as_written(placed.mock) for name, placed in case.mocks.items()},
            "script": [reply.model_dump(exclude_unset=True) for reply in case.script],
            "scriptedTurns": case.scripted_turns,
            "separateTurns": case.has_separate_turns,
            "turnEnds": [[turn, repr(placed.check)] for turn, placed in case.turn_ends.items()],
            "readOnly": [name for name, tool in suite.tools.items() if tool.read_only],
            "exceptions": [(each.turn, each.check.text) for each in case.checks if isinstance(each.check, Raises)],
            "inputs": case.inputs,
            "approvals": [case.approve, list(case.turn_approvals.items())],
            "files": [case.input_files, {name: placed.files for name, placed in case.mocks.items()}],
            "resource": case.resource,
            "maxSteps": [case.max_steps, case.sets_max_steps],
            "metadata": case.metadata,
            "now": case.now,
            "environment": case.environment,
            "user": user and [user.goal, user.persona, user.max_turns, user.route.label, user.route.provider.identity],
        }
    )


def origin_of(case: Case, digests: dict[str, int | None]) -> Origin:
    """`digests` holds the files that the agent read. The project's settings count too."""
    root = os.path.join(case.file.root, "")
    settings = {root + name: digest_of(root + name) for name in (".env", "studio.yaml")}
    by_path = dict(sorted((settings | digests).items()))
    files = [path.removeprefix(root) for path in by_path]
    return Origin(digest_value([fingerprint(case), list(by_path.values())]), files)


def still_holds(origin: Origin, case: Case) -> bool:
    """Whether the case, and each file that its agent read, are as they were then."""
    paths = [os.path.join(case.file.root, name) for name in origin.files]
    return origin_of(case, {path: digest_of(path) for path in paths}) == origin
