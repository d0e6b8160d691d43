"""Whether a text matches what a user wrote.

Plain text compares as a person reads it, so spellings that look alike are equal. Regular expressions are in Python's
dialect, and run under a time limit.
"""

import re
import signal
import threading
import unicodedata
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

_INVISIBLE = (
    "\xad\u034f\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
# Chosen one by one, since Unicode's own compatibility form also turns 10² into 102.
_SPELLINGS = {
    "": _INVISIBLE,
    "'": "‘’‚‛ʼ′",
    '"': "“”„‟″",
    "-": "‐‑‒–—―−﹘﹣",
    " ": "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "\n": "\x85\u2028\u2029",
    "...": "…",
}
_LOOKALIKES = {ord(variant): usual for usual, variants in _SPELLINGS.items() for variant in variants}
_LOOKALIKES |= {ord(letter): unicodedata.normalize("NFKC", letter) for letter in "ﬀﬁﬂﬃﬄﬅﬆĲĳµ"}
_WIDTHS = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFEF)}
_BLANK_GLYPHS = "\u034f\u115f\u1160\u2800\u3164\ufe0e\ufe0f\uffa0"


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return all(
        character.isspace() or character in _BLANK_GLYPHS or unicodedata.category(character) in ("Cc", "Cf")
        for character in text
    )


def as_read(text: str, *, ignore_case: bool = True, ignore_width: bool = True) -> str:
    """One spelling for all texts that read the same."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text.lower() if ignore_case else text
    if ignore_width:
        text = text.translate(_WIDTHS)
    text = text.translate(_LOOKALIKES)
    if ignore_case:
        # The Turkish İ folds to an i with a second dot.
        text = unicodedata.normalize("NFD", text).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFC", text)


def find_as_read(wanted: str, text: str, *, ignore_case: bool = True) -> int | None:
    """About where `text` holds `wanted`, if it does."""
    if wanted.isascii() or any(character.isalnum() for character in wanted):
        position = as_read(text, ignore_case=ignore_case).find(as_read(wanted, ignore_case=ignore_case))
    else:
        # Whoever looks for an em dash alone means that very mark, and not every hyphen.
        position = unicodedata.normalize("NFC", text).find(unicodedata.normalize("NFC", wanted))
    return position if position >= 0 else None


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
