"""Shortening values so that the part that matters stays."""

from collections.abc import Collection
from os.path import commonprefix

from studio.domain.text import clip
from studio.domain.values import ABSENT, Json, brief, dumps, identity

_VALUE_LENGTHS = (160, 80, 48, 32, 20)
_CONTEXT = 20


def gist(value: Json, length: int = 80, telling: Collection[str] = ()) -> str:
    """Like `brief`, but keeps what matters in an object.

    An object gives up the ends of its long values first, and then the keys of its texts.
    Its `telling` keys move to the front.
    """
    if not isinstance(value, dict):
        return brief(value, length)
    whole = dumps(value)
    if len(whole) <= length:
        return whole
    keys = sorted(value, key=lambda key: key not in telling)[:length]
    for most in _VALUE_LENGTHS:
        if most < length:
            fields = ", ".join(f"{dumps(key)}: {gist(value[key], most)}" for key in keys)
            if len(fields) + 2 <= length:
                return f"{{{fields}}}"
    most = max(_VALUE_LENGTHS[-1], length // max(1, len(keys)) - 4)
    values = []
    for key in keys:
        says_nothing_alone = isinstance(value[key], int | float | None)
        name = f"{key}: " if says_nothing_alone else ""
        values.append(name + gist(value[key], most))
    return clip(f"{{…{', '.join(values)}}}", length)


def first_difference(expected: Json, got: Json) -> tuple[list[str], Json, Json]:
    """The path to the first place where two values differ, and what each has there."""
    if isinstance(expected, list) and isinstance(got, list):
        expected = dict(enumerate(expected))
        got = dict(enumerate(got))
    if isinstance(expected, dict) and isinstance(got, dict):
        for key in expected | got:
            left = expected.get(key, ABSENT)
            right = got.get(key, ABSENT)
            if identity(left) != identity(right):
                path, left, right = first_difference(left, right)
                return [str(key), *path], left, right
    return [], expected, got


def from_difference(expected: str, got: str, length: int, ignore_case: bool = False) -> tuple[str, str]:
    """Two texts, without their common start where that would push their difference past `length`."""
    texts = [expected, got]
    if ignore_case:
        texts = [expected.lower(), got.lower()]
    same = len(commonprefix(texts))
    if same < length - _CONTEXT or texts[0] == texts[1]:
        return expected, got
    start = same - _CONTEXT
    return f"…{expected[start:]}", f"…{got[start:]}"
