"""Arguments, and numbers in an answer, that look right and are wrong."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from studio.domain.events import Turn
from studio.domain.problems import KeyPath
from studio.domain.schemas import Schema
from studio.domain.values import Json, as_text, composed, identity, is_number
from studio.editing.free_text import FreeText, dotted, leaves

_NUMBER = re.compile(r"(?<![A-Za-z_0-9])[0-9]+(?:[.,:-][0-9]+)*")
"""An amount, a time or a date."""
_LIST_MARKER = re.compile(r"^[\s#*]*[0-9]+[.)]\s", re.MULTILINE)
_FIRST_GROUP_END = re.compile("[0-9](?![0-9])")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LAST_DIGIT = re.compile(r"[0-9](?=[^0-9]*$)")
_LETTER = re.compile("[A-Za-z]")


def _value(number: str) -> float | str:
    """Equal for `1,200.0` and `1200`."""
    try:
        return float(number.replace(",", ""))
    except ValueError:
        return number


def wrong_number(number: str) -> str:
    return _FIRST_GROUP_END.sub(lambda digit: _next_digit(digit[0]), number, count=1)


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


class WrongArgument(NamedTuple):
    """A call's arguments with one value replaced."""

    args: Json
    path: str
    right: Json
    wrong: Json


def _next_digit(digit: str) -> str:
    """A neighbour of a digit, which is never 0."""
    if digit == "9":
        return "8"
    return str(int(digit) + 1)


def _declaration(schema: Schema | None, path: KeyPath) -> dict[str, Json]:
    """What the schema says of the value at `path`. Of a union, that is its first branch that is not null."""
    if schema is None:
        return {}
    node = schema.resolve(schema.standard)
    for key in path:
        child = node.get("items") if isinstance(key, int) else node.get("properties", {}).get(key)
        node = schema.resolve(child)
        branches = map(schema.resolve, node.get("anyOf") or node.get("oneOf") or ())
        node = next((branch for branch in branches if branch.get("type") != "null"), node)
    return node


def _name_of(path: KeyPath) -> str:
    return next(key for key in reversed(path) if isinstance(key, str))


def _next_letter(letter: re.Match[str]) -> str:
    return {"z": "a", "Z": "A"}.get(letter[0], chr(ord(letter[0]) + 1))


def _other_texts(text: str, name: str) -> Iterator[str]:
    if _DATE.match(text):
        with suppress(ValueError, OverflowError):
            yield str(date.fromisoformat(text[:10]) + timedelta(days=1)) + text[10:]
    if _LAST_DIGIT.search(text):
        yield _LAST_DIGIT.sub(lambda digit: _next_digit(digit[0]), text)
    if "@" in text:
        yield f"someone.else@{text.partition('@')[2]}"
    if not text.isupper():
        yield f"another {name}"
    yield _LETTER.sub(_next_letter, text)


def _other_values(value: Json, name: str, declaration: dict[str, Json]) -> Iterator[Json]:
    """The most plausible come first."""
    if "enum" in declaration:
        yield from declaration["enum"]
    elif isinstance(value, bool):
        yield not value
    elif is_number(value):
        step = declaration.get("multipleOf", 1)
        yield from (round(value + step, 9), round(value - step, 9), value / 2)
    elif isinstance(value, str):
        yield from _other_texts(value, name)


def _sample_leaves(value: Json, path: KeyPath) -> Iterator[tuple[KeyPath, Json]]:
    """Each scalar with its path. The last item of a list stands for all."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _sample_leaves(child, (*path, key))
    elif isinstance(value, list):
        if value:
            yield from _sample_leaves(value[-1], (*path, len(value) - 1))
    elif value is not None:
        yield path, value


def _with_value(holder: Json, path: KeyPath, value: Json) -> Json:
    if not path:
        return value
    copy = holder.copy()
    copy[path[0]] = _with_value(holder[path[0]], path[1:], value)
    return copy


def wrong_arguments(args: Json, schema: Schema | None) -> Iterator[WrongArgument]:
    """For each value that is surely no free text, the arguments with another that fits the schema."""
    if not isinstance(args, dict):
        return
    free_text = FreeText([args], schema)
    for path, right in _sample_leaves(args, ()):
        if free_text.may_be_at(path, right):
            continue
        for wrong in _other_values(right, _name_of(path), _declaration(schema, path)):
            if wrong is None or identity(composed(wrong)) == identity(composed(right)):
                continue
            changed = _with_value(args, path, wrong)
            if schema is None or not schema.violations(changed):
                yield WrongArgument(changed, dotted(path), right, wrong)
                break


def firm_arguments(args: Json, schema: Schema | None) -> dict[str, Json]:
    """The arguments of a call, by dotted path, less what may be free text."""
    if not isinstance(args, dict):
        return {}
    free_text = FreeText([args], schema)
    return {dotted(path): value for path, value in leaves(args) if not free_text.may_be_at(path, value)}
