"""One conversation's environment, inside the host. Its state stays here, however large it is.

Its refusal of a call, which the model gets, is told from a bug, which the user must get.
"""

import dis
import json
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from types import TracebackType
from typing import Any

from ..values import ABSENT, LIKELY_MEANT, Misuse, as_json, jsonable, likely_meant, lookup
from .modules import is_standard, is_users

_ALWAYS_BUGS = (NameError, ImportError, SyntaxError, NotImplementedError, RecursionError)
_BUGS_OF_LIBRARIES = {"OperationalError", "ProgrammingError", "JSONDecodeError"}
_WRONG_KEYWORD = re.compile(r"unexpected keyword argument '(.*?)'|missing \d+ required .*?arguments?: '(.*?)'")
_SHOWN_CHARACTERS = 200
_Change = tuple[str, str | None, str | None]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    else:
        yield str(value).strip().casefold()


def _is_from(args: Any, subject: object) -> bool:
    """Whether one of the model's values is in `subject`, as a word of its own."""
    text = str(subject).strip().casefold()
    patterns = (rf"(?<![^\W_]){re.escape(given)}(?![^\W_])" if given else r"\A\Z" for given in _texts_in(args))
    return any(re.search(pattern, text) for pattern in patterns)


def _origin_of(error: Exception) -> TracebackType:
    origin = error.__traceback__
    assert origin
    while origin.tb_next:
        origin = origin.tb_next
    return origin


class _Arguments(dict[str, Any]):
    """A call's arguments. They show whether a KeyError is about one that the model left out."""

    missing: object = None

    def __missing__(self, key: str) -> Any:
        self.missing = key
        raise KeyError(key)


def _is_refusal(error: Exception, args: Any, missing: object, parameters: list[str] | None) -> bool:
    """`missing` is the argument that was asked for in vain. `parameters` are those of the tool's schema, if known."""
    if isinstance(error, _ALWAYS_BUGS):
        return False
    origin = _origin_of(error)
    code = origin.tb_frame.f_code
    instruction = dis.opname[code.co_code[origin.tb_lasti]]
    if instruction == "RAISE_VARARGS" and is_users(code.co_filename):
        return True
    kind = type(error)
    if kind.__name__ in _BUGS_OF_LIBRARIES or instruction.startswith("UNPACK"):
        return False
    if isinstance(error, KeyError) and error.args:
        if error.args[0] == missing:
            return parameters is None or missing in parameters
        return _is_from(args, error.args[0])
    if isinstance(error, TypeError):
        return instruction == "CALL_FUNCTION_EX" and _is_a_wrong_keyword(error, args, parameters)
    if isinstance(error, OSError):
        return _is_from(args, error.filename or "?")
    is_about_a_value = isinstance(error, ValueError | IndexError | StopIteration) or kind.__name__ == "IntegrityError"
    return is_about_a_value or not is_standard(kind.__module__)


def _is_a_wrong_keyword(error: TypeError, args: Any, parameters: list[str] | None) -> bool:
    """Whether `tool(**args)` failed through the model's fault. If it kept to the schema, the function is at fault."""
    match = _WRONG_KEYWORD.search(str(error))
    if not match:
        return False
    unexpected, missing = match.groups()
    if unexpected:
        return unexpected in args and unexpected not in (parameters or ())
    return parameters is None or missing in parameters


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
        given = _Arguments(as_json(args)) if isinstance(args, dict) else args
        try:
            result = self._call(self._world.call, name, given)
        except Exception as error:
            if not _is_refusal(error, args, getattr(given, "missing", None), parameters):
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
