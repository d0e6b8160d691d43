"""The API takes each field in camel case or in snake case, and a lone item in place of a list."""

import re

from studio.domain.values import Json

_UNDERSCORE = re.compile(r"_([a-z])")


def camel(name: str) -> str:
    return _UNDERSCORE.sub(lambda match: match[1].upper(), name)


def fields_of(value: Json) -> dict[str, Json]:
    """An object's fields that are set, in camel case. Their values stay as they are, since they may be data."""
    return {camel(key): child for key, child in (value or {}).items() if child is not None}


def camel_throughout(value: Json) -> Json:
    """For settings, in which every key is the API's own."""
    if isinstance(value, list):
        return [camel_throughout(child) for child in value]
    if isinstance(value, dict):
        return {key: camel_throughout(child) for key, child in fields_of(value).items()}
    return value


def list_of(value: Json) -> list[Json]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def parts_of(content: Json) -> list[dict[str, Json]]:
    return [fields_of(part) for part in list_of((content or {}).get("parts"))]
