"""Replaces the body of a function in place, so that every reference to it asks the studio."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from . import tools

Reader = Callable[[str, dict[str, Any]], tuple[str, Any]]
"""From the name and arguments that a function was called with, to those of the tool call."""

CONTEXT_TYPES: list[type] = []
"""What frameworks pass to a tool besides the model's arguments. Adapters add to it."""

_PLACEHOLDER = "<the studio's body>"
_called_as: ContextVar[tuple[FunctionType | None, str]] = ContextVar("called_as", default=(None, ""))
_caches: set[Callable[[], None]] = set()


class NotAFunction(BaseException):
    """A tool has no body that can be replaced. No Exception, so that a `raises` check cannot expect it."""


class Body:
    """Takes the calls of a function whose code was replaced."""

    def __init__(self, function: FunctionType, name: str) -> None:
        self.name = name
        self.read: Reader = lambda name, arguments: (name, arguments)
        self.is_awaited = bool(function.__code__.co_flags & inspect.CO_COROUTINE)
        self._function = function
        self._real = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        self.signature = inspect.signature(self._real)

    def _arguments(self, /, *args: Any, **keywords: Any) -> dict[str, Any]:
        arguments = {}
        for index, (name, value) in enumerate(self.signature.bind(*args, **keywords).arguments.items()):
            if self.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif index > 0 or name not in ("self", "cls"):
                arguments[name] = value
        return arguments

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function, name = _called_as.get()
        if function is not self._function:
            name = self.name
        name, arguments = self.read(name, self._arguments(*args, **keywords))
        if isinstance(arguments, dict):
            contexts = tuple(CONTEXT_TYPES)
            arguments = {key: value for key, value in arguments.items() if not isinstance(value, contexts)}
        run = tools.run_async if self.is_awaited else tools.run
        return run(name, arguments, partial(self._real, *args, **keywords), returns=tools.return_type(self._function))


def _passed_on(parameter: inspect.Parameter) -> str:
    if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
        return f"{parameter.name}={parameter.name}"
    return str(parameter)


def _code_that_calls(body: Body, original: CodeType) -> CodeType:
    """Code with the original's parameters and free variables, which Python requires of a function's new code."""
    arguments = ", ".join(_passed_on(parameter) for parameter in body.signature.parameters.values())
    call = f"{_PLACEHOLDER!r}.__call__({arguments})"
    keyword = "def"
    if original.co_flags & inspect.CO_COROUTINE:
        keyword = "async def"
        call = f"await {call}"
    lines = [
        f"def enclosing({', '.join(original.co_freevars)}):",
        f"  {keyword} replacement{body.signature}:",
        *(f"    nonlocal {name}" for name in original.co_freevars),
        f"    return {call}",
        "  return replacement.__code__",
    ]
    namespace: dict[str, Any] = {}
    exec("\n".join(lines), namespace)
    code: CodeType = namespace["enclosing"](*original.co_freevars)
    return code.replace(
        co_consts=tuple(body if constant == _PLACEHOLDER else constant for constant in code.co_consts),
        co_name=original.co_name,
        co_filename=original.co_filename,
        co_firstlineno=original.co_firstlineno,
    )


def _enclosed_functions(function: FunctionType) -> Iterator[FunctionType]:
    for cell in function.__closure__ or ():
        try:
            value = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
        if isinstance(value, FunctionType):
            yield value


def _named_by(function: FunctionType) -> Any:
    """What now stands under the name that a function was defined with."""
    named: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        named = getattr(named, part, None)
    return inspect.unwrap(getattr(named, "__func__", named))


def _decorated(wrapper: FunctionType) -> FunctionType | None:
    """The function inside a decorator that does not use `functools.wraps`. The wrapper has taken its name."""
    found = [wrapper]
    for function in found:
        for enclosed in _enclosed_functions(function):
            if enclosed in found:
                continue
            if _named_by(enclosed) is wrapper and inspect.unwrap(enclosed) is not wrapper:
                return enclosed
            found.append(enclosed)
    return None


def _note_cache(wrapper: Any) -> bool:
    if hasattr(wrapper, "cache_clear"):
        _caches.add(wrapper.cache_clear)
    return False


def empty_caches() -> None:
    """A cache around a tool would answer one fixture with another's mock."""
    for empty in _caches:
        empty()


def _innermost(target: Any) -> FunctionType:
    """The function that holds the body, under any decorators, partials and bindings."""
    target = inspect.unwrap(target, stop=_note_cache)
    if isinstance(target, partial):
        return _innermost(target.func)
    if inspect.ismethod(target):
        return _innermost(target.__func__)
    if isinstance(target, FunctionType):
        if target.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
            raise NotAFunction("it is a generator, and a mock gives one result")
        decorated = _decorated(target)
        return _innermost(decorated) if decorated else target
    if callable(target) and isinstance(type(target).__call__, FunctionType) and not isinstance(target, type):
        return _innermost(type(target).__call__)
    raise NotAFunction(f"it is a {type(target).__name__}, not a function written in Python")


def replace_body(function: Callable[..., Any] | None, name: str) -> Body:
    """Makes `function` ask the studio for the result of the tool `name`. Its decorators still run."""
    try:
        innermost = _innermost(function)
    except NotAFunction as error:
        raise NotAFunction(f"the `function` of the tool `{name}` cannot be mocked, since {error}") from None
    for constant in innermost.__code__.co_consts:
        if isinstance(constant, Body):
            constant.name = name
            return constant
    body = Body(innermost, name)
    innermost.__code__ = _code_that_calls(body, innermost.__code__)
    return body


@contextmanager
def called_as(function: object, name: str) -> Iterator[None]:
    """One function may serve several tools. This says which of them is being called."""
    innermost = None
    with suppress(NotAFunction):
        innermost = _innermost(function)
    token = _called_as.set((innermost, name))
    try:
        yield
    finally:
        _called_as.reset(token)
