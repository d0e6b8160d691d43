"""Users' regular expressions: Python's dialect, under a time limit."""

import re
import warnings
from typing import Annotated

from pydantic import AfterValidator

from studio.domain import limits
from studio.domain.fields import Words
from studio.domain.problems import Invalid, StudioError
from studio.domain.text import clip


def _compiles(pattern: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"not a valid regular expression: {error}") from None
    if any(int(count) > limits.REGEX_REPEATS for count in re.findall(r"(?<!\\)\{(\d+)[,}]", pattern)):
        raise Invalid(f"a regular expression may ask for at most {limits.REGEX_REPEATS:,} repeats")
    return pattern


Regex = Annotated[Words, AfterValidator(_compiles)]


def regex_matches(pattern: str, text: str, *, whole: bool = False) -> bool:
    import regex  # `re` has no timeout.

    try:
        return (regex.fullmatch if whole else regex.search)(pattern, text, timeout=limits.REGEX_SECONDS) is not None
    except (TimeoutError, MemoryError):
        raise StudioError(
            f"the regular expression /{clip(pattern)}/ ran for more than {limits.REGEX_SECONDS:g} s. "
            "Look for nested repeats such as (a+)+"
        ) from None
