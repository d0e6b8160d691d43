"""What a replaced tool's body does: it asks the studio for its result. Every adapter is built on this."""

import http.client
import inspect
import json
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, urlsplit

from .values import as_json, as_returned

_lock = threading.Lock()
_declared: set[tuple[str, str]] = set()
"""What the studio has been told in this conversation, as (kind, name)."""
_let_through: ContextVar[str | None] = ContextVar("let_through", default=None)
_replaced_for_good: set[str] = set()


class ToolError(RuntimeError):
    """A mock's `error`, raised where the real tool would raise."""


def _send(method: str, path: str, body: Any) -> Any:
    """Blocks, even in a coroutine: the answer is instant, and parallel calls then arrive in the order they began."""
    address = urlsplit(os.environ["STUDIO_TOOLS_URL"])
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        data = json.dumps(as_json(body, fallback=str)).encode()
        connection.request(method, address.path + path, data, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())


def start_conversation() -> None:
    _declared.clear()
    declare(replaced=_replaced_for_good, framework=False)


def declare_for_good(replaced: Iterable[str]) -> None:
    """Also in every later conversation, for tools that an agent may look up only once."""
    _replaced_for_good.update(replaced)
    declare(replaced=_replaced_for_good, framework=False)


def leave_undeclared(name: str) -> None:
    """For a tool whose body cannot be replaced. Its calls are withheld, unless an MCP tool has declared its name."""
    if name in _replaced_for_good:
        raise RuntimeError(f"the studio cannot replace `{name}`, or tell it from the MCP tool of that name. Rename it")


def declare(
    *, replaced: Iterable[str] = (), handled: Iterable[str] = (), outputs: Iterable[str] = (), framework: bool = True
) -> None:
    """Tells the studio which calls may reach the agent. It must know before the model request that offers them.

    `replaced` tools call `run` for their result. The framework itself carries out the `handled` ones, such as
    hand-offs. `outputs` only carry the agent's answer. A `framework` runs nothing for a tool that it does not have.
    """
    kinds = {"replaced": list(replaced), "handled": list(handled), "outputs": list(outputs)}
    pairs = {(kind, name) for kind, names in kinds.items() for name in names}
    if pairs and framework:
        pairs.add(("framework", ""))  # This is news even where the names are not.
    with _lock:
        if not pairs <= _declared:
            _send("PUT", "", {**kinds, "refusesUnknown": framework})
            _declared.update(pairs)


@contextmanager
def let_through(name: str | None) -> Iterator[None]:
    """Around a real body that the studio has allowed, so that an adapter further in does not ask about it again."""
    token = _let_through.set(name)
    try:
        yield
    finally:
        _let_through.reset(token)


class _Call:
    """One call of a tool, as the studio has answered it."""

    def __init__(self, name: str, args: dict[str, Any], delegates: bool) -> None:
        self._path = f"/{quote(name, safe='')}"
        self._answer = _send("POST", f"{self._path}?delegates" if delegates else self._path, args)
        self.is_real = "passthrough" in self._answer
        # Another agent may have a tool of the same name, which nothing has allowed to run.
        self.allowed = None if delegates else name

    def mocked_result(self, returns: Any) -> Any:
        if "error" in self._answer:
            raise ToolError(self._answer["error"])
        return as_returned(self._answer["result"], returns)

    def report(self, **outcome: Any) -> None:
        _send("PUT", self._path, {"passthrough": self._answer["passthrough"], **outcome})


def run(
    name: str, args: dict[str, Any], real: Callable[[], Any], *, returns: Any = Any, delegates: bool = False
) -> Any:
    """The mock's result, as the type that the tool `returns`. `real` is called only for a tool in `passthrough`.

    `delegates`: the tool is another agent, so `real` is also called if the fixture has no mock for it.
    """
    if _let_through.get() == name:
        return real()
    call = _Call(name, args, delegates)
    if not call.is_real:
        return call.mocked_result(returns)
    try:
        with let_through(call.allowed):
            result = real()
    except Exception as error:
        call.report(error=f"{type(error).__name__}: {error}")
        raise
    call.report(result=result)
    return result


async def run_async(
    name: str, args: dict[str, Any], real: Callable[[], Awaitable[Any]], *, returns: Any = Any, delegates: bool = False
) -> Any:
    """As `run`, for a tool whose real body is awaited."""
    if _let_through.get() == name:
        return await real()
    call = _Call(name, args, delegates)
    if not call.is_real:
        return call.mocked_result(returns)
    try:
        with let_through(call.allowed):
            result = await real()
    except Exception as error:
        call.report(error=f"{type(error).__name__}: {error}")
        raise
    call.report(result=result)
    return result


def return_type(function: Callable[..., Any]) -> Any:
    """What a function says it returns, or Any."""
    with suppress(Exception):  # Annotations are code, and may name what only a type checker imports.
        declared = inspect.unwrap(function).__annotations__["return"]
        return eval(declared, inspect.unwrap(function).__globals__) if isinstance(declared, str) else declared
    return Any
