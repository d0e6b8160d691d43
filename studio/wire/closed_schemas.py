"""A provider holds a model only to a schema whose objects are closed, which would change what some schemas mean."""

from collections.abc import Iterator

from studio.domain.values import Json, without

_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_BRANCHES = ("anyOf", "oneOf", "allOf")
_INNER_SCHEMAS = ("items", "prefixItems", *_BRANCHES)
_SAY_WHAT_FITS = ("type", "properties", "enum", "const", "$ref", "required", *_BRANCHES)


def parts_of_schema(schema: Json, name: str = "the schema") -> Iterator[tuple[str, dict[str, Json]]]:
    """The schema and each one inside it, with what to call it in a message."""
    if isinstance(schema, list):
        for each in schema:
            yield from parts_of_schema(each, name)
    elif schema is True:
        yield name, {}
    elif isinstance(schema, dict):
        yield name, schema
        for key in _NAMED_SCHEMAS:
            for inner_name, inner in (schema.get(key) or {}).items():
                yield from parts_of_schema(inner, f"`{inner_name}`")
        for key in _INNER_SCHEMAS:
            yield from parts_of_schema(schema.get(key), name)


def has_type(schema: dict[str, Json], kind: str) -> bool:
    stated = schema.get("type")
    return kind in stated if isinstance(stated, list) else stated == kind


def is_object(schema: dict[str, Json]) -> bool:
    return has_type(schema, "object") or "properties" in schema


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
        return sum(isinstance(each, dict) and (is_object(each) or "$ref" in each) for each in schema.get(key, ()))

    return is_object(schema) + ("$ref" in schema) + count("allOf") + bool(count("anyOf") + count("oneOf")) > 1


def why_not_closed(schema: Json) -> str | None:
    """What closing the schema's objects would take away, if anything."""
    for name, part in parts_of_schema(schema):
        if not any(key in part for key in _SAY_WHAT_FITS):
            return f"{name} has no `type`"
        if _joins_objects(part):
            return f"{name} joins several objects"
        if not is_object(part):
            continue
        for required in part.get("required") or ():
            if required not in part.get("properties", {}):
                return f"`{required}` is required, but is not among the `properties`"
        if _takes_any_keys(part):
            return f"{name} takes keys that are not among its `properties`"
    return None


def of_arguments(schema: Json) -> Json:
    """A tool whose schema lists no properties takes no arguments, as MCP servers write it."""
    return {"properties": {}, **schema} if has_type(schema, "object") else schema


def is_recursive(schema: Json) -> bool:
    def leads_back(part: Json, seen: tuple[str, ...]) -> bool:
        body = without(part, "$defs", "definitions")
        for reference in {each["$ref"] for _, each in parts_of_schema(body) if "$ref" in each}:
            target = schema
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, dict) else None
            if reference in seen or (isinstance(target, dict) and leads_back(target, (*seen, reference))):
                return True
        return False

    return isinstance(schema, dict) and leads_back(schema, ("#",))
