"""Keeps values on disk between the passes of an import, so that memory need not hold all the logs."""

import os
from typing import IO, Generic, TypeVar

import msgspec

from studio.domain.values import encode

T = TypeVar("T")


class Shelved(Generic[T]):
    """A value that waits as a line of JSON in the shelf, which is a temporary file."""

    __slots__ = ("_kind", "_offset", "_shelf")

    def __init__(self, value: T, kind: type[T], shelf: IO[bytes]) -> None:
        self._kind = kind
        self._shelf = shelf
        self._offset = shelf.seek(0, os.SEEK_END)
        shelf.write(encode(value) + b"\n")

    def load(self) -> T:
        self._shelf.seek(self._offset)
        return msgspec.json.decode(self._shelf.readline(), type=self._kind)
