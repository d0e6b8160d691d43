"""Gives each check its place, its threshold, and the judge or function that it needs."""

from dataclasses import replace

from studio.checks.code_checks import CodeCheck, TypeScript
from studio.checks.judges import Judged
from studio.checks.listed_calls import ChangeCheck, ChangedNothing, ListedCall, MadeCalls
from studio.checks.output_checks import Output
from studio.checks.registry import CheckEntry
from studio.domain.checks import PlacedCheck
from studio.domain.problems import Invalid, KeyPath
from studio.domain.providers import Route
from studio.domain.results import Kind
from studio.domain.schemas import Schema
from studio.domain.suite import CodeName, Tool
from studio.loading.documents import Document
from studio.loading.project import LoadedProject
from studio.loading.references import References
from studio.loading.routes import route_to
from studio.loading.specs import Checked


def place_checks(holder: Checked, turn: int | None, document: Document, passing_threshold: float) -> list[PlacedCheck]:
    """The gates and then the scorers of a suite, a fixture or a turn, each with the range that passes."""
    base: KeyPath = () if turn is None else ("turns", turn)
    groups: list[tuple[Kind, list[CheckEntry], float]] = [
        ("gate", holder.gates, 1.0),
        ("scorer", holder.scorers, passing_threshold),
    ]
    placed = []
    for kind, entries, default_minimum in groups:
        for index, entry in enumerate(entries):
            minimum = default_minimum
            maximum = 1.0
            if entry.threshold:
                minimum = entry.threshold.min
                maximum = entry.threshold.max
            source = document.at_path(*base, f"{kind}s", index, entry.check.key)
            placed.append(PlacedCheck(entry.check, kind, turn, minimum, maximum, source))
    return placed


def inform_output_checks(checks: list[PlacedCheck], schema: Schema) -> None:
    for position, placed in enumerate(checks):
        if isinstance(placed.check, Output):
            checks[position] = replace(placed, check=placed.check.knowing(schema))


def inform_change_checks(checks: list[PlacedCheck], tools: dict[str, Tool], last_turn: int) -> dict[int, PlacedCheck]:
    """Tells the checks that need it which tools only read. Gives those that end a turn, by that turn."""
    turn_ends = {}
    listed: dict[int, list[ListedCall]] = {}
    for position, placed in enumerate(checks):
        check = placed.check
        if check.key not in (MadeCalls.key, ChangedNothing.key):  # Quicker than `isinstance` on a model.
            continue
        assert isinstance(check, ChangeCheck)
        read_only = frozenset(name for name, tool in tools.items() if tool.read_only)
        checks[position] = replace(placed, check=check.knowing(read_only, dict(listed)))
        if not isinstance(check, MadeCalls):
            continue
        turn = last_turn if placed.turn is None else placed.turn
        listed[turn] = listed.get(turn, []) + check.calls
        if check.ends_turn:
            turn_ends[turn] = checks[position]
    return turn_ends


def _judge_route(check: Judged, path: KeyPath, document: Document, project: LoadedProject) -> Route:
    """The route to the check's own model, or else to the project's judge."""
    if check.model:
        model = check.model
        where_written = document.at(*path, "model")
    elif project.spec.judge:
        model = project.spec.judge
        where_written = project.source.at("judge")
    else:
        raise document.error(f"`{check.key}` needs a model: set `judge` in studio.yaml, or the check's `model`", *path)
    with where_written:
        if ":" not in model:
            raise Invalid(f"a judge is `provider:name`, not `{model}`")
        return route_to(model, project)


async def resolve_checks(checks: list[PlacedCheck], document: Document, references: References) -> dict[str, CodeName]:
    """Adds the judges to the suite, and gives the scorers' functions by their checks' labels."""
    suite = references.suite
    scorers: dict[str, CodeName] = {}
    for placed in checks:
        check = placed.check
        if isinstance(check, CodeCheck) and check.label not in scorers:
            with document.at(*placed.source.path):
                in_node = isinstance(check, TypeScript)
                scorers[check.label] = await references.function(check.function, in_node=in_node)
        elif isinstance(check, Judged) and check.model not in suite.judges:
            suite.judges[check.model] = _judge_route(check, placed.source.path, document, suite.project)
    return scorers
