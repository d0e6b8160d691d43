"""What an audit finds in one case."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

MutantKind = Literal["emptyAnswer", "noCalls", "droppedCall", "wrongArgument", "extraCall", "wrongNumber"]


class Harm(IntEnum):
    """How much a corruption matters. The worst is the lowest."""

    ACTION = 0
    """It concerns a tool that changes things."""
    ANSWER = 1
    """The user is told something wrong, made up or empty."""
    LOOK_UP = 2
    JUDGED = 3
    """No check but a judge could notice it, and an audit asks no judge."""
    SLIGHT = 4


class Survivor(Struct, array_like=True, gc=False):
    """A corruption with which the case still passes."""

    kind: MutantKind
    turn: int
    message: str
    harm: Harm
    mutant: int
    """Its place among the mutants of its case."""

    @property
    def matters(self) -> bool:
        return self.harm < Harm.JUDGED


class Audit(Struct, array_like=True):
    """How a case's checks did against the corruptions of its conversation."""

    mutants: int
    survivors: list[Survivor]
    """Worst first."""
    is_hollow: bool
    """It passes for an agent that calls no tool and says nothing in any turn."""
    rests_on_judges: bool
    """It has no other check that can fail."""
    untried: int = 0
    """The mutants that only the user's Python could catch, where that was not run."""
