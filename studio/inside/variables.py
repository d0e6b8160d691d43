"""Keeps the variables that lead to the gateway, whatever a `.env` is loaded over them."""

from __future__ import annotations

import os
from typing import Any

from .origins import stack

_SETTING = (__name__, "os", "collections.abc", "_collections_abc")


def _is_set_by_the_studio() -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame in stack())
    return next((each for each in modules if each not in _SETTING), "").startswith(f"{__package__}.")


def keep_variables(names: list[str]) -> None:
    environment_class: Any = type(os.environ)
    write = environment_class.__setitem__

    def write_unless_kept(environment: Any, name: Any, value: Any) -> None:
        if name not in names or name not in environment or _is_set_by_the_studio():
            write(environment, name, value)

    environment_class.__setitem__ = write_unless_kept
