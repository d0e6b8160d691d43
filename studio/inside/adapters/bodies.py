"""The functions that a framework's tool objects hold.

One of the project's is replaced in place, so that its decorators run and every caller gets the mock. One of a library,
such as `requests.get` or a chain's `invoke`, has other callers too, so only the framework's call of it is answered.
"""

import functools
import inspect
import sysconfig
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import functions, tools
from .mcp import called_as


def real_function(function: Any) -> Any:
    """One tool may be built from the function of another, which is then a stand-in."""
    if callable(function) and getattr(function, "studio_stand_in", None) is function:
        return vars(function)["__wrapped__"]
    return function


def renaming(wrapper: Any, server_name: str, tool: Any, *, is_async: bool) -> Any:
    """A framework's wrapper of an MCP tool runs for real. The MCP adapter answers it, under the name of `tool`."""

    def call(*args: Any, **keywords: Any) -> Any:
        with called_as(server_name, tool.name):
            return wrapper(*args, **keywords)

    async def call_async(*args: Any, **keywords: Any) -> Any:
        with called_as(server_name, tool.name):
            return await wrapper(*args, **keywords)

    return functools.wraps(wrapper)(call_async if is_async else call)


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    is_pythons = file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_pythons or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_the_projects(function: Any) -> bool:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _is_the_projects(function.func)
    code = getattr(function if inspect.isroutine(function) else type(function).__call__, "__code__", None)
    return code is not None and not _is_installed(code.co_filename)


class ToolFunction:
    """One function of a tool. A subclass says what is particular to its framework."""

    error_class: type[Exception] = tools.ToolError
    delegates = False

    def __init__(self, tool: Any, function: Any) -> None:
        self.tool = tool
        self.function = real_function(function)
        self._is_in_place = _is_the_projects(self.function)

    def attach(self) -> None:
        """May be done again, as after the tool has been given another name."""
        tools.note_attached(self.tool.name)
        if self._is_in_place:
            body = functions.replace_body(self.function, self.tool.name)
            body.read = lambda name, arguments: (name, self.without_injected(arguments))
            body.returns = self.returns

    def note_entry(self) -> None:
        """The framework has accepted the call, and passes it on."""

    def without_injected(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def returns(self) -> Any:
        return tools.return_type(self.function)

    def for_the_framework(self, result: Any) -> Any:
        """Must leave a real result as it is."""
        return result

    def _arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        signature = inspect.signature(self.function)
        named: dict[str, Any] = {}
        for name, value in signature.bind(*args, **keywords).arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                named |= value
            else:
                named[name] = value
        return named

    @contextmanager
    def _called(self) -> Iterator[None]:
        self.attach()
        self.note_entry()
        try:
            with functions.called_as(self.function, self.tool.name):
                yield
        except tools.ToolError as error:
            raise self.error_class(str(error)) from None

    def _ask(self, run: Any, arguments: dict[str, Any], real: Callable[[], Any]) -> Any:
        if self._is_in_place:
            return real()
        given = self.without_injected(arguments)
        return run(
            self.tool.name, given, real, returns=self.returns(), delegates=self.delegates, function=self.function
        )

    def run(self, arguments: dict[str, Any], real: Callable[[], Any]) -> Any:
        """`real` calls the function with these arguments."""
        with self._called():
            return self.for_the_framework(self._ask(tools.run, arguments, real))

    async def run_async(self, arguments: dict[str, Any], real: Callable[[], Awaitable[Any]]) -> Any:
        with self._called():
            return self.for_the_framework(await self._ask(tools.run_async, arguments, real))

    def stand_in(self, *, is_async: bool) -> Callable[..., Any]:
        """Has the function's signature, so that the framework validates and injects as it would."""

        def ask(*args: Any, **keywords: Any) -> Any:
            return self.run(self._arguments(args, keywords), functools.partial(self.function, *args, **keywords))

        async def ask_async(*args: Any, **keywords: Any) -> Any:
            real = functools.partial(self.function, *args, **keywords)
            return await self.run_async(self._arguments(args, keywords), real)

        stand_in: Any = functools.wraps(self.function)(ask_async if is_async else ask)
        if isinstance(self.function, functools.partial):
            stand_in.__annotations__ = inspect.get_annotations(self.function.func)
        stand_in.studio_stand_in = stand_in
        return stand_in  # type: ignore[no-any-return]
