"""From the bytes of a log file to its conversations, whichever format it has."""

import re
from collections.abc import Iterator
from pathlib import Path

from studio.domain.problems import Problem, StudioError
from studio.domain.redaction import MASK, Redactor
from studio.features.import_logs.formats.entries import Unreadable
from studio.features.import_logs.formats.inspect_ai import samples_in_archive
from studio.features.import_logs.formats.records import read_records
from studio.features.import_logs.formats.registry import SUPPORTED, read_logs
from studio.features.import_logs.formats.unsupported import kind_of_bytes, kind_of_text
from studio.features.import_logs.transcripts import Transcript
from studio.features.import_logs.turns import to_transcript
from studio.loading.files import decode_text

# A production log holds other keys than the project's. It may be JSON, in which `\n` comes right before a key.
_KEY = re.compile(
    r"(?:(?<![\w+/-])|(?<=\\[nt]))"
    r"(?:sk-(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{20})[\w-]{32,}|sk-lf-[0-9a-f-]{36}|AIza[\w-]{35}|lsv2_[a-z]{2}_\w{32,}"
    r"|(?:gsk|hf|gh[pousr]|[sr]k_live)_[A-Za-z0-9]{24,}|github_pat_\w{40,}|xox[abp]-[\w-]{24,})"
)


def without_keys(text: str, redactor: Redactor) -> str:
    return _KEY.sub(MASK, redactor.text(text))


def log_text(data: bytes, file: str) -> str:
    """The text of a log file. Raises StudioError, which says what a file that is not text looks like."""
    if data.startswith(b"PK\x03\x04"):
        try:
            data = samples_in_archive(data) or data
        except ValueError as error:
            raise StudioError(Problem(f"this zip archive cannot be read: {error}", file)) from None
    if kind := kind_of_bytes(data):
        raise StudioError(Problem(f"this looks like {kind}. {SUPPORTED}", file))
    return decode_text(data, file)


def _skipped(error: Unreadable, file: str, line: int) -> Problem:
    if error.place:
        line = error.place.line
    return Problem(f"skipped this record: {error}", file, line)


def read_transcripts(text: str, file: str) -> Iterator[Transcript | Problem]:
    """Each conversation of a log, or a problem in its place."""
    fault = None
    try:
        records = read_records(text)
    except (ValueError, RecursionError) as error:
        records = []
        fault = Problem(f"not valid JSON: {getattr(error, 'msg', error)}", file, getattr(error, "lineno", 1))
    has_json = any(isinstance(record.value, dict | list) for record in records)
    if text.strip() and not has_json and kind_of_text(text):
        fault = Problem(f"this looks like {kind_of_text(text)}. {SUPPORTED}", file, 1)
    if fault:
        yield fault
        return
    del text  # It can be as large as all that is read from it.
    stem = Path(file).stem
    for number, log in enumerate(read_logs(records), 1):
        if isinstance(log, Unreadable):
            yield _skipped(log, file, 1)
            continue
        try:
            yield to_transcript(log, file, f"{stem}-{number}")
        except Unreadable as error:
            yield _skipped(error, file, log.place.line)
