"""Refusing what users' code should not have given."""

from typing import Any

from .values import as_json


class Misuse(Exception):
    """Users' code ran, but is not or did not give what it should."""


def jsonable(value: Any) -> Any:
    try:
        return as_json(value)
    except ValueError as error:
        raise Misuse(f"gave something that is not JSON data: {error}") from None
