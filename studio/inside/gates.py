"""Finds an approval gate inside a tool's body, such as LangGraph's `interrupt()`. A mock would skip it."""

import inspect
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .scopes import codes_in

_GATES = {
    "interrupt": ("langgraph", "strands"),
    "GraphInterrupt": ("langgraph",),
    "NodeInterrupt": ("langgraph",),
    "ApprovalRequired": ("pydantic_ai",),
    "request_confirmation": ("google.adk",),
    "wait_for_event": ("workflows", "llama_index"),
    "elicit": ("mcp", "fastmcp"),
}
"""The frameworks that give each name its meaning."""
_MOST_FUNCTIONS = 200


def enclosed_values(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue


def _used_by(function: FunctionType, names: set[str]) -> list[FunctionType]:
    """The functions that it may call: by name, or as attributes of its class and of what it names."""
    own_class = function.__qualname__.partition(".")[0]
    named = [function.__globals__[name] for name in (*names, own_class) if name in function.__globals__]
    named += enclosed_values(function)
    named += [inspect.getattr_static(holder, name, None) for holder in named for name in names]
    unbound = [each.__func__ if type(each) in (staticmethod, classmethod) else each for each in named]
    return [inspect.unwrap(each) for each in unbound if type(each) is FunctionType]


def gate_in(function: Any) -> str | None:
    """The name of a gate in the function, or in the user's own functions that it calls."""
    gates = {name for name, frameworks in _GATES.items() if any(each in sys.modules for each in frameworks)}
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not gates or not isinstance(function, FunctionType):
        return None
    found = [function]
    for each in found:
        names = {name for code in codes_in(each.__code__) for name in code.co_names}
        used = [other for other in _used_by(each, names) if isinstance(other, FunctionType)]
        if held := gates & (names | {other.__name__ for other in used}):
            return min(held)
        own = [other for other in used if "-packages" not in other.__code__.co_filename and other not in found]
        found += own[: _MOST_FUNCTIONS - len(found)]
    return None
