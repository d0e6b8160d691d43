"""Between JSON and users' own objects, and the error for what their code should not have given."""

from __future__ import annotations

import dataclasses
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final

ABSENT: Final = object()
LIKELY_MEANT = "$likelyMeant"
"""Beside the values that were read from a state: for each path that looks mistyped, the one that is there."""
_WRITTEN_AS_TEXT = {"Decimal", "UUID", "PurePath", "Fraction"}
_WRITTEN_AS_A_LIST = {"set", "frozenset", "deque"}


def lookup(value: Any, path: str) -> Any:
    """Follows a dotted path through objects and lists. A key that itself holds dots wins."""
    if isinstance(value, dict) and path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    if isinstance(value, list):
        if head.isdecimal() and int(head) < len(value):
            item = value[int(head)]
            return lookup(item, rest) if dot else item
    elif isinstance(value, dict) and dot:
        for key, child in value.items():
            if path.startswith(f"{key}."):
                inner = lookup(child, path[len(key) + 1 :])
                if inner is not ABSENT:
                    return inner
    return ABSENT


def _is_a_slip(written: str, key: str) -> bool:
    """One that is much longer is another word."""
    from difflib import SequenceMatcher

    one, other = (each.lower().replace("_", "").replace("-", "").strip() for each in (written, key))
    if abs(len(one) - len(other)) > 1:
        return False
    return sorted(one) == sorted(other) or SequenceMatcher(None, one, other).ratio() >= 0.8


def likely_meant(value: Any, path: str) -> str | None:
    """For a path that `value` lacks: its start, with a key that is there in place of one that looks like a typo.

    A key with a digit is taken for an id, which is absent while others like it are there.
    """
    parts = path.split(".")
    for count in reversed(range(len(parts))):
        parent = lookup(value, ".".join(parts[:count])) if count else value
        if parent is not ABSENT:
            keys = parent if isinstance(parent, dict) and not any(map(str.isdigit, parts[count])) else ()
            return next((".".join([*parts[:count], key]) for key in keys if _is_a_slip(parts[count], key)), None)
    return None


def _simpler(value: Any) -> Any:
    """One step towards JSON, spelt as Pydantic spells it. Classes go by name, so that none is imported for this."""
    classes = {each.__name__ for each in type(value).__mro__}
    if "BaseModel" in classes and hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if "Enum" in classes:
        return value.value
    if classes & {"date", "time"}:
        return value.isoformat().replace("+00:00", "Z")
    if "timedelta" in classes and "pydantic_core" not in sys.modules:
        return f"PT{value.total_seconds():g}S"
    if classes & _WRITTEN_AS_TEXT:
        return str(value)
    if classes & _WRITTEN_AS_A_LIST:
        return list(value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    # Its own types, such as a URL. It would use an iterator up.
    if "pydantic_core" in sys.modules and not hasattr(value, "__next__"):
        with suppress(ValueError):
            return sys.modules["pydantic_core"].to_jsonable_python(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _with_text_keys(value: Any, simpler: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {_key(key, simpler): _with_text_keys(child, simpler) for key, child in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_text_keys(item, simpler) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    return _with_text_keys(simpler(value), simpler)


def _key(key: Any, simpler: Callable[[Any], Any]) -> Any:
    plain = _with_text_keys(key, simpler)
    return ",".join(map(str, plain)) if isinstance(plain, list) else plain


def as_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """A copy that holds only JSON's types. Raises ValueError for an object that has no such form and no `fallback`."""

    def simpler(each: Any) -> Any:
        try:
            return _simpler(each)
        except (TypeError, ValueError):
            if fallback is None:
                raise
            return fallback(each)

    try:
        try:
            text = json.dumps(value, default=simpler)
        except TypeError:  # `json` takes no date or enum as a key, and going through all keys first is slow.
            text = json.dumps(_with_text_keys(value, simpler))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return json.loads(text, parse_constant=lambda name: None)


class Misuse(Exception):
    """Users' code ran, but is not or did not give what it should."""


def jsonable(value: Any) -> Any:
    try:
        return as_json(value)
    except ValueError as error:
        raise Misuse(f"gave something that is not JSON data: {error}") from None


def _built(value: Any, declared: Any) -> Any:
    """For the types that Pydantic does not know, and for a project that lacks it. Raises for what does not fit."""
    from typing import get_args, get_origin, get_type_hints

    origin = get_origin(declared)
    parts = get_args(declared)
    if value is None or declared is Any:
        return value
    if getattr(origin, "__name__", "") in ("Union", "UnionType", "Annotated") or repr(origin) == "typing.Union":
        for part in parts:
            with suppress(Exception):
                return _built(value, part)
        return value
    if isinstance(value, list) and origin is not None and parts:
        kinds = parts if origin is tuple and Ellipsis not in parts else parts[:1] * len(value)
        items = [_built(item, kinds[index]) for index, item in enumerate(value)]
        return origin(items) if origin in (tuple, set, frozenset) else items
    if isinstance(value, dict) and len(parts) == 2:
        return {key: _built(child, parts[1]) for key, child in value.items()}
    if not inspect.isclass(declared) or issubclass(declared, dict) or isinstance(value, declared):
        return value
    if isinstance(value, dict) and declared.__module__ != "builtins":
        hints = get_type_hints(declared) or get_type_hints(declared.__init__)
        return declared(**{key: _built(child, hints.get(key, Any)) for key, child in value.items()})
    if hasattr(declared, "fromisoformat"):
        return declared.fromisoformat(value.replace("Z", "+00:00"))
    classes = {each.__name__ for each in declared.__mro__}
    make: Any = declared
    if classes & _WRITTEN_AS_TEXT:
        return make(str(value))
    if "Enum" in classes or (declared, type(value)) in ((float, int), (tuple, list), (set, list)):
        return make(value)
    raise TypeError(f"{value!r} is no {declared.__name__}")


def as_returned(result: Any, returns: Any) -> Any:
    """A mock's JSON as the real tool would return it, so that the agent's code finds its own classes."""
    if returns is str and not isinstance(result, str):
        return json.dumps(result, ensure_ascii=False)
    if returns is Any or returns is str:
        return result
    with suppress(Exception):
        from pydantic import TypeAdapter

        return TypeAdapter(returns).validate_python(result)
    with suppress(Exception):  # A mock that does not fit the type reaches the agent as it is written.
        return _built(result, returns)
    return result
