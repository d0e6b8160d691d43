"""Replaces the bodies of the functions that a suite names as tools."""

from collections.abc import Callable
from typing import Any


def replace_body(function: Callable[..., Any], name: str) -> None:
    raise NotImplementedError
