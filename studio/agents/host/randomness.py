"""A fork must draw random numbers as a new process would: the same ones after a seed, and otherwise its own."""

import random
import sys
from collections.abc import Iterable
from typing import Any

from studio.agents.host.modules import namespace_of

_GENERATORS = {("random", "Random"), ("numpy", "Generator"), ("numpy", "RandomState")}


def _is_generator(value: object) -> bool:
    kind = type(value)
    return (str(kind.__module__).partition(".")[0], kind.__name__) in _GENERATORS


def holds_a_generator(modules: Iterable[str]) -> bool:
    """One of their own, which every fork would copy."""
    return any(_is_generator(value) for module in modules for value in namespace_of(module).values())


class Randomness:
    """The shared generators of Python and NumPy. In a fork, Python always reseeds its own, and NumPy never does."""

    def __init__(self) -> None:
        self._is_seeded = False
        self._state = random.getstate()
        self._seed = random.seed
        random.seed = self._note_seed

    def _note_seed(self, a: Any = None, version: int = 2) -> None:
        self._is_seeded = a is not None
        self._seed(a, version)

    def before_a_fork(self) -> None:
        self._state = random.getstate()

    def mend_in_a_fork(self) -> None:
        if self._is_seeded:
            random.setstate(self._state)
        numpy_random = sys.modules.get("numpy.random")
        generator = numpy_random and numpy_random.mtrand._rand._bit_generator
        # Seeding takes its `_seed_seq` away.
        if numpy_random and generator and getattr(generator, "_seed_seq", None):
            generator.state = numpy_random.MT19937().state
