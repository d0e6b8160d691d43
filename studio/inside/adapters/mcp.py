"""The MCP client, versions 1 and 2. A call of a tool is answered in the session, so it never reaches the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from .. import tools
from ..values import as_returned
from . import require_use

_renamed: ContextVar[tuple[str, str] | None] = ContextVar("renamed", default=None)


@contextmanager
def called_as(server_name: str, name: str) -> Iterator[None]:
    """For a framework's wrapper of an MCP tool. The wrapper runs, and its call is answered under the model's `name`."""
    token = _renamed.set((server_name, name))
    try:
        yield
    finally:
        _renamed.reset(token)


def _name_for_the_model(server_name: str) -> str:
    renamed = _renamed.get()
    if renamed and renamed[0] == server_name:
        return renamed[1]
    return server_name


def _text(value: Any) -> dict[str, str]:
    from mcp.types import ClientRequest
    from pydantic_core import to_json

    if not isinstance(value, str):
        is_version_1 = isinstance(ClientRequest, type)
        value = to_json(value, indent=2 if is_version_1 else None).decode()
    return {"type": "text", "text": value}


def _is_whole_result(mock: Any) -> bool:
    if not isinstance(mock, dict) or not mock.keys() <= {"content", "structuredContent", "isError", "_meta"}:
        return False
    blocks = mock.get("content")
    return isinstance(blocks, list) and all(isinstance(block, dict) and "type" in block for block in blocks)


def _as_result(mock: Any, output_schema: dict[str, Any] | None) -> Any:
    """What a server built on the Python SDK sends when its tool returns `mock`."""
    if _is_whole_result(mock):
        return mock
    properties = (output_schema or {}).get("properties", {})
    is_wrapped = list(properties) == ["result"] and not (isinstance(mock, dict) and "result" in mock)
    if is_wrapped and properties["result"].get("type") == "string":
        mock = as_returned(mock, str)
    items = mock if isinstance(mock, list) else [mock]
    result: dict[str, Any] = {"content": [_text(item) for item in items if item is not None]}
    if is_wrapped:
        result["structuredContent"] = {"result": mock}
    elif output_schema and isinstance(mock, dict):
        result["structuredContent"] = mock
    return result


class _ServerError(Exception):
    """A real result with `isError`, so that it is recorded as an error."""


def _as_recorded(result: Any) -> Any:
    """A real result in the form of a mock that would give it."""
    data = result.model_dump(by_alias=True, mode="json", exclude_none=True)
    texts = [block.get("text") for block in data.get("content", [])]
    if not texts or None in texts:
        return data
    if data.get("isError"):
        raise _ServerError("\n".join(texts))
    structured = data.get("structuredContent")
    if isinstance(structured, dict) and list(structured) == ["result"]:
        return structured["result"]
    return structured or "\n".join(texts)


def _output_schemas(session: Any) -> dict[str, Any]:
    schemas: dict[str, Any] = vars(session).setdefault("studio_output_schemas", {})
    return schemas


async def _answer(session: Any, params: Any, send_to_server: Any) -> Any:
    from mcp.types import CallToolResult

    from_server = []

    async def real() -> Any:
        from_server.append(await send_to_server())
        return _as_recorded(from_server[0])

    try:
        mock = await tools.run_async(_name_for_the_model(params.name), params.arguments or {}, real)
    except tools.ToolError as error:
        return CallToolResult.model_validate({"content": [_text(str(error))], "isError": True})
    except _ServerError:
        return from_server[0]
    if from_server:
        return from_server[0]
    if params.name not in _output_schemas(session):
        await session.list_tools()
    return CallToolResult.model_validate(_as_result(mock, _output_schemas(session).get(params.name)))


async def _refuse_call(session: Any, name: str, *args: Any, **options: Any) -> NoReturn:
    tools.refuse(
        f"the studio cannot answer `{name}` in this version of mcp. Upgrade the studio, or use another version"
    )


def install() -> None:
    from mcp.client.session import ClientSession

    session_class: Any = ClientSession
    try:
        require_use(session_class.call_tool, "send_request")
    except LookupError:
        session_class.call_tool = _refuse_call  # Other adapters declare MCP tools, and count on this one.
        raise
    send = session_class.send_request

    async def send_request(session: Any, request: Any, *args: Any, **options: Any) -> Any:
        message = getattr(request, "root", request)  # Version 1 wraps each request.
        if message.method == "tools/call":
            return await _answer(session, message.params, lambda: send(session, request, *args, **options))
        result = await send(session, request, *args, **options)
        if message.method == "tools/list":
            for tool in result.tools:
                _output_schemas(session)[tool.name] = tool.model_dump(by_alias=True).get("outputSchema")
            tools.declare_for_good(tool.name for tool in result.tools)
        return result

    session_class.send_request = send_request
