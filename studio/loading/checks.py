"""Gives each check its place, its threshold, and the judge or function that it needs."""

from studio.domain.checks import PlacedCheck
from studio.domain.problems import Invalid, KeyPath
from studio.domain.results import Kind
from studio.domain.suite import PythonName
from studio.loading.documents import Document
from studio.loading.fixture_spec import Checked
from studio.loading.references import References
from studio.loading.routes import route_to
from studio.scoring.judges import Judged
from studio.scoring.python_check import Python


def place_checks(holder: Checked, turn: int | None, document: Document, passing_threshold: float) -> list[PlacedCheck]:
    base: KeyPath = () if turn is None else ("turns", turn)
    placed = []
    kind: Kind
    for kind, entries, minimum in (("gate", holder.gates, 1.0), ("scorer", holder.scorers, passing_threshold)):
        for index, entry in enumerate(entries):
            low, high = (entry.threshold.min, entry.threshold.max) if entry.threshold else (minimum, 1.0)
            source = document.at_path(*base, f"{kind}s", index, entry.check.key)
            placed.append(PlacedCheck(entry.check, kind, turn, low, high, source))
    return placed


async def resolve_checks(
    checks: list[PlacedCheck], document: Document, references: References
) -> dict[str, PythonName]:
    """Adds the judges to the suite, and gives the scorers' functions."""
    suite = references.suite
    scorers: dict[str, PythonName] = {}
    for placed in checks:
        check = placed.check
        if isinstance(check, Python) and check.function not in scorers:
            with document.at(*placed.source.path):
                scorers[check.function] = await references.function(check.function)
        elif isinstance(check, Judged) and check.model not in suite.judges:
            with document.at(*placed.source.path, "model") if check.model else suite.project.source.at("judge"):
                if not (model := check.model or suite.project.spec.judge):
                    message = f"`{check.key}` needs a model: set `judge` in studio.yaml, or the check's `model`"
                    raise document.error(message, *placed.source.path)
                if ":" not in model:
                    raise Invalid(f"a judge is `provider:name`, not `{model}`")
                suite.judges[check.model] = route_to(model, suite.project)
    return scorers
