"""JSON values: equality, dotted paths and display."""

from collections.abc import Hashable
from typing import Any, Final

import msgspec

from studio.domain import limits
from studio.domain.text import clip

Json = Any
ABSENT: Final = object()
encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def decode(text: str | bytes) -> Json:
    """Strict JSON. Raises ValueError."""
    try:
        value = _decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if data.count(b"{") + data.count(b"[") > limits.NESTING and too_deep(value):
        raise ValueError(f"nested more than {limits.NESTING} levels deep")
    return value


def too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True


class _Versioned(msgspec.Struct):
    version: int


def format_version(text: str) -> int:
    """Read first, since a newer format may fit nothing else that is known. Raises msgspec.DecodeError."""
    return msgspec.json.decode(text, type=_Versioned).version


def dumps(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=0).decode()


def pretty(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=2).decode()


def as_text(value: Json) -> str:
    """How a value reaches a model: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)


def brief(value: Json, length: int = 80) -> str:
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


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def lookup(value: Json, path: str) -> Json:
    """Follows a dotted path through objects and lists. A key that itself holds dots wins."""
    if isinstance(value, dict) and path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    if isinstance(value, list):
        if head.isdecimal() and int(head) < len(value):
            return lookup(value[int(head)], rest) if dot else value[int(head)]
    elif isinstance(value, dict) and dot:
        for key, child in value.items():
            if path.startswith(f"{key}.") and (found := lookup(child, path[len(key) + 1 :])) is not ABSENT:
                return found
    return ABSENT
