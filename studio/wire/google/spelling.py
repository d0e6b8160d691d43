"""How the API spells things.

It takes each field in camel case or in snake case, a lone item in place of a list, and schemas in a dialect of its own.
"""

import re
from collections.abc import Callable

from studio.domain.values import Json

_UNDERSCORE = re.compile(r"_([a-z])")

_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_INNER_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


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


def _rewritten(schema: Json, rewrite: Callable[[dict[str, Json]], dict[str, Json]]) -> Json:
    """Applies `rewrite` to a schema and to each one inside it. `rewrite` must give a new object."""
    if isinstance(schema, list):
        return [_rewritten(each, rewrite) for each in schema]
    if not isinstance(schema, dict):
        return schema
    node = rewrite(schema)
    for key, value in node.items():
        if key in _INNER_SCHEMAS:
            node[key] = _rewritten(value, rewrite)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            node[key] = {name: _rewritten(each, rewrite) for name, each in value.items()}
    return node


def _from_openapi(schema: dict[str, Json]) -> dict[str, Json]:
    node = fields_of(schema)
    node.pop("propertyOrdering", None)
    if "defs" in node:
        node["$defs"] = node.pop("defs")
    if "ref" in node:
        node["$ref"] = node.pop("ref").replace("#/defs/", "#/$defs/")
    for key in node.keys() & _COUNTS:
        node[key] = int(node[key])  # The API writes 64-bit numbers as text.
    if isinstance(node.get("type"), str):
        node["type"] = node["type"].lower()
    if node.get("type") == "type_unspecified":
        del node["type"]
    if node.pop("nullable", False):
        _allow_null(node)
    return node


def _allow_null(node: dict[str, Json]) -> None:
    if isinstance(node.get("type"), str) and node["type"] != "null":
        node["type"] = [node["type"], "null"]
    if "enum" in node:
        node["enum"] = [*node["enum"], None]
    if "anyOf" in node:
        node["anyOf"] = [*node["anyOf"], {"type": "null"}]


def as_json_schema(schema: Json) -> Json:
    """From the API's own dialect, which has upper-case types and `nullable`."""
    return _rewritten(schema, _from_openapi)


def _const_as_enum(schema: dict[str, Json]) -> dict[str, Json]:
    node = dict(schema)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    return node


def as_response_schema(schema: Json) -> Json:
    """`responseJsonSchema` does not know `const`."""
    return _rewritten(schema, _const_as_enum)
