"""Checks that a framework still works the way that its adapter relies on."""

import inspect
from typing import Any


def require_use(function: Any, *names: str) -> None:
    """Raises LookupError unless the code of `function` mentions each of the attributes."""
    code = inspect.unwrap(function).__code__
    for name in names:
        if name not in code.co_names:
            raise LookupError(f"{code.co_name} does not use {name}")
