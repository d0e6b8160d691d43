"""How long a provider asks to be left alone, from the headers or the body of its error."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress

# Google's RetryInfo and OpenRouter's metadata. The quotes are escaped where one error is wrapped in another.
_DELAY_FIELD = re.compile(r'"(?:retryDelay|retry_after_seconds|retry_after)\\*":\s*\\*"?(\d+(?:\.\d+)?)')
_DELAY_IN_WORDS = re.compile(r"(?i)(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+)+)")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)")
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def _from_headers(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _from_body(body: str) -> float | None:
    """The longest that it names, since Google rounds its field down and gives the exact time in words."""
    waits = [float(seconds) for seconds in _DELAY_FIELD.findall(body)]
    for words in _DELAY_IN_WORDS.findall(body):
        if amounts := _AMOUNT.findall(words.lower()):
            waits.append(sum(float(number) * _SECONDS_IN[unit] for number, unit in amounts))
    return max(waits, default=None)


def asked_wait(headers: Mapping[str, str], body: str) -> float | None:
    """In seconds."""
    wait = _from_headers(headers)
    if wait is None:
        return _from_body(body)
    return wait
