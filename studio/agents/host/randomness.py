"""A fork must draw random numbers as a new process would: the same ones after a seed, and otherwise its own."""

import random
import sys
from collections.abc import Iterable

from studio.agents.host.modules import namespace_of

_GENERATORS = {("random", "Random"), ("numpy", "Generator"), ("numpy", "RandomState")}


def _is_generator(value: object) -> bool:
    kind = type(value)
    return (str(kind.__module__).partition(".")[0], kind.__name__) in _GENERATORS


class Randomness:
    def __init__(self) -> None:
        self._state = random.getstate()

    def is_in_use(self, modules: Iterable[str]) -> bool:
        """Whether importing these has seeded Python's generator, drawn from it, or made one that forks would copy."""
        if random.getstate() != self._state:
            return True
        return any(_is_generator(value) for module in modules for value in namespace_of(module).values())


def reseed_numpy() -> None:
    """Python reseeds only its own generator in a fork. A seeded generator of NumPy's has no `seed_seq`."""
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and getattr(numpy_random.mtrand._rand._bit_generator, "_seed_seq", None):
        numpy_random.mtrand._rand._bit_generator.state = numpy_random.MT19937().state
