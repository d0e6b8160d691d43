"""Keeps values on disk between the passes of an import, so that memory need not hold all the logs."""

import os
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

import msgspec

from studio.domain.values import encode

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Shelved(Generic[T]):
    file: IO[bytes]
    offset: int
    kind: type[T]

    def load(self) -> T:
        self.file.seek(self.offset)
        return msgspec.json.decode(self.file.readline(), type=self.kind)


class Shelf:
    """A temporary file with a line of JSON for each value."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._texts: dict[int, Shelved[str]] = {}

    def put(self, value: T, kind: type[T]) -> Shelved[T]:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(encode(value) + b"\n")
        return Shelved(self._file, offset, kind)

    def put_once(self, text: str) -> Shelved[str]:
        """Equal texts give the same object."""
        if hash(text) not in self._texts:
            self._texts[hash(text)] = self.put(text, str)
        return self._texts[hash(text)]
