"""What a replaced tool's body does: it asks the studio for its result. Every adapter is built on this."""

import http.client
import importlib
import inspect
import json
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import reduce
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

from .gates import gate_in
from .origins import in_real_tool
from .values import as_json, as_returned

_lock = threading.Lock()
_declared: set[tuple[str, str]] = set()
"""What the studio has been told in this conversation, as (kind, name)."""
_let_through: ContextVar[str | None] = ContextVar("let_through", default=None)
_replaced_for_good: set[str] = set()
_attached: set[str] = set()
_PAUSES = {"GraphInterrupt", "ApprovalRequired"}
"""What a body raises to ask for approval, in LangGraph and in Pydantic AI. It starts again once it has the answer."""


class ToolError(RuntimeError):
    """A mock's `error`, raised where the real tool would raise."""


class Refusal(BaseException):
    """No Exception, so that neither a framework nor the user's code catches it and goes on."""


def _send(method: str, path: str, body: Any) -> Any:
    """Blocks, even in a coroutine: the answer is instant, and parallel calls then arrive in the order they began."""
    address = urlsplit(os.environ["STUDIO_TOOLS_URL"])
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        data = json.dumps(as_json(body, fallback=str)).encode()
        connection.request(method, address.path + path, data, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())


def refuse(message: str, function: Any = None) -> NoReturn:
    """Ends the conversation in an error, from any thread or child process. It is shown at the line of `function`."""
    code = getattr(function, "__code__", None)
    place = {"file": code.co_filename, "line": code.co_firstlineno} if code else {}
    with suppress(OSError):
        _send("PUT", "", {"refusal": {"message": message, **place}})
    raise Refusal(message)


def note_attached(name: str) -> None:
    """A tool of this name will have its body replaced, though no request may have offered it yet."""
    is_new = name not in _attached
    _attached.add(name)
    if is_new and "STUDIO_THREAD_ID" in os.environ:  # An import may come before any conversation.
        _send("PUT", "", {"attached": [name]})


def not_run(name: str, call_id: str | None = None) -> None:
    """The framework has refused or paused this call of the model's. Only such a call is sure to break no ban."""
    _send("PUT", "", {"notRun": [{"name": name, "id": call_id or ""}]})


def is_unrelated(name: str, reference: str, overridden_for: Iterable[str]) -> bool:
    """For a function that only has the name of a mock, or of a tool's method. If not, the conversation has ended."""
    if "STUDIO_THREAD_ID" not in os.environ:
        return True  # An import may come before any conversation.
    namesake = {"name": name, "function": reference, "overriddenFor": sorted(overridden_for)}
    return "error" not in _send("PUT", "", {"namesake": namesake})


def start_conversation() -> None:
    _declared.clear()
    if _attached:
        _send("PUT", "", {"attached": list(_attached)})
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
        with in_real_tool(name) if name else nullcontext():
            yield
    finally:
        _let_through.reset(token)


def _is_data(value: Any) -> bool:
    """What a framework injects, such as a context or a connection, is not."""
    try:
        as_json(value)
    except ValueError:
        return False
    return True


def _class_named(reference: str, function: Any) -> Any:
    """The function's own module comes first, since under a second import name there is a second class."""
    module, _, name = reference.rpartition(":")
    short_name = module.rpartition(".")[2]
    known = getattr(inspect.unwrap(function), "__globals__", {})
    for found in (known.get(name), getattr(known.get(short_name), name, None)):
        if isinstance(found, type) and found.__module__.rpartition(".")[2] in (short_name, "__main__", "__mp_main__"):
            return found
    return reduce(getattr, name.split("."), importlib.import_module(module or "builtins"))


def _exception(reference: str, message: str, function: Any) -> BaseException:
    try:
        kind = _class_named(reference, function)
    except (AttributeError, ImportError) as error:
        refuse(f"a mock's `$error` has the type `{reference}`, which cannot be found: {error}")
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        refuse(f"a mock's `$error` has the type `{reference}`, which is no exception class")
    try:
        return kind(message)
    except Exception:  # It takes other arguments, which a mock does not have.
        return kind.__new__(kind, message)


class _AskedCall:
    """One call of a tool, as the studio has answered it."""

    def __init__(self, name: str, args: Any, delegates: bool) -> None:
        self._name = name
        self._path = f"/{quote(name, safe='')}"
        if isinstance(args, dict):
            args = {key: value for key, value in args.items() if _is_data(value)}
        self._answer = _send("POST", f"{self._path}?delegates" if delegates else self._path, args)
        self.is_real = "passthrough" in self._answer
        # Another agent may have a tool of the same name, which nothing has allowed to run.
        self.allowed = None if delegates else name

    def mocked_result(self, returns: Any, function: Any) -> Any:
        if gate := gate_in(function):
            refuse(
                f"the body of `{self._name}` holds a gate, `{gate}`, which its mock would skip. List the tool in "
                "`passthrough`, and mock the function that the gate guards, as a tool with a `function`",
                function,
            )
        if "type" in self._answer:
            raise _exception(self._answer["type"], self._answer["error"], function)
        if "error" in self._answer:
            raise ToolError(self._answer["error"])
        return as_returned(self._answer["result"], returns)

    def report(self, **outcome: Any) -> None:
        if self._answer["passthrough"] is not None:
            _send("PUT", self._path, {"passthrough": self._answer["passthrough"], **outcome})

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the real body. Its exception is reported."""
        try:
            with let_through(self.allowed):
                yield
        except Exception as error:
            kind = type(error)
            if _PAUSES.intersection(each.__name__ for each in kind.__mro__):
                self.report(paused=self.allowed is not None)  # An agent that serves as a tool has already run.
                raise
            reference = None if "<" in kind.__qualname__ else f"{kind.__module__}:{kind.__qualname__}"
            self.report(error=f"{kind.__name__}: {error}", type=reference)
            raise


def run(
    name: str,
    args: dict[str, Any],
    real: Callable[[], Any],
    *,
    returns: Any = Any,
    delegates: bool = False,
    function: Any = None,
) -> Any:
    """The mock's result, as the type that the tool `returns`. `real` is called only for a tool in `passthrough`.

    `delegates`: the tool is another agent, so `real` is also called if the fixture has no mock for it.
    `function`: the user's own, whose body the mock stands in for.
    """
    if _let_through.get() == name:
        return real()
    call = _AskedCall(name, args, delegates)
    if not call.is_real:
        return call.mocked_result(returns, function)
    with call.running():
        result = real()
    call.report(result=result)
    return result


async def run_async(
    name: str,
    args: dict[str, Any],
    real: Callable[[], Awaitable[Any]],
    *,
    returns: Any = Any,
    delegates: bool = False,
    function: Any = None,
) -> Any:
    """As `run`, for a tool whose real body is awaited."""
    if _let_through.get() == name:
        return await real()
    call = _AskedCall(name, args, delegates)
    if not call.is_real:
        return call.mocked_result(returns, function)
    with call.running():
        result = await real()
    call.report(result=result)
    return result


def return_type(function: Callable[..., Any]) -> Any:
    """What a function says it returns, or Any."""
    with suppress(Exception):  # Annotations are code, and may name what only a type checker imports.
        declared = inspect.unwrap(function).__annotations__["return"]
        return eval(declared, inspect.unwrap(function).__globals__) if isinstance(declared, str) else declared
    return Any
