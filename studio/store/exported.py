"""Replies as text to commit: replies/FIXTURE-ID.json in the project root."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from studio.domain.case_ids import export_name, split_key
from studio.domain.problems import Problem, StudioError
from studio.domain.values import Json, decode, encode, format_version, pretty
from studio.store.stored_reply import StoredReply

FOLDER = "replies"
VERSION = 1
_TRIAL_IN_STEP = re.compile(r"trial (\d+)")


class Sample(msgspec.Struct, frozen=True, order=True):
    """Which of a fixture's conversations a reply belongs to."""

    model: str
    """The agent's model. A judge's or a fallback's reply has another."""
    trial: int
    """From 1."""


class ExportedReply(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """One reply as an exported file holds it."""

    step: str
    """For reviewers only."""
    model: str
    sample: Sample | None = None
    key: str
    recorded_at: datetime | None = None
    stood_in_for: list[str] | None = None
    latency_ms: int
    cost: float | None
    reply: Json

    @classmethod
    def of(cls, stored: StoredReply, *, step: str, model: str, sample: Sample, key: str) -> "ExportedReply":
        entry = cls(
            step=step,
            model=model,
            sample=sample,
            key=key,
            latency_ms=stored.latency_ms,
            cost=stored.cost,
            reply=decode(stored.body),
        )
        if stored.recorded_at is not None:
            entry.recorded_at = datetime.fromtimestamp(stored.recorded_at, UTC)
        if stored.stood_in_for is not None:
            entry.stood_in_for = sorted(stored.stood_in_for)
        return entry

    def as_stored(self) -> StoredReply:
        recorded_at = None
        if self.recorded_at:
            recorded_at = round(self.recorded_at.timestamp(), 3)
        stood_in_for = None
        if self.stood_in_for is not None:
            stood_in_for = frozenset(self.stood_in_for)
        return StoredReply(encode(self.reply), self.latency_ms, self.cost, recorded_at, stood_in_for, is_exported=True)


class _ExportFile(msgspec.Struct):
    """The whole of one fixture's exported file."""

    version: int
    fixture: str
    replies: list[ExportedReply]


def render(fixture: str, replies: list[ExportedReply]) -> str:
    """The text of a fixture's exported file."""
    return pretty(_ExportFile(VERSION, fixture, replies)) + "\n"


def export_path(root: str, fixture: str) -> Path:
    return Path(root, FOLDER, f"{fixture}.json")


def _infer_samples(entries: list[ExportedReply]) -> None:
    """A file of release 0.1.0 holds one model's conversations, and names the trial only in `step`."""
    for entry in entries:
        if entry.sample is None:
            trial = _TRIAL_IN_STEP.match(entry.step)
            number = int(trial[1]) if trial else 1
            entry.sample = Sample(entries[0].model, number)


def entries_in(data: bytes) -> list[ExportedReply]:
    """Of a file as another revision has it. Empty for anything but an export."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.decode(data.decode("utf-8-sig"), type=_ExportFile).replies
    return []


def _newest_by_key(entries: Iterable[ExportedReply]) -> dict[str, StoredReply]:
    pairs = [(entry.key, entry.as_stored()) for entry in entries]
    return dict(sorted(pairs, key=lambda pair: pair[1].made_at or 0))


class ExportedReplies:
    """A project's exported files, each read when it is first needed."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._by_fixture: dict[str, dict[str, StoredReply]] = {}
        self._anywhere: dict[str, StoredReply] | None = None
        self._has_folder = Path(root, FOLDER).is_dir()
        self._last_resort: dict[str, StoredReply] = {}

    def fall_back_on(self, entries: list[ExportedReply]) -> None:
        """For the requests that no file answers."""
        self._last_resort = _newest_by_key(entries)

    def reload(self) -> None:
        self._by_fixture = {}
        self._anywhere = None
        self._has_folder = Path(self._root, FOLDER).is_dir()

    def entries(self, fixture: str) -> list[ExportedReply]:
        """Empty if the fixture has no file. Raises StudioError for one that cannot be read."""
        path = export_path(self._root, fixture)
        try:
            text = path.read_text("utf-8-sig")
            version = format_version(text)
            if version <= VERSION:
                entries = msgspec.json.decode(text, type=_ExportFile).replies
                _infer_samples(entries)
                return entries
            message = f"these replies have format version {version}; this release reads up to {VERSION}. Upgrade it"
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            message = f"cannot read these exported replies ({error}). Restore the file, or delete it and export again"
        raise StudioError(Problem(message, f"{FOLDER}/{fixture}.json", 1))

    def entries_of_case(self, key: str) -> list[ExportedReply]:
        return self.entries(export_name(*split_key(key)))

    def every_file(self) -> Iterator[tuple[str, list[ExportedReply]]]:
        """The fixture and the entries of each file that is an export."""
        folder = Path(self._root, FOLDER)
        for path in sorted(folder.rglob("*.json")):
            fixture = path.relative_to(folder).as_posix().removesuffix(".json")
            with suppress(StudioError):
                yield fixture, self.entries(fixture)

    def of_fixture(self, fixture: str, key: str) -> StoredReply | None:
        """The reply to that request in the fixture's own file."""
        if not self._has_folder:
            return None
        if fixture not in self._by_fixture:
            self._by_fixture[fixture] = _newest_by_key(self.entries_of_case(fixture))
        return self._by_fixture[fixture].get(key)

    def anywhere(self, key: str) -> StoredReply | None:
        """The newest in any file, since a renamed or copied fixture makes the same requests."""
        if self._anywhere is None:
            self._anywhere = _newest_by_key(entry for _, entries in self.every_file() for entry in entries)
        return self._anywhere.get(key) or self._last_resort.get(key)
