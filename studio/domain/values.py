"""JSON values: decoding, equality, dotted paths, and display that keeps the part that matters."""

import re
import unicodedata
from collections.abc import Collection, Hashable
from os.path import commonprefix
from typing import Any

import msgspec

from studio.domain import limits
from studio.domain.text import clip, without_half_characters
from studio.inside.values import ABSENT as ABSENT
from studio.inside.values import lookup as lookup

Json = Any
encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_FENCE = re.compile(r"(```|~~~)[`~]*[ \t]*(?:json\w*|javascript|js|text)?", re.IGNORECASE)

_VALUE_LENGTHS = (160, 80, 48, 32, 20)
_CONTEXT = 20


def _as_characters(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="replace")


def mend_json(text: str | bytes) -> str:
    """JSON text with U+FFFD for each half of a character, whether escaped or not."""
    if isinstance(text, bytes):
        text = _as_characters(text)
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], without_half_characters(text))


def _decode_or_mend(text: str | bytes) -> Json:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return _decode(mend_json(text))


def decode(text: str | bytes) -> Json:
    """Strict JSON, except that half a character becomes U+FFFD. Raises ValueError."""
    try:
        value = _decode_or_mend(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if data.count(b"{") + data.count(b"[") > limits.NESTING and too_deep(value):
        raise ValueError(f"nested more than {limits.NESTING} levels deep")
    return value


def decode_fenced(text: str) -> Json:
    """The JSON in the text's one Markdown fence. Raises ValueError."""
    opening = _FENCE.search(text)
    if opening is None:
        raise ValueError("there is no fence")
    inside = text[opening.end() :].rpartition(opening[1])[0]
    return decode(inside.rstrip("`~"))


def too_deep(value: Json) -> bool:
    """Whether the value is nested past the limit. It goes level by level, since recursion could overflow."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        children: list[Json] = []
        for parent in level:
            if isinstance(parent, dict):
                children += parent.values()
            elif isinstance(parent, list):
                children += parent
        if not children:
            return False
        level = children
    return True


class _Versioned(msgspec.Struct):
    """The one field that every version of a file has."""

    version: int


def format_version(text: str) -> int:
    """Read first, since a newer format may fit nothing else that is known. Raises msgspec.DecodeError."""
    return msgspec.json.decode(text, type=_Versioned).version


def dumps(value: Json) -> str:
    """JSON on one line, with a space after each comma and colon."""
    return msgspec.json.format(encode(value), indent=0).decode()


def pretty(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=2).decode()


def as_text(value: Json) -> str:
    """How a value reaches a model: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)


def brief(value: Json, length: int = 80) -> str:
    """A value on one short line, for a message."""
    if value is ABSENT:
        return "absent"
    if isinstance(value, str):
        return '"' + clip(value[: length + 1].replace("\n", "\\n"), length) + '"'
    return clip(dumps(value), length)


def identity(value: Json) -> Hashable:
    """Equal for equal JSON values: 1 and 1.0, and objects in any key order, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset([(key, identity(child)) for key, child in value.items()])
    if isinstance(value, list):
        return ("list", *map(identity, value))
    return ("bool", value) if isinstance(value, bool) else value


def composed(value: Json) -> Json:
    """With all its text in Unicode's NFC, under which arguments compare."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict):
        return {composed(key): composed(child) for key, child in value.items()}
    if isinstance(value, list):
        return [composed(child) for child in value]
    return value


def without(fields: dict[str, Json], *keys: str) -> dict[str, Json]:
    """A copy that lacks these keys. The others keep their order."""
    return {key: value for key, value in fields.items() if key not in keys}


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _with_all_keys(value: dict[str, Json], keys: list[str], length: int) -> str | None:
    """The object with the ends of its long values cut off. None if even that is too long."""
    for most in _VALUE_LENGTHS:
        if most < length:
            fields = ", ".join(f"{dumps(key)}: {gist(value[key], most)}" for key in keys)
            if len(fields) + 2 <= length:
                return f"{{{fields}}}"
    return None


def gist(value: Json, length: int = 80) -> str:
    """Like `brief`, but an object gives up the ends of its long values first, and then its last fields."""
    if not isinstance(value, dict):
        return brief(value, length)
    whole = dumps(value)
    if len(whole) <= length:
        return whole
    keys = list(value)[:length]
    if shortened := _with_all_keys(value, keys, length):
        return shortened
    fields: list[str] = []
    for key in keys:
        field = f"{dumps(key)}: {gist(value[key], _VALUE_LENGTHS[-1])}"
        if len(", ".join([*fields, field, "{…}"])) > length:
            break
        fields.append(field)
    return f"{{{', '.join([*fields, '…'])}}}"


def glance(value: Json, length: int, telling: Collection[str]) -> str:
    """For a narrow pane: like `gist`, but the `telling` keys come first, and texts lose their keys before any goes."""
    if not isinstance(value, dict) or len(dumps(value)) <= length:
        return gist(value, length)
    keys = sorted(value, key=lambda key: key not in telling)[:length]
    if shortened := _with_all_keys(value, keys, length):
        return shortened
    most = max(_VALUE_LENGTHS[-1], length // max(1, len(keys)) - 4)
    values = []
    for key in keys:
        says_nothing_alone = isinstance(value[key], int | float | None)
        name = f"{key}: " if says_nothing_alone else ""
        values.append(name + glance(value[key], most, ()))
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
