"""One conversation's environment, inside the host. Its state stays here, however large it is."""

import os
from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec

from studio.agents.host.misuse import Misuse, jsonable
from studio.agents.host.state_changes import changes
from studio.domain import limits
from studio.domain.values import ABSENT, lookup

_encode = msgspec.json.Encoder(enc_hook=jsonable).encode


def _error_text(error: Exception) -> str:
    """The message of a KeyError is only the key."""
    if isinstance(error, KeyError) or not str(error):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return str(error)


class HostedEnvironment:
    def __init__(self, world: Any, call: Callable[..., Any], kept_turns: list[int]) -> None:
        """`call` runs a function of the user's. The state is kept as it is at the end of each of `kept_turns`."""
        for method in ("call", "state"):
            if not callable(getattr(world, method, None)):
                raise Misuse(f"returned a {type(world).__name__}, which has no method `{method}`")
        self._world = world
        self._call = call
        self._kept_turns = kept_turns
        self._by_turn: dict[int | str, bytes] = {}
        self._latest: bytes | None = None
        self._first = self.state()

    def state(self) -> bytes:
        """As JSON."""
        if self._latest is None:
            state = self._call(self._world.state)
            try:
                self._latest = _encode(state)
            except (TypeError, ValueError, RecursionError) as error:
                raise Misuse(f"gave a state that is not JSON data: {error}") from None
        return self._latest

    def has_changes_of(self, earlier: "HostedEnvironment") -> bool:
        """Whether it starts with something that the calls of an earlier one did, as when the two share a list."""
        start = msgspec.Raw(earlier._first)
        made = set(islice(changes(start, msgspec.Raw(earlier.state())), limits.STATE_CHANGES))
        return bool(made) and not made.isdisjoint(changes(start, msgspec.Raw(self._first)))

    def _keep_turns_before(self, turn: int) -> None:
        for kept in self._kept_turns:
            if kept < turn and kept not in self._by_turn:
                self._by_turn[kept] = self.state()

    def answer(self, turn: int, name: str, args: Any, lists_changes: bool) -> dict[str, Any]:
        self._keep_turns_before(turn)
        before = self.state() if lists_changes else None
        self._latest = None
        answer: dict[str, Any] = {"result": None, "error": None, "changes": []}
        try:
            result = self._call(self._world.call, name, args)
        except Exception as error:
            answer["error"] = _error_text(error)
        else:
            answer["result"] = jsonable(result)
        if before is not None:
            found = changes(msgspec.Raw(before), msgspec.Raw(self.state()))
            answer["changes"] = list(islice(found, limits.STATE_CHANGES + 1))
        return answer

    def read(self, turn: int | str, paths: list[str], folder: str | None) -> dict[str, Any]:
        """The values at these paths when a turn ended. With a `folder`, the whole state goes into a file there."""
        encoded = self._by_turn.get(turn) or self.state()
        if folder:
            with open(os.path.join(folder, str(turn)), "wb") as file:
                file.write(encoded)
        if not paths:
            return {}
        state = msgspec.json.decode(encoded)
        values = {path: lookup(state, path) for path in paths}
        return {path: value for path, value in values.items() if value is not ABSENT}
