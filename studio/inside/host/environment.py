"""One conversation's environment, inside the host. Its state stays here, however large it is."""

import json
import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from ..misuse import Misuse, jsonable
from ..values import ABSENT, LIKELY_MEANT, as_json, likely_meant, lookup
from .refusals import Arguments, is_refusal

_SHOWN_CHARACTERS = 200
_Change = tuple[str, str | None, str | None]


def _error_text(error: Exception) -> str:
    """The message of a KeyError is only the key."""
    if isinstance(error, KeyError) or not str(error):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return str(error)


def _shown(value: Any) -> str | None:
    if value is ABSENT:
        return None
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def _children(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {str(index): item for index, item in enumerate(value)}


def _changes(before: Any, after: Any, *path: str) -> Iterator[_Change]:
    """Each dotted path that differs, with the start of its JSON before and after. None stands for absent."""
    if before is after or before == after:
        return
    if type(before) is not type(after) or not isinstance(before, dict | list):
        yield ".".join(path), _shown(before), _shown(after)
        return
    old = _children(before)
    new = _children(after)
    for key in old | new:
        yield from _changes(old.get(key, ABSENT), new.get(key, ABSENT), *path, key)


def _copy_of(value: Any, earlier: Any) -> Any:
    """As JSON. It shares with an earlier copy the parts that are equal, since comparing is far quicker than copying."""
    if type(value) is type(earlier) and value == earlier:
        return earlier
    if type(value) is dict and type(earlier) is dict and all(type(key) is str for key in value):
        return {key: _copy_of(child, earlier.get(key, ABSENT)) for key, child in value.items()}
    if type(value) is list and type(earlier) is list:
        return [*map(_copy_of, value, earlier), *as_json(value[len(earlier) :])]
    return as_json(value)


class HostedEnvironment:
    def __init__(self, world: Any, call: Callable[..., Any], kept_turns: list[int]) -> None:
        """`call` runs a function of the user's. The state is kept as it is at the end of each of `kept_turns`."""
        for method in ("call", "state"):
            if not callable(getattr(world, method, None)):
                raise Misuse(f"returned a {type(world).__name__}, which has no method `{method}`")
        self._world = world
        self._call = call
        self._kept_turns = kept_turns
        self._by_turn: dict[int | str, Any] = {}
        self._latest = self._state()

    def _state(self, earlier: Any = ABSENT) -> Any:
        """What checks read is copied afresh, since Python takes 1 and True for equal."""
        state = self._call(self._world.state)
        try:
            return _copy_of(state, earlier)
        except ValueError as error:
            raise Misuse(f"gave a state that is not JSON data: {error}") from None

    def _keep_turns_before(self, turn: int) -> None:
        for kept in self._kept_turns:
            if kept < turn and kept not in self._by_turn:
                self._by_turn[kept] = self._state()

    def answer(
        self, turn: int, name: str, args: Any, parameters: list[str] | None, most_changes: int
    ) -> dict[str, Any]:
        self._keep_turns_before(turn)
        answer: dict[str, Any] = {"result": None, "error": None}
        given = Arguments(as_json(args)) if isinstance(args, dict) else args
        try:
            result = self._call(self._world.call, name, given)
        except Exception as error:
            if not is_refusal(error, args, getattr(given, "missing", None), parameters):
                raise
            answer["error"] = _error_text(error)
        else:
            answer["result"] = jsonable(result)
        before = self._latest
        self._latest = self._state(before)
        return answer | {"changes": list(islice(_changes(before, self._latest), most_changes))}

    def read(self, turn: int | str, paths: list[str], folder: str | None) -> dict[str, Any]:
        """The values at these paths when a turn ended. With a `folder`, the whole state goes into a file there."""
        state = self._by_turn[turn] if turn in self._by_turn else self._state()
        if folder:
            with open(os.path.join(folder, str(turn)), "w", encoding="utf-8") as file:
                file.write(json.dumps(state))
        values = {path: lookup(state, path) for path in paths}
        found = {path: value for path, value in values.items() if value is not ABSENT}
        slips = {path: meant for path in paths if path not in found and (meant := likely_meant(state, path))}
        return found | ({LIKELY_MEANT: slips} if slips else {})
