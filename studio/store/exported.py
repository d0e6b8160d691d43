"""Replies as text to commit: replies/FIXTURE-ID.json in the project root."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from studio.domain.problems import Problem, StudioError
from studio.domain.values import Json, encode, format_version, pretty

FOLDER = "replies"
VERSION = 1


class StoredReply(NamedTuple):
    body: bytes
    latency_ms: int
    cost: float | None


class ExportedReply(msgspec.Struct, rename="camel"):
    step: str
    """For reviewers only."""
    model: str
    key: str
    latency_ms: int
    cost: float | None
    reply: Json


class _File(msgspec.Struct):
    version: int
    fixture: str
    replies: list[ExportedReply]


def render(fixture: str, replies: list[ExportedReply]) -> str:
    return pretty(_File(VERSION, fixture, replies)) + "\n"


def is_export(path: Path) -> bool:
    try:
        msgspec.json.decode(path.read_text("utf-8-sig"), type=_File)
    except (OSError, ValueError, msgspec.DecodeError):
        return False
    return True


class ExportedReplies:
    def __init__(self, root: str) -> None:
        self._root = Path(root)
        self._loaded: dict[str, StoredReply] | None = None
        self._unreadable: dict[Path, Problem] = {}

    def path_of(self, fixture: str) -> Path:
        return self._root / FOLDER / f"{fixture}.json"

    def paths(self) -> list[Path]:
        return sorted((self._root / FOLDER).rglob("*.json"))

    def reload(self) -> None:
        self._loaded = None

    def get(self, key: str, fixture: str) -> StoredReply | None:
        """Looks in every file, since a renamed or copied fixture makes the same requests."""
        if self._loaded is None:
            self._unreadable = {}
            self._loaded = {
                entry.key: StoredReply(encode(entry.reply), entry.latency_ms, entry.cost)
                for path in self.paths()
                for entry in self._read(path)
            }
        if self._unreadable and key not in self._loaded and (problem := self._unreadable.get(self.path_of(fixture))):
            raise StudioError(problem)
        return self._loaded.get(key)

    def _read(self, path: Path) -> list[ExportedReply]:
        try:
            text = path.read_text("utf-8-sig")
            if (version := format_version(text)) <= VERSION:
                return msgspec.json.decode(text, type=_File).replies
            message = f"these replies have format version {version}; this release reads up to {VERSION}. Upgrade it"
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            message = f"cannot read these exported replies ({error}). Restore the file, or delete it and export again"
        self._unreadable[path] = Problem(message, path.relative_to(self._root).as_posix(), 1)
        return []
