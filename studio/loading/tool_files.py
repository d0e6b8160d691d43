"""Reads an agent's tools from a file: an MCP `tools/list` result, or a list of function definitions."""

from studio.domain.problems import KeyPath
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json, brief
from studio.loading.documents import Document

_INPUT_SCHEMA_KEYS = ("inputSchema", "parameters", "input_schema", "parametersJsonSchema")


def _list_of_tools(document: Document) -> tuple[list[Json], KeyPath]:
    """The list may stand alone, under `tools`, or in a whole JSON-RPC response."""
    data = document.data()
    path: KeyPath = ()
    for key in ("result", "tools"):
        if isinstance(data, dict) and key in data:
            data = data[key]
            path = (*path, key)
    if not isinstance(data, list):
        raise document.error("expected an MCP `tools/list` result, or a list of function definitions", *path)
    return data, path


def _schema(entry: dict[str, Json], keys: tuple[str, ...], document: Document, path: KeyPath) -> Schema | None:
    for key in keys:
        if entry.get(key) is not None:
            with document.at(*path, key):
                return Schema(entry[key])
    return None


def _is_read_only(entry: dict[str, Json], document: Document, path: KeyPath) -> bool:
    annotations = entry.get("annotations") or {}
    if not isinstance(annotations, dict):
        raise document.error("`annotations` should be a mapping", *path, "annotations")
    hint = annotations.get("readOnlyHint")
    if not isinstance(hint, bool | None):
        message = f"`readOnlyHint` should be true or false, not {brief(hint)}"
        raise document.error(message, *path, "annotations", "readOnlyHint")
    return bool(hint)


def _read_tool(entry: Json, document: Document, path: KeyPath) -> Tool:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
        path = (*path, "function")
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"]:
        raise document.error(f"a tool needs a `name`; found {brief(entry)}", *path)
    description = entry.get("description") or ""
    if not isinstance(description, str):
        raise document.error(f"`description` should be text, not {brief(description)}", *path, "description")
    return Tool(
        entry["name"],
        description,
        input_schema=_schema(entry, _INPUT_SCHEMA_KEYS, document, path),
        output_schema=_schema(entry, ("outputSchema",), document, path),
        strict=entry.get("strict") is True,
        read_only=_is_read_only(entry, document, path),
    )


def tool_path(document: Document, index: int) -> KeyPath:
    return (*_list_of_tools(document)[1], index)


def read_tool_file(document: Document) -> dict[str, Tool]:
    """Raises StudioError at the line of the first tool that is wrong."""
    entries, path = _list_of_tools(document)
    tools: dict[str, Tool] = {}
    for index, entry in enumerate(entries):
        tool = _read_tool(entry, document, (*path, index))
        if tool.name in tools:
            raise document.error(f"the tool `{tool.name}` is listed twice", *path, index)
        tools[tool.name] = tool
    return tools
