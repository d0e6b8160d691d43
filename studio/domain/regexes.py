"""Users' regular expressions: Python's dialect, under a time limit."""

import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from studio.domain import limits
from studio.domain.fields import Words
from studio.domain.problems import Invalid, StudioError
from studio.domain.scalars import Cell
from studio.domain.text import clip
from studio.domain.values import Json


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern)


def _compiles(pattern: str) -> str:
    try:
        _compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"not a valid regular expression: {error}") from None
    return pattern


def _with_row_escaped(value: Json) -> Json:
    return value.in_regex if type(value) is Cell else value


Regex = Annotated[Words, BeforeValidator(_with_row_escaped), AfterValidator(_compiles)]


def _give_up(*_: object) -> None:
    raise TimeoutError


@contextmanager
def _time_limit() -> Iterator[None]:
    """`re` has no timeout, but it heeds signals. This timer counts processor time, so a busy machine cannot trip it."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, limits.REGEX_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def regex_matches(pattern: str, text: str, *, whole: bool = False) -> bool:
    """Searches the text, or with `whole` matches all of it. Raises StudioError past the time limit."""
    compiled = _compile(pattern)
    try:
        with _time_limit():
            if whole:
                return compiled.fullmatch(text) is not None
            return compiled.search(text) is not None
    except (TimeoutError, MemoryError):
        raise StudioError(
            f"the regular expression /{clip(pattern)}/ ran for more than {limits.REGEX_SECONDS:g} s. "
            "Look for nested repeats such as (a+)+"
        ) from None
