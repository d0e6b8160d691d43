"""Gives a case that flipped further trials on both sides, until the rule decides."""

from collections.abc import Callable
from dataclasses import dataclass

from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.features.compare.rule import FlipChange, Suspect
from studio.features.compare.sides import Side
from studio.session.tasks import together

_MOST_ERRORS = 2


def has_passed(trial: Trial) -> bool:
    return trial.verdict == "passed"


@dataclass
class Flip:
    """A suspect, and how to try it again."""

    key: str
    suspect: Suspect
    first_trial: int
    """The first number that no screening trial had."""
    passes: Callable[[Trial], bool] = has_passed


async def confirm(flip: Flip, base: Side, head: Side, suspects: int) -> FlipChange:
    """Adds the further trials to `flip.suspect`. Raises StudioError if they keep ending in errors."""
    errors = 0
    number = flip.first_trial
    while (change := flip.suspect.decide(suspects)) is None:
        results = await together(side.run(flip.key, [number]) for side in (base, head))
        number += 1
        problems = [problem for result in results for problem in result.errors]
        if not problems:
            flip.suspect.add(*(flip.passes(result.trials[0]) for result in results))
            continue
        errors += 1
        if errors == _MOST_ERRORS:
            raise StudioError(*problems[:1])
    return change
