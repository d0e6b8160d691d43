"""A fork must draw random numbers as a new process would: the same ones after a seed, and otherwise its own."""

import os
import random
import sys
from types import FrameType
from typing import Any

from .modules import is_users

_PASSED_THROUGH = {"uuid", "secrets", "random", "numpy", "eval_studio"}


def _is_for_the_user() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _PASSED_THROUGH:
        frame = frame.f_back
    return frame is not None and is_users(frame.f_code.co_filename)


class Randomness:
    """In a fork, Python always reseeds its shared generator, and NumPy never does."""

    def __init__(self) -> None:
        self.user_has_drawn = False
        """The user's code has made an id or an unseeded generator, which every fork would copy."""
        self._is_seeded = False
        self._state = random.getstate()
        self._watch()

    def _watch(self) -> None:
        urandom = os.urandom
        seed_shared = random.seed
        seed = random.Random.seed

        def note_and_draw(size: int, /) -> bytes:
            self.user_has_drawn = self.user_has_drawn or _is_for_the_user()
            return urandom(size)

        def note_and_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self.user_has_drawn = self.user_has_drawn or (a is None and _is_for_the_user())
            seed(generator, a, version)

        def note_and_seed_shared(a: Any = None, version: int = 2) -> None:
            self._is_seeded = a is not None
            seed_shared(a, version)

        os.urandom = random._urandom = note_and_draw  # type: ignore[attr-defined]
        random.Random.seed = note_and_seed  # type: ignore[assignment, method-assign]
        random.seed = note_and_seed_shared

    def before_a_fork(self) -> None:
        self._state = random.getstate()

    def mend_in_a_fork(self) -> None:
        if self._is_seeded:
            random.setstate(self._state)
        numpy_random = sys.modules.get("numpy.random")
        if numpy_random is None:
            return
        generator = numpy_random.mtrand._rand._bit_generator
        # Seeding takes its `_seed_seq` away.
        if isinstance(generator, numpy_random.MT19937) and generator._seed_seq is not None:
            generator.state = numpy_random.MT19937().state
