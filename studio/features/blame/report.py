"""What a search for the guilty changes came to, as JSON and in words."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from studio.domain.text import clip, plural
from studio.domain.usage import Usage
from studio.editing.drafts import FileEdit
from studio.features.blame.search import Ending, Outcomes
from studio.reports.blocks import Block, Heading, Item, Own, Paragraph

_LINE_LENGTH = 300


class GuiltyHunk(Struct):
    """`removed` and `added` each hold one line or none. Both are empty for a file that changed as a whole."""

    file: str
    line: int
    """0 for a switch of model, which is in no file."""
    removed: list[str]
    added: list[str]

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def describe(self) -> list[str]:
        if not self.removed and not self.added:
            return [f"{self.file} (the whole file)"]
        removed = [f"  - {clip(line, _LINE_LENGTH)}" for line in self.removed]
        added = [f"  + {clip(line, _LINE_LENGTH)}" for line in self.added]
        return [self.place, *removed, *added]


class Passes(Struct):
    passed: int
    trials: int

    @classmethod
    def of(cls, tally: Outcomes) -> "Passes":
        return cls(tally.passed, tally.trials)

    def __str__(self) -> str:
        return f"{self.passed} of {self.trials}"


class BlameReport(Struct, rename="camel", kw_only=True):
    version: int = 1
    id: str
    outcome: Ending
    model_calls: dict[str, int]
    conversations: int
    changes: int
    guilty_changes: int
    hunks: list[GuiltyHunk]
    dependent_hunks: list[GuiltyHunk]
    """They do not run without the guilty ones, so a revert must take them too."""
    base: Passes
    head: Passes
    alone: Passes
    """Of the base with only the guilty changes, in the trials that confirmed them."""
    revert_is_enough: bool | None
    last_error: str | None
    """Of any trial. Errors count neither for nor against a change."""

    @property
    def headline(self) -> str:
        if self.outcome == "found" and self.guilty_changes == 1:
            return f"{self.id} is broken by this change, out of {self.changes}:"
        if self.outcome == "found":
            return f"{self.id} is broken by these {self.guilty_changes} changes together, out of {self.changes}:"
        if self.outcome == "noChanges":
            return f"Nothing to blame: the agent of {self.id} has no line that differs from the base's."
        sides = f"the base passed {self.base} trials, and the edited agent {self.head}"
        if self.outcome == "undecided":
            return f"Cannot tell which of {plural(self.changes, 'change')} broke {self.id}: {sides}."
        return f"{self.id} is not reliably broken: {sides}."

    @property
    def evidence(self) -> str:
        if self.outcome != "found":
            return f"Some trials ended in errors. The last: {self.last_error}" if self.last_error else ""
        them = "it" if self.guilty_changes == 1 else "them"
        trials = f"The base passed {self.base} trials, and {self.alone} with only {them} applied."
        if self.dependent_hunks:
            places = clip(", ".join(hunk.place for hunk in self.dependent_hunks), _LINE_LENGTH)
            trials += f" A revert must take {places} too, or the agent does not run."
            them = "them all"
        if self.revert_is_enough is None:
            return f"{trials} Cannot tell whether reverting {them} is enough."
        if self.revert_is_enough:
            return f"{trials} Reverting {them} is enough."
        return f"{trials} Reverting {them} is not enough: another change breaks it too. Revert, and blame again."

    def blocks(self, usage: Usage) -> Iterator[Block]:
        yield Heading(self.headline, "red" if self.hunks else "yellow")
        for hunk in self.hunks:
            yield from (Item(line, indent=2) for line in hunk.describe())
        if self.evidence:
            yield Paragraph(self.evidence)
        yield Paragraph(Own(f"{plural(self.conversations, 'conversation')} · {usage.describe()}"))


class Blamed(NamedTuple):
    report: BlameReport
    reverts: list[FileEdit]
    """They hold files' texts as they are, so no key has been taken out of them."""
