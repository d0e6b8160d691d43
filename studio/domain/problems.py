"""What went wrong, and where."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

KeyPath = tuple[str | int, ...]
OFFLINE_MISS = "offline, with no stored reply"
"""In the message of a problem, it marks a request that only a live run can answer."""


class Source(Struct, frozen=True, array_like=True):
    """A place in a YAML file. Its line is looked up only when someone needs it."""

    file: str
    path: KeyPath = ()

    def at(self, *keys: str | int) -> "Source":
        """The place at `keys` below this one."""
        return Source(self.file, (*self.path, *keys))


@dataclass(frozen=True, slots=True)
class SourceFile:
    """The text of a user's file, as it was loaded. `file` is relative to the project root."""

    file: str
    text: str

    def at_path(self, *path: str | int) -> Source:
        return Source(self.file, path)


class Problem(Struct, frozen=True, omit_defaults=True):
    """An error as the user sees it. `file` is relative to the project root."""

    message: str
    file: str | None = None
    line: int | None = None
    missing: tuple[tuple[KeyPath, Any], ...] = ()
    """For a mock that lacks required fields: where each belongs in the file, and a value that fits."""

    @property
    def place(self) -> str:
        if self.line:
            return f"{self.file}:{self.line}"
        return self.file or ""

    def __str__(self) -> str:
        if self.file:
            return f"{self.place}: {self.message}"
        return self.message


class StudioError(Exception):
    """Something could not load, run or be scored. Shown as its problems, never as a traceback."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]
        super().__init__("\n".join(map(str, self.problems)))


class UnusableReply(StudioError):
    """A judge or a simulated user answered, but with nothing that can be used."""


class Invalid(ValueError):
    """A bad value, at a path below whatever is being validated."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class WrongType(Invalid):
    """A value of the wrong kind. Its message does not name the key, so the loader puts that in front."""


class SourceError(Exception):
    """A problem whose line has yet to be looked up."""

    def __init__(self, message: str, source: Source) -> None:
        super().__init__(message)
        self.source = source
