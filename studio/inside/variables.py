"""Keeps the variables that lead to the gateway and the hook: under a `.env`, and in programs that the agent starts."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import wraps
from typing import Any

from .origins import stack

_SETTING = (__name__, "os", "collections.abc", "_collections_abc")
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_IGNORING_THE_HOOK = re.compile(r"-[bBdiOPqsuv]*[IES]")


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


def _the_studios(variables: Mapping[str, str]) -> dict[str, str]:
    """Its own, and those that hold the gateway's address or a token."""
    address, _, token = variables.get("STUDIO_TOOLS_URL", "").partition("/tools/")
    return {
        name: value
        for name, value in variables.items()
        if name.startswith("STUDIO_") or (token and (value == token or value.startswith(address)))
    }


def _isolating_flag(command: Any) -> str | None:
    words = command.split() if isinstance(command, str) else command
    if not isinstance(words, (list, tuple)) or not words:
        return None
    program, *arguments = map(os.fsdecode, words)
    if program != sys.executable and not os.path.basename(program).startswith("python"):
        return None
    for argument in arguments:
        if _IGNORING_THE_HOOK.match(argument):
            return argument
        if argument in ("-c", "-m") or not argument.startswith("-"):
            break
    return None


def hook_children(*, names_functions: bool) -> None:
    """`names_functions`: a Python without the hook could run their real bodies, so it is refused."""
    at_start = _the_studios(os.environ)
    at_start.pop("STUDIO_CHANNEL", None)
    node_hook = re.match(r'--require "[^"]*"', os.environ.get("NODE_OPTIONS", ""))
    start: Any = subprocess.Popen.__init__

    def hooked(given: Mapping[Any, Any]) -> dict[str, str]:
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        variables.update({**at_start, **_the_studios(os.environ)})
        folders = [folder for folder in variables.get("PYTHONPATH", "").split(os.pathsep) if folder]
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_STARTUP, *folders]))
        if node_hook and node_hook[0] not in variables.get("NODE_OPTIONS", ""):
            variables["NODE_OPTIONS"] = f"{node_hook[0]} {variables.get('NODE_OPTIONS', '')}".strip()
        return variables

    @wraps(start)
    def start_hooked(process: Any, args: Any, *more: Any, env: Any = None, **options: Any) -> None:
        if names_functions and (flag := _isolating_flag(args)):
            from .tools import refuse

            refuse(f"the agent starts Python with `{flag}`, in which no tool's body can be replaced. Drop that flag")
        start(process, args, *more, env=hooked(os.environ if env is None else env), **options)

    subprocess.Popen.__init__ = start_hooked  # type: ignore[assignment, method-assign]
