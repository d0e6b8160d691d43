"""The numbers that an answer took from what the agent was told."""

import re

from studio.domain.events import Turn
from studio.domain.values import as_text
from studio.features.audit.wrong_values import next_digit

_NUMBER = re.compile(r"(?<![A-Za-z_0-9])[0-9]+(?:[.,:-][0-9]+)*")
"""An amount, a time or a date."""
_LIST_MARKER = re.compile(r"^[\s#*]*[0-9]+[.)]\s", re.MULTILINE)
_FIRST_GROUP_END = re.compile("[0-9](?![0-9])")


def _value(number: str) -> float | str:
    """Equal for `1,200.0` and `1200`."""
    try:
        return float(number.replace(",", ""))
    except ValueError:
        return number


def wrong_number(number: str) -> str:
    return _FIRST_GROUP_END.sub(lambda digit: next_digit(digit[0]), number, count=1)


def replace_number(text: str, number: str, wrong: str) -> str:
    """Wherever the text gives that number, however it is written."""
    value = _value(number)
    return _NUMBER.sub(lambda found: wrong if _value(found[0]) == value else found[0], text)


class KnownNumbers:
    """Those in the inputs and the tool results of a conversation so far."""

    def __init__(self) -> None:
        self._values: set[float | str] = set()

    def learn(self, turn: Turn) -> None:
        for text in (turn.input, *(as_text(call.result) for call in turn.calls.values())):
            self._values.update(map(_value, set(_NUMBER.findall(text))))

    def quoted_in(self, answer: str) -> list[str]:
        """Each once, as the answer first writes it."""
        quoted: dict[float | str, str] = {}
        for number in _NUMBER.findall(_LIST_MARKER.sub("", answer)):
            if _value(number) in self._values:
                quoted.setdefault(_value(number), number)
        return list(quoted.values())
