"""Replaces the body of a function in place, so that every reference to it asks the studio."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import CodeType, FunctionType, GenericAlias
from typing import Any, NamedTuple, get_args

from . import tools
from .files import own_modules
from .gates import enclosed_values
from .values import as_returned

Reader = Callable[[str, dict[str, Any]], tuple[str, Any]]
"""From the name and arguments that a function was called with, to those of the tool call."""

CONTEXT_TYPES: list[type] = []
"""What frameworks pass to a tool besides the model's arguments. Adapters add to it."""

_PLACEHOLDER = "<the studio's body>"
_called_as: ContextVar[tuple[FunctionType | None, str]] = ContextVar("called_as", default=(None, ""))


class NotAFunction(BaseException):
    """A tool has no body that can be replaced. No Exception, so that a `raises` check cannot expect it."""


def _is_same(given: Any, bound: Any) -> bool:
    """A framework may have copied the object."""
    if given is bound:
        return True
    with suppress(Exception):
        return type(given) is type(bound) and bool(given == bound or vars(given) == vars(bound))
    return False


class _BoundArguments(NamedTuple):
    """What a partial or a callable object passes to the function that it shares with other tools."""

    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    def likeness(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[int, ...] | None:
        """None if a call with these arguments cannot have come through it."""
        pairs = list(zip(args, self.args, strict=False))
        if not all(_is_same(*pair) for pair in pairs):
            return None
        equal = sum(_is_same(named.get(key), value) for key, value in self.keywords)
        return len(pairs), sum(given is bound for given, bound in pairs), equal - len(self.keywords), equal


class Body:
    """Takes the calls of a function whose code was replaced."""

    def __init__(self, function: FunctionType) -> None:
        self.bindings: dict[str, _BoundArguments] = {}
        """By the name of each tool that it serves. With none, it only has the name of a mock or of a tool's method."""
        self.overridden_for: set[str] = set()
        """The tools whose `function` is an override of it."""
        self.read: Reader = lambda name, arguments: (name, arguments)
        self.returns: Callable[[], Any] = partial(tools.return_type, function)
        self._flags = function.__code__.co_flags
        self.is_awaited = bool(self._flags & inspect.CO_COROUTINE)
        self._function = function
        self.real = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        self.real.__qualname__ = function.__qualname__
        self.signature = inspect.signature(self.real)

    def withdraw(self, restores: bool) -> None:
        """Python never collects what a code object holds. Unless this `restores` it, the function can only raise."""
        if restores:
            self._function.__code__ = self.real.__code__
        vars(self).clear()

    def _arguments(self, /, *args: Any, **keywords: Any) -> dict[str, Any]:
        arguments = {}
        for index, (name, value) in enumerate(self.signature.bind(*args, **keywords).arguments.items()):
            if self.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments.update(value)
            elif index > 0 or name not in ("self", "cls"):
                arguments[name] = value
        return arguments

    def _names(self, args: tuple[Any, ...], arguments: dict[str, Any]) -> list[str]:
        """The tools that this call may be."""
        function, name = _called_as.get()
        if function is self._function:
            return [name]
        likeness = {name: binding.likeness(args, arguments) for name, binding in self.bindings.items()}
        best = max(filter(None, likeness.values()), default=())
        return [name for name in likeness if likeness[name] == best]

    def _run_as_namesake(self, real: Callable[[], Any]) -> Any:
        function = self._function
        reference = f"{function.__module__}:{function.__qualname__}"
        if not tools.is_unrelated(function.__name__, reference, self.overridden_for):
            raise tools.Refusal(f"`{reference}` may be the body of a tool, and is not attached")
        return real()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        real = partial(self.real, *args, **keywords)
        if not self.bindings:
            return self._run_as_namesake(real)
        arguments = self._arguments(*args, **keywords)
        names = self._names(args, arguments)
        name, arguments = self.read(names[0] if len(names) == 1 else "", arguments)
        if not name:
            tools.refuse(
                f"`{self._function.__qualname__}` is the body of `{'` and `'.join(self.bindings)}`, and the studio "
                "cannot tell which tool this call is. Give each tool a function of its own, and name that",
                self.real,
            )
        if isinstance(arguments, dict):
            contexts = tuple(CONTEXT_TYPES)
            arguments = {key: value for key, value in arguments.items() if not isinstance(value, contexts)}
        returns = self.returns()
        if self._flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
            generate = _generate if self._flags & inspect.CO_GENERATOR else _generate_async
            return generate(name, arguments, real, next(iter(get_args(returns)), Any), self.real)
        run = tools.run_async if self.is_awaited else tools.run
        return run(name, arguments, real, returns=returns, function=self.real)


def _items(result: Any, kind: Any) -> list[Any]:
    """A generator yields each item of a list, and any other mock once."""
    items: list[Any] = as_returned(result if isinstance(result, list) else [result], GenericAlias(list, (kind,)))
    return items


def _generate(name: str, arguments: Any, real: Callable[[], Any], kind: Any, function: Any) -> Iterator[Any]:
    yield from _items(tools.run(name, arguments, lambda: list(real()), function=function), kind)


async def _generate_async(
    name: str, arguments: Any, real: Callable[[], Any], kind: Any, function: Any
) -> AsyncIterator[Any]:
    async def gather() -> list[Any]:
        return [item async for item in real()]

    for item in _items(await tools.run_async(name, arguments, gather, function=function), kind):
        yield item


def _passed_on(parameter: inspect.Parameter) -> str:
    if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
        return f"{parameter.name}={parameter.name}"
    return str(parameter)


def _code_that_calls(body: Body, original: CodeType) -> CodeType:
    """Code with the original's parameters and free variables, which Python requires of a function's new code."""
    arguments = ", ".join(_passed_on(parameter) for parameter in body.signature.parameters.values())
    call = f"{_PLACEHOLDER!r}.__call__({arguments})"
    keyword = "async def" if original.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR) else "def"
    statement = f"return {call}"
    if original.co_flags & inspect.CO_COROUTINE:
        statement = f"return await {call}"
    elif original.co_flags & inspect.CO_GENERATOR:
        statement = f"yield from {call}"
    elif original.co_flags & inspect.CO_ASYNC_GENERATOR:
        statement = f"async for _item_of_the_mock in {call}: yield _item_of_the_mock"
    lines = [
        f"def enclosing({', '.join(original.co_freevars)}):",
        f"  {keyword} replacement{body.signature}:",
        *(f"    nonlocal {name}" for name in original.co_freevars),
        f"    {statement}",
        "  return replacement.__code__",
    ]
    namespace: dict[str, Any] = {}
    exec("\n".join(lines), namespace)
    code: CodeType = namespace["enclosing"](*original.co_freevars)
    names = ("co_name", "co_qualname", "co_filename", "co_firstlineno")
    kept = {name: getattr(original, name) for name in names if hasattr(original, name)}
    return code.replace(co_consts=tuple(body if each == _PLACEHOLDER else each for each in code.co_consts), **kept)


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
        for enclosed in enclosed_values(function):
            if not isinstance(enclosed, FunctionType) or enclosed in found:
                continue
            if _named_by(enclosed) is wrapper and inspect.unwrap(enclosed) is not wrapper:
                return enclosed
            found.append(enclosed)
    return None


