"""Garbage collection, tuned for the studio's own processes."""

import atexit
import gc


def collect_less() -> None:
    """Imports and results are many small objects that live on. By default they are scanned over and over."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def collect_in_small_steps() -> None:
    """For the UI once it is up: one large collection would hold up a key press."""
    gc.freeze()
    gc.set_threshold(2_000)
