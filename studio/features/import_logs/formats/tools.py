"""Reads the definitions of tools, in any format, as Chat Completions functions."""

from studio.domain.values import Json, brief
from studio.features.import_logs.formats.entries import Unreadable, first, unpacked
from studio.wire.google.schemas import as_json_schema
from studio.wire.google.spelling import list_of

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_GROUP_KEYS = ("functionDeclarations", "function_declarations", "tools")


def _schema(function: dict[str, Json]) -> Json:
    schema = unpacked(first(function, *_SCHEMA_KEYS, "params_json_schema"))
    if not isinstance(schema, dict):
        return None
    if "type" not in schema:
        schema = first(schema, "json", "jsonSchema") or schema
    if schema.get("type") == "OBJECT":
        return as_json_schema(schema)
    if "_def" in schema or "def" in schema or "~standard" in schema:
        return None  # A Zod object, of which JSON keeps too little.
    return schema


def _functions(tools: Json) -> list[dict[str, Json]]:
    """Tools that the provider runs have no name, and so no definition."""
    tools = unpacked(tools or None)
    if isinstance(tools, dict) and "name" not in tools and all(isinstance(each, dict) for each in tools.values()):
        return [{"name": name, **tool} for name, tool in tools.items()]
    functions = []
    for tool in map(unpacked, list_of(tools)):
        if isinstance(tool, str):
            functions.append({"name": tool})
        elif group := first(tool, *_GROUP_KEYS):
            functions += _functions(group)
        else:
            functions.append(first(tool, "function", "toolSpec", "custom") or tool)
    return [function for function in functions if function.get("name")]


def read_tools(tools: Json) -> dict[str, Json]:
    """Raises Unreadable."""
    definitions = {}
    try:
        for function in _functions(tools):
            fields = {
                "name": str(function["name"]),
                "description": function.get("description"),
                "parameters": _schema(function),
                "annotations": function.get("annotations"),
            }
            definitions[fields["name"]] = {key: value for key, value in fields.items() if value is not None}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Unreadable(f"its tools are in no known format: {brief(tools)}") from None
    return definitions
