"""Tells an environment's refusal of a call, which the model gets, from a bug, which the user must get."""

import dis
import re
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from .modules import is_standard, is_users

_ALWAYS_BUGS = (NameError, ImportError, SyntaxError, NotImplementedError, RecursionError)
_BUGS_OF_LIBRARIES = {"OperationalError", "ProgrammingError", "JSONDecodeError"}
_WRONG_KEYWORD = re.compile(r"unexpected keyword argument '(.*?)'|missing \d+ required .*?arguments?: '(.*?)'")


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


class Arguments(dict[str, Any]):
    """A call's arguments. They show whether a KeyError is about one that the model left out."""

    missing: object = None

    def __missing__(self, key: str) -> Any:
        self.missing = key
        raise KeyError(key)


def is_refusal(error: Exception, args: Any, missing: object, parameters: list[str] | None) -> bool:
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
