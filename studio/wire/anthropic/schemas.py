"""The part of JSON Schema that the API can hold a model to."""

from studio.domain.values import Json, dumps
from studio.wire.accepted import accepted_by
from studio.wire.closed_schemas import is_object, is_recursive, why_not_closed

_KEPT = ("type", "title", "description", "enum", "const", "default", "required", "$ref")
_LEFT_OUT = ("$schema", "$id", "additionalProperties")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def why_not_enforceable(schema: Json, model: str) -> str | None:
    if not accepted_by("anthropic", model).schema:
        return "the model takes none"
    return "it refers to itself" if is_recursive(schema) else why_not_closed(schema)


def enforceable(schema: Json) -> Json:
    """Objects are closed, and a rule that the API would refuse moves into the description."""
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Json] = {}
    described = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            kept[key] = {name: enforceable(child) for name, child in value.items()}
        elif key in ("anyOf", "oneOf"):
            kept["anyOf"] = [enforceable(child) for child in value]
        elif key == "allOf":
            kept[key] = [enforceable(child) for child in value]
        elif key == "items":
            kept[key] = enforceable(value)
        elif key in _KEPT or (key == "format" and value in _FORMATS):
            kept[key] = value
        elif key not in _LEFT_OUT:
            described[key] = value
    if is_object(schema):
        kept["additionalProperties"] = False
    if described:
        kept["description"] = f"{kept.get('description', '')} It must also fit {dumps(described)}".lstrip()
    return kept