def _innermost(target: Any) -> tuple[FunctionType, _BoundArguments]:
    """The function that holds the body, under any decorators, partials and bindings."""
    target = inspect.unwrap(target)
    if isinstance(target, partial):
        function, inner = _innermost(target.func)
        # A method's own object is passed first, whichever it is.
        if inspect.ismethod(target.func) and target.args:
            inner = _BoundArguments((target.func.__self__,))
        return function, _BoundArguments((*inner.args, *target.args), (*inner.keywords, *target.keywords.items()))
    if inspect.ismethod(target):
        return _innermost(target.__func__)
    if isinstance(target, FunctionType):
        decorated = _decorated(target)
        return _innermost(decorated) if decorated else (target, _BoundArguments())
    if callable(target) and isinstance(type(target).__call__, FunctionType) and not isinstance(target, type):
        return _innermost(type(target).__call__)[0], _BoundArguments((target,))
    raise NotAFunction(f"it is a {type(target).__name__}, not a function written in Python")


def body_of(function: FunctionType) -> Body:
    """Replaces its code, unless that has been done."""
    for constant in function.__code__.co_consts:
        if isinstance(constant, Body):
            return constant
    body = Body(function)
    function.__code__ = _code_that_calls(body, function.__code__)
    return body


def replace_body(function: Callable[..., Any] | None, name: str, *, renames: bool = True) -> Body:
    """Makes `function` ask the studio for the result of the tool `name`. Its decorators still run.

    `renames`: this name takes the place of an earlier one, as when a framework puts a prefix on it.
    """
    innermost, binding = _innermost(function)
    body = body_of(innermost)
    if renames and binding == _BoundArguments():
        body.bindings = {other: kept for other, kept in body.bindings.items() if kept != binding}
    body.bindings[name] = binding
    return body


def _replace_override(subclass: type, method: str, tools_of: dict[str, _BoundArguments]) -> None:
    with suppress(NotAFunction):
        body = body_of(_innermost(vars(subclass).get(method))[0])
        # It may be named itself, or have got the tools of a nearer class.
        body.bindings = body.bindings or dict(tools_of)


def _guard_bases(owner: type, methods: dict[str, list[str]]) -> None:
    """The app may use a base class for the tool, whose own method would then run."""
    for base in owner.__mro__[1:]:
        for method in methods.keys() & vars(base).keys() if base.__module__ in own_modules else ():
            with suppress(NotAFunction):
                body_of(_innermost(vars(base)[method])[0]).overridden_for.update(methods[method])


def replace_overrides(owner: type, methods: dict[str, list[str]]) -> type:
    """In each subclass as it is made, since an override would run instead. `methods` gives the tools of each."""
    _guard_bases(owner, methods)
    earlier = vars(owner).get("__init_subclass__")

    def init_subclass(subclass: type, /, **keywords: Any) -> None:
        for method, names in methods.items():
            _replace_override(subclass, method, dict.fromkeys(names, _BoundArguments()))
        if earlier:
            earlier.__get__(None, subclass)(**keywords)
            return
        # A decorator may have made `owner` anew, as a dataclass with slots does.
        holder: Any = next(each for each in subclass.__mro__ if vars(each).get("__init_subclass__") is hook)
        super(holder, subclass).__init_subclass__(**keywords)

    hook: Any = classmethod(init_subclass)
    type.__setattr__(owner, "__init_subclass__", hook)
    return owner


@contextmanager
def called_as(function: object, name: str) -> Iterator[None]:
    """One function may serve several tools. This says which of them is being called."""
    innermost = None
    with suppress(NotAFunction):
        innermost, _ = _innermost(function)
    token = _called_as.set((innermost, name))
    try:
        yield
    finally:
        _called_as.reset(token)
