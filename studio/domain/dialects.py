"""Turns the dialects in which tools write schemas into standard JSON Schema, for validation alone."""

import re
from collections.abc import Callable
from functools import cache

import jsonschema_rs

from studio.domain.problems import Invalid, KeyPath
from studio.domain.values import Json, brief

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_HOLD_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MAY_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "not", "const")

_PATTERN_PIECE = re.compile(r"\\[pPux]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|\{,\d+\}|[{}]", re.DOTALL)
_CLASS_PIECE = re.compile(r"\\[pP]\{[^}]*\}|\\.|.", re.DOTALL)
_CLASS_ESCAPE = re.compile(r"\\[dDsSwWpP]")
_RESPELLED = {"{": r"\{", "}": r"\}", r"\<": "<", r"\>": ">", r"\Z": "$"}


def _standard_class(written: str) -> str:
    """In JavaScript, a hyphen beside a class such as \\w is a hyphen, and no range."""
    pieces = _CLASS_PIECE.findall(written)
    for index, piece in enumerate(pieces):
        if piece == "-" and (_CLASS_ESCAPE.match(pieces[index - 1]) or _CLASS_ESCAPE.match(pieces[index + 1])):
            pieces[index] = r"\-"
    return "".join(pieces)


def _standard_piece(piece: re.Match[str]) -> str:
    if piece[0].startswith("["):
        return _standard_class(piece[0])
    return _RESPELLED.get(piece[0], piece[0])


def _standard_pattern(pattern: str) -> str:
    """Respells what JavaScript and Python accept in a pattern but the validator would refuse or misread."""
    return _PATTERN_PIECE.sub(_standard_piece, pattern)


def _standard_type(written: Json, path: KeyPath) -> Json:
    if isinstance(written, list):
        return [_standard_type(each, path) for each in written]
    if isinstance(written, str) and written.lower() in _TYPES:
        return written.lower()
    raise Invalid(
        f"not a valid JSON Schema: unknown type {brief(written)}; "
        'a `type` is object, array, string, number, integer, boolean or "null" (in quotes)',
        *path,
    )


def _allow_null(node: dict[str, Json]) -> None:
    """Rewrites a schema in place so that it also takes null, as OpenAPI's `nullable` asks."""
    if "type" in node:
        types = node["type"]
        if not isinstance(types, list):
            types = [types]
        if "null" not in types:
            node["type"] = [*types, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    strict_part = {key: node.pop(key) for key in _MAY_REFUSE_NULL if key in node}
    if strict_part:
        node["anyOf"] = [strict_part, {"type": "null"}]


def standard_schema(written: Json, path: KeyPath = ()) -> Json:
    """A copy without OpenAPI's, Gemini's and JavaScript's spellings. Raises Invalid for an unknown type."""
    if isinstance(written, list):
        return [standard_schema(each, (*path, index)) for index, each in enumerate(written)]
    if not isinstance(written, dict):
        return written
    node = dict(written)
    for key, value in written.items():
        if key in _HOLD_SCHEMAS:
            node[key] = standard_schema(value, (*path, key))
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            node[key] = {name: standard_schema(child, (*path, key, name)) for name, child in value.items()}
        elif key == "type":
            node[key] = _standard_type(value, (*path, key))
        elif key == "pattern" and isinstance(value, str):
            node[key] = _standard_pattern(value)
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            node[key] = int(value)  # Gemini writes these as text.
    if isinstance(node.get("patternProperties"), dict):
        node["patternProperties"] = {_standard_pattern(key): child for key, child in node["patternProperties"].items()}
    if node.get("nullable") is True:
        _allow_null(node)
    return node


@cache
def _format_test(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid


def _is_uuid(text: str) -> bool:
    return _format_test("uuid")(text)


def _is_duration(text: str) -> bool:
    """Also accepts a fraction of a second."""
    return _format_test("duration")(re.sub(r"\.\d+S\Z", "S", text))


def _with_optional_offset(name: str) -> Callable[[str], bool]:
    """Makes a test of that format which also accepts a time without its offset or its seconds."""
    return lambda text: any(_format_test(name)(text + ending) for ending in ("", "Z", ":00Z"))


def format_tests(schema: dict[str, Json]) -> dict[str, Callable[[str], bool]]:
    """For the formats that older drafts lack, and those that pydantic means differently."""
    tests: dict[str, Callable[[str], bool]] = {"duration": _is_duration}
    for name in ("uuid", "uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8"):
        tests[name] = _is_uuid
    if "$schema" not in schema:
        # pydantic names no draft, and its datetime and time take a local time.
        for name in ("date-time", "time"):
            tests[name] = _with_optional_offset(name)
    return tests
