"""Stand-ins for the functions that a framework's tool objects hold."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import tools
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


class Body:
    """One function of a tool. A subclass says what is particular to its framework."""

    error_class: type[Exception] = tools.ToolError
    delegates = False

    def __init__(self, tool: Any, function: Any) -> None:
        self.tool = tool
        self.function = real_function(function)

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
        return self.without_injected(named)

    @contextmanager
    def _raising_its_own_error(self) -> Iterator[None]:
        try:
            yield
        except tools.ToolError as error:
            raise self.error_class(str(error)) from None

    def stand_in(self, *, is_async: bool) -> Callable[..., Any]:
        """Has the function's signature, so that the framework validates and injects as it would."""

        def ask(*args: Any, **keywords: Any) -> Any:
            real = functools.partial(self.function, *args, **keywords)
            arguments = self._arguments(args, keywords)
            with self._raising_its_own_error():
                result = tools.run(self.tool.name, arguments, real, returns=self.returns(), delegates=self.delegates)
            return self.for_the_framework(result)

        async def ask_async(*args: Any, **keywords: Any) -> Any:
            real = functools.partial(self.function, *args, **keywords)
            arguments = self._arguments(args, keywords)
            with self._raising_its_own_error():
                result = await tools.run_async(
                    self.tool.name, arguments, real, returns=self.returns(), delegates=self.delegates
                )
            return self.for_the_framework(result)

        stand_in: Any = functools.wraps(self.function)(ask_async if is_async else ask)
        if isinstance(self.function, functools.partial):
            stand_in.__annotations__ = inspect.get_annotations(self.function.func)
        stand_in.studio_stand_in = stand_in
        return stand_in  # type: ignore[no-any-return]
