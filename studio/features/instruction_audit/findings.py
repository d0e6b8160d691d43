"""What an audit of instructions has found, and where it is kept for the editor's marks."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from studio.domain.text import plural
from studio.domain.values import encode
from studio.editing.saving import replace_atomically


class AuditedLine(Struct):
    text: str
    file: str | None = None
    """From the project's root. None for text of an agent's own code that was not found in the project."""
    line: int | None = None
    rows: list[str] = []
    """The lines of that file that hold it, stripped, by which the editor finds it again."""
    tested: bool | None = None
    fixtures: list[str] = []
    is_backed_up: bool = False
    """Its fixtures fail without it only when some other line is gone too."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "sent by the agent"

    @property
    def mark(self) -> str:
        return {True: "●", False: "○", None: "?"}[self.tested]


class LineAudit(Struct):
    root: str
    suites: list[str]
    lines: list[AuditedLine]
    versions: dict[str, str]
    """Of each case that it was asked for, with its agent."""
    left_out: dict[str, str] = {}
    """Why a case is no evidence, by its key."""
    errors: dict[str, str] = {}
    has_all_fixtures: bool = True
    """Each line names every fixture that needs it, and not only those that the runs sufficed for."""
    conversations: int = 0
    staleness: str = ""
    """What has changed since."""

    @property
    def is_empty(self) -> bool:
        return all(line.tested is None for line in self.lines)

    @property
    def headline(self) -> str:
        tested = sum(line.tested is True for line in self.lines)
        unknown = sum(line.tested is None for line in self.lines)
        text = (
            f"{tested:,} of {plural(len(self.lines), 'line')} tested, {len(self.lines) - tested - unknown:,} untested"
        )
        return f"{text}, {unknown:,} not known" if unknown else text


def _read(path: Path) -> list[LineAudit]:
    """The file only saves running the audit again, which stored replies make free, so a bad one counts as empty."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=list[LineAudit])
    return []


def _path(root: str) -> Path:
    from studio.store.database import store_folder

    return store_folder(root) / "instruction-audits.json"


def kept_audits(root: str) -> list[LineAudit]:
    return [audit for audit in _read(_path(root)) if audit.root == root]


def keep_audit(audit: LineAudit) -> None:
    """In place of any earlier audit of one of its suites."""
    path = _path(audit.root)
    others = [each for each in _read(path) if each.root != audit.root or set(audit.suites).isdisjoint(each.suites)]
    with suppress(OSError):
        replace_atomically(path, encode([*others, audit]))
