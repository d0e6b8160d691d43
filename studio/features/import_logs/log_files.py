"""From the bytes of a log file to its conversations, whichever format it has."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TextIO

from studio.domain.problems import Problem, StudioError
from studio.domain.redaction import MASK, Redactor
from studio.features.import_logs.formats.accounting import states_of
from studio.features.import_logs.formats.entries import LoggedChat, Unreadable
from studio.features.import_logs.formats.inspect_ai import samples_in_archive
from studio.features.import_logs.formats.records import CHUNK, read_records
from studio.features.import_logs.formats.registry import SUPPORTED, Rank, read_logs
from studio.features.import_logs.formats.unsupported import kind_of_bytes, kind_of_text
from studio.features.import_logs.shelf import Shelf, Shelved
from studio.features.import_logs.transcripts import ShelvedTranscript
from studio.features.import_logs.turns import to_transcript
from studio.loading.files import decode_text

# A production log holds other keys than the project's. It may be JSON, in which `\n` comes right before a key.
_KEY = re.compile(
    r"(?:(?<![\w+/-])|(?<=\\[nt]))"
    r"(?:sk-(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{20})[\w-]{32,}|sk-lf-[0-9a-f-]{36}|AIza[\w-]{35}|lsv2_[a-z]{2}_\w{32,}"
    r"|(?:gsk|hf|gh[pousr]|[sr]k_live)_[A-Za-z0-9]{24,}|github_pat_\w{40,}|xox[abp]-[\w-]{24,})"
)
_KEY_OPENINGS = ("sk-", "AIza", "lsv2_", "gsk_", "hf_", *(f"gh{kind}_" for kind in "pousr"), "_live_", "_pat_", "xox")


@dataclass
class KeyMasker:
    """Takes API keys out of the texts of a log, and counts the places."""

    redactor: Redactor
    count: int = 0

    def __call__(self, text: str) -> str:
        masked = self.redactor.text(text)
        if any(opening in masked for opening in _KEY_OPENINGS):  # The pattern is slow.
            masked = _KEY.sub(MASK, masked)
        if masked != text:
            self.count += masked.count(MASK) - text.count(MASK)
        return masked


def _opening(data: IO[bytes]) -> bytes:
    data.seek(0)
    opening = data.read(CHUNK)
    data.seek(0)
    return opening


def _is_text(text: TextIO) -> bool:
    try:
        return not any("\0" in chunk for chunk in iter(lambda: text.read(CHUNK), ""))
    except UnicodeDecodeError:
        return False


@contextmanager
def open_log(file: str) -> Iterator[TextIO]:
    """The text of a log file. Raises StudioError, which says what a file that is not text looks like."""
    with ExitStack() as files:
        data: IO[bytes] = files.enter_context(open(file, "rb"))
        if not data.seekable():  # A pipe can be read only once.
            copy = files.enter_context(TemporaryFile())
            shutil.copyfileobj(data, copy)
            data = copy
        if _opening(data).startswith(b"PK\x03\x04"):
            samples = files.enter_context(TemporaryFile())
            try:
                samples.writelines(samples_in_archive(data))
            except ValueError as error:
                raise StudioError(Problem(f"this zip archive cannot be read: {error}", file)) from None
            if samples.tell():
                data = samples
        if kind := kind_of_bytes(_opening(data)):
            raise StudioError(Problem(f"this looks like {kind}. {SUPPORTED}", file))
        text = TextIOWrapper(data, encoding="utf-8-sig", newline="\n")
        if not _is_text(text):
            data.seek(0)
            decode_text(data.read(), file)  # It raises, with the line.
        yield text


@dataclass(slots=True)
class _Found:
    """One conversation of the file."""

    rank: Rank
    outcome: ShelvedTranscript | Problem
    line: int = 0
    length: int = 0
    last_state: int | None = None
    earlier_states: Shelved[list[int]] | None = None


def _skipped(error: Unreadable, file: str, line: int) -> Problem:
    if error.place:
        line = error.place.line
    return Problem(f"skipped this record: {error}", file, line)


def _found(rank: Rank, log: LoggedChat | Unreadable, file: str, shelf: Shelf) -> _Found:
    if isinstance(log, Unreadable):
        return _Found(rank, _skipped(log, file, 1))
    outcome: ShelvedTranscript | Problem
    try:
        outcome = ShelvedTranscript(to_transcript(log, file), shelf)
    except Unreadable as error:
        outcome = _skipped(error, file, log.place.line)
    if log.fault or not (states := states_of(log)):
        return _Found(rank, outcome)
    return _Found(rank, outcome, log.place.line, len(states), states[-1], shelf.put(states[:-1], list))


def _without_snapshots(found: list[_Found], file: str) -> list[_Found]:
    """An app that saves its history at each turn logs one conversation many times, and only the longest is kept."""
    shortest_first = sorted(found, key=lambda each: each.length)
    last_states = {each.last_state for each in found}
    longest: dict[int | None, ShelvedTranscript | Problem] = {}
    for each in shortest_first:
        if each.earlier_states:
            longest |= dict.fromkeys(last_states.intersection(each.earlier_states.load()), each.outcome)
    for each in shortest_first:
        longer = longest.get(each.last_state)
        note = Problem("left out this record, since a longer one repeats all of it", file, each.line)
        if isinstance(longer, ShelvedTranscript) and note not in longer.notes:
            longer.notes.append(note)
    return [each for each in found if each.last_state not in longest]


def _other_kind(text: TextIO) -> str:
    """What the file looks like, if it is neither JSON nor empty."""
    text.seek(0)
    opening = text.read(CHUNK)
    kind = opening.strip() and kind_of_text(opening)
    with suppress(ValueError, RecursionError):
        if kind and any(isinstance(record.value, dict | list) for record in read_records(text, str)):
            return ""
    return kind


def read_transcripts(
    text: TextIO, file: str, clean: Callable[[str], str], shelf: Shelf
) -> list[ShelvedTranscript | Problem]:
    """Each conversation of a log, or a problem in its place. `clean` gets the text of each record first."""
    if kind := _other_kind(text):
        return [Problem(f"this looks like {kind}. {SUPPORTED}", file, 1)]
    try:
        records = read_records(text, clean)
    except (ValueError, RecursionError) as error:
        return [Problem(f"not valid JSON: {getattr(error, 'msg', error)}", file, getattr(error, "lineno", 1))]
    found = [_found(rank, log, file, shelf) for rank, log in read_logs(records)]
    found.sort(key=lambda each: each.rank)
    outcomes = [each.outcome for each in _without_snapshots(found, file)]
    stem = Path(file).stem
    for number, outcome in enumerate(outcomes, 1):
        if isinstance(outcome, ShelvedTranscript):
            outcome.id = outcome.id or f"{stem}-{number}"
    return outcomes
