"""The schemas that a provider can hold a model to, and what Anthropic and OpenAI each demand of them.

Their objects must be closed, which would change what some schemas mean.
"""

from collections.abc import Iterator

from studio.domain.values import Json, dumps, without
from studio.wire.accepted import accepted_by

_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_BRANCHES = ("anyOf", "oneOf", "allOf")
_INNER_SCHEMAS = ("items", "prefixItems", *_BRANCHES)
_SAY_WHAT_FITS = ("type", "properties", "enum", "const", "$ref", "required", *_BRANCHES)

# What Anthropic makes of each keyword.
_ENFORCED = ("type", "title", "description", "enum", "const", "default", "required", "$ref")
_LEFT_OUT = ("$schema", "$id", "additionalProperties")
_ENFORCED_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def _parts_of_schema(schema: Json, name: str = "the schema") -> Iterator[tuple[str, dict[str, Json]]]:
    """The schema and each one inside it, with what to call it in a message."""
    if isinstance(schema, list):
        for each in schema:
            yield from _parts_of_schema(each, name)
    elif schema is True:
        yield name, {}
    elif isinstance(schema, dict):
        yield name, schema
        for key in _NAMED_SCHEMAS:
            for inner_name, inner in (schema.get(key) or {}).items():
                yield from _parts_of_schema(inner, f"`{inner_name}`")
        for key in _INNER_SCHEMAS:
            yield from _parts_of_schema(schema.get(key), name)


def _has_type(schema: dict[str, Json], kind: str) -> bool:
    stated = schema.get("type")
    return kind in stated if isinstance(stated, list) else stated == kind


def _is_object(schema: dict[str, Json]) -> bool:
    return _has_type(schema, "object") or "properties" in schema


def _takes_any_keys(schema: dict[str, Json]) -> bool:
    others = schema.get("additionalProperties")
    if schema.get("patternProperties") or (others and others is not True):
        return True
    if others is False or schema.get("properties"):
        return False
    return others is not None or "properties" not in schema


def _joins_objects(schema: dict[str, Json]) -> bool:
    """Once closed, each of them would forbid the properties of the others."""

    def count(key: str) -> int:
        return sum(isinstance(each, dict) and (_is_object(each) or "$ref" in each) for each in schema.get(key, ()))

    return _is_object(schema) + ("$ref" in schema) + count("allOf") + bool(count("anyOf") + count("oneOf")) > 1


def _why_not_closed(schema: Json) -> str | None:
    """What closing the schema's objects would take away, if anything."""
    for name, part in _parts_of_schema(schema):
        if not any(key in part for key in _SAY_WHAT_FITS):
            return f"{name} has no `type`"
        if _joins_objects(part):
            return f"{name} joins several objects"
        if not _is_object(part):
            continue
        for required in part.get("required") or ():
            if required not in part.get("properties", {}):
                return f"`{required}` is required, but is not among the `properties`"
        if _takes_any_keys(part):
            return f"{name} takes keys that are not among its `properties`"
    return None


def of_arguments(schema: Json) -> Json:
    """A tool whose schema lists no properties takes no arguments, as MCP servers write it."""
    return {"properties": {}, **schema} if _has_type(schema, "object") else schema


def _is_recursive(schema: Json) -> bool:
    def leads_back(part: Json, seen: tuple[str, ...]) -> bool:
        body = without(part, "$defs", "definitions")
        for reference in {each["$ref"] for _, each in _parts_of_schema(body) if "$ref" in each}:
            target = schema
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, dict) else None
            if reference in seen or (isinstance(target, dict) and leads_back(target, (*seen, reference))):
                return True
        return False

    return isinstance(schema, dict) and leads_back(schema, ("#",))


def why_not_enforceable(schema: Json, model: str) -> str | None:
    """What keeps Anthropic from holding this model to the schema, if anything."""
    if not accepted_by("anthropic", model).schema:
        return "the model takes none"
    return "it refers to itself" if _is_recursive(schema) else _why_not_closed(schema)


def enforceable(schema: Json) -> Json:
    """For Anthropic. Objects are closed, and a rule that it would refuse moves into the description."""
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
        elif key in _ENFORCED or (key == "format" and value in _ENFORCED_FORMATS):
            kept[key] = value
        elif key not in _LEFT_OUT:
            described[key] = value
    if _is_object(schema):
        kept["additionalProperties"] = False
    if described:
        kept["description"] = f"{kept.get('description', '')} It must also fit {dumps(described)}".lstrip()
    return kept


def _can_always_be_given(schema: Json) -> bool:
    """A model that must give this property can still say that it has no value for it."""
    if not isinstance(schema, dict):
        return False
    return "default" in schema or _has_type(schema, "null") or any(map(_can_always_be_given, schema.get("anyOf", ())))


def why_not_strict(schema: Json) -> str | None:
    """What keeps OpenAI from holding a model to the schema, if anything."""
    if why := _why_not_closed(schema):
        return why
    for _, part in _parts_of_schema(schema):
        for name, inner in part.get("properties", {}).items():
            if name not in part.get("required", ()) and not _can_always_be_given(inner):
                return f"`{name}` is optional, and has neither a `default` nor the type `null`"
    return None


def close_if_strict(holder: dict[str, Json], key: str) -> None:
    """For OpenAI. Changes the schema at `key` of a function or an output format, unless it would lose its meaning."""
    if not holder.get("strict"):
        return
    if why_not_strict(of_arguments(holder[key]) if key == "parameters" else holder[key]):
        return
    for _, part in list(_parts_of_schema(holder[key])):
        if _is_object(part):
            part["required"] = list(dict.fromkeys([*part.get("required", ()), *part.setdefault("properties", {})]))
            part["additionalProperties"] = False
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
            part.pop("discriminator", None)
        if "default" in part and part["default"] is None:
            del part["default"]
