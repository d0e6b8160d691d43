"""Each conversation must draw as a new process would: the same numbers after a seed, and otherwise its own."""

import os
import random
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ...patching import Unbound
from ..modules import is_users, namespace_of

_PASSED_THROUGH = {"uuid", "secrets", "random", "numpy", "eval_studio"}
_SHARED: random.Random = random._inst


def _is_for_the_user() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _PASSED_THROUGH:
        frame = frame.f_back
    return frame is not None and is_users(frame.f_code.co_filename)


def _is_no_librarys_import() -> bool:
    """What a library draws as it is imported is its own affair. What it draws when it is called is the caller's."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return not frame or frame.f_globals.get("__name__") == "__main__" or is_users(frame.f_code.co_filename)


def _unseeded_numpy() -> Any:
    """NumPy's shared generator, if it is loaded and has no seed. Seeding takes its `_seed_seq` away."""
    shared = namespace_of("numpy.random.mtrand").get("_rand")
    return shared._bit_generator if shared and shared._bit_generator._seed_seq else None


class Randomness:
    def __init__(self) -> None:
        self._has_drawn = False
        self._unseeded: WeakKeyDictionary[random.Random, object] = WeakKeyDictionary({_SHARED: _SHARED.getstate()})
        """With the state that each began in."""
        self.remember()
        self._watch_seeds()
        for name in ("random", "getrandbits"):  # The shared generator's other methods are built on these.
            draw = self._watched(getattr(_SHARED, name), lambda: _SHARED in self._unseeded and _is_no_librarys_import())
            setattr(_SHARED, name, draw)
            setattr(random, name, draw)
        os.urandom = random._urandom = self._watched(os.urandom)  # type: ignore[attr-defined]
        os.getpid = self._watched(os.getpid)
        if not os.environ.get("STUDIO_NOW"):
            time.time = self._watched(time.time)
            time.time_ns = self._watched(time.time_ns)

    def _watched(self, source: Callable[..., Any], counts: Callable[[], bool] = _is_for_the_user) -> Callable[..., Any]:
        def note_and_draw(*args: Any) -> Any:
            if not self._has_drawn and counts():
                self._has_drawn = True
            return source(*args)

        return Unbound(note_and_draw)

    def _watch_seeds(self) -> None:
        seed = random.Random.seed

        def note_and_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self._has_drawn |= self._was_used(generator)
            self._unseeded.pop(generator, None)
            seed(generator, a, version)
            if a is None:
                self._unseeded[generator] = random.Random.getstate(generator)

        random.Random.seed = note_and_seed  # type: ignore[assignment, method-assign]
        random.seed = _SHARED.seed

    def _was_used(self, generator: random.Random) -> bool:
        if generator is _SHARED or generator not in self._unseeded:
            return False
        return random.Random.getstate(generator) != self._unseeded[generator]

    @property
    def has_drawn(self) -> bool:
        """Whether something was drawn, or read off the clock, that differs from one new process to the next."""
        if self._has_drawn or any(map(self._was_used, list(self._unseeded))):
            return True
        generator = _unseeded_numpy()
        if generator is None:
            return False
        return bool(any(generator.state["state"]["key"] != type(generator)(generator._seed_seq).state["state"]["key"]))

    def remember(self) -> None:
        """Python reseeds its shared generator in a fork, even one that had a seed."""
        self._shared_state = _SHARED.getstate()
        self._was_numpy_unseeded = _unseeded_numpy() is not None

    def renew(self) -> None:
        """In a process that goes on from the moment of `remember`."""
        _SHARED.setstate(self._shared_state)
        for generator in list(self._unseeded):
            del self._unseeded[generator]
            random.Random.seed(generator)
        if self._was_numpy_unseeded:
            shared = namespace_of("numpy.random.mtrand")["_rand"]
            shared.__init__(type(shared._bit_generator)())
