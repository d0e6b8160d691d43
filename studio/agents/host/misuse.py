"""Refusing what users' code should not have given."""

from typing import Any


class Misuse(Exception):
    """Users' code ran, but is not or did not give what it should."""


def jsonable(value: Any) -> Any:
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return to_jsonable_python(value, by_alias=True, inf_nan_mode="null")
    except PydanticSerializationError as error:
        raise Misuse(f"gave something that is not JSON data: {error}") from None
