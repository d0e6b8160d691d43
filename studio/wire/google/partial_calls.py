"""A call whose arguments are streamed, each piece with the JSON path of its place."""

import re
from copy import deepcopy

from studio.domain.values import Json, without

_STEP = re.compile(r"""\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]|([^.\[]+)""")
_ABOUT_THE_STREAM = ("partialArgs", "willContinue")


def _steps(path: str) -> list[str | int]:
    found = _STEP.findall(path.removeprefix("$"))
    return [int(index) if index else "".join(names) for index, *names in found]


def _ensure(holder: Json, step: str | int, default: Json) -> Json:
    """The value at a step, which is `default` if there was none. Raises IndexError for a list with a gap."""
    if isinstance(step, str):
        return holder.setdefault(step, default)
    if step == len(holder):
        holder.append(default)
    return holder[step]


def _add_piece(args: dict[str, Json], piece: dict[str, Json]) -> None:
    steps = _steps(piece["jsonPath"])
    holder: Json = args
    for index, step in enumerate(steps[:-1]):
        holder = _ensure(holder, step, [] if isinstance(steps[index + 1], int) else {})
    last = steps[-1]
    if "stringValue" in piece:
        holder[last] = _ensure(holder, last, "") + piece["stringValue"]
    elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
        _ensure(holder, last, None)
        holder[last] = piece.get("numberValue", piece.get("boolValue"))


def add_to_call(whole: dict[str, Json], part: dict[str, Json]) -> None:
    """Adds a streamed part to the part that holds the whole call."""
    piece = part["functionCall"]
    call = whole["functionCall"]
    whole |= without(part, "functionCall")
    for key, value in piece.items():
        if key not in _ABOUT_THE_STREAM and not call.get(key):
            call[key] = deepcopy(value)
    for argument in piece.get("partialArgs") or ():
        _add_piece(call.setdefault("args", {}), argument)
