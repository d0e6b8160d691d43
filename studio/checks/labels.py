"""Which judge a label is about, and where it outranks that judge."""

from difflib import SequenceMatcher
from itertools import product

from studio.checks.judges import entries_of
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck
from studio.domain.events import Turn
from studio.domain.labels import Label, conversation_id
from studio.domain.results import CheckResult, Labelled
from studio.domain.values import composed

_STILL_ALIKE = 0.6


def rubric_of(placed: PlacedCheck) -> str | None:
    """None for a built-in judge, and for any other check."""
    return getattr(placed.check, "rubric", None)


def was_made_under(label: Label, placed: PlacedCheck) -> bool:
    is_in_place = (label.check, label.turn_index) == (placed.check.key, placed.turn)
    return is_in_place and composed(label.rubric) == composed(rubric_of(placed))


def rubrics_in(checks: list[PlacedCheck], turn: int | None) -> list[str]:
    rubrics = (rubric_of(placed) for placed in checks if placed.turn == turn)
    return list(dict.fromkeys(filter(None, rubrics)))


def _successor(rubric: str, before: list[str], now: list[str]) -> str | None:
    """What one rubric of several has been edited to. They are paired by likeness, and then by their order."""

    def likeness(pair: tuple[str, str]) -> tuple[float, int]:
        old, new = pair
        ratio = SequenceMatcher(None, old.split(), new.split()).ratio()
        return ratio if ratio >= _STILL_ALIKE else 0, -abs(before.index(old) - now.index(new))

    successors: dict[str, str] = {}
    for old, new in sorted(product(before, now), key=likeness, reverse=True):
        if old not in successors and new not in successors.values():
            successors[old] = new
    return successors.get(rubric)


def judges_of(label: Label, checks: list[PlacedCheck]) -> list[PlacedCheck]:
    """The checks that a label tests today, though their rubric has been edited or their turn has moved."""
    if unchanged := [placed for placed in checks if was_made_under(label, placed)]:
        return unchanged
    named = [placed for placed in checks if placed.check.key == label.check]
    if label.rubric:
        successor = _successor(label.rubric, label.among or [label.rubric], rubrics_in(named, label.turn_index))
        if successor:
            return [placed for placed in named if (rubric_of(placed), placed.turn) == (successor, label.turn_index)]
    return [placed for placed in named if rubric_of(placed) == label.rubric][:1]


def _obey(label: Label, result: CheckResult) -> None:
    """A score that is overruled moves to the other side of its threshold, so that means follow the label too."""
    passed = label.verdict == "pass"
    note = f" ({label.note})" if label.note else ""
    judge = "the judge agrees" if passed == result.passed else f"this outranks the judge, which gave {result.score:.2f}"
    result.reason = f"labelled {label.verdict} by {label.by}{note}; {judge}: {result.reason}"
    result.labelled = Labelled(label.by, label.note, result.score, result.passed)
    if passed and not result.passed:
        result.score = result.maximum
    elif result.passed and not passed:
        result.score = 1.0 if result.minimum == 0 and result.maximum < 1 else 0.0
    result.passed = passed


def apply_labels(case: Case, turns: list[Turn], results: list[CheckResult]) -> None:
    """Changes each result that has a label on the same whole conversation, under the same rubric. The last counts."""
    conversation = conversation_id(case.suite.project.redactor.value(entries_of(turns)))
    labels = [label for label in reversed(case.labels) if label.conversation_id == conversation]
    for placed, result in zip(case.checks, results, strict=True):
        label = next((each for each in labels if was_made_under(each, placed)), None)
        if label:
            _obey(label, result)
