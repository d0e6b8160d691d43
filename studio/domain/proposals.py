"""Edits on their way from a run to the editor."""

from msgspec import Struct


class Proposal(Struct):
    """A new text for a file, with the lines that changed, for the user to review."""

    path: str
    before: str | None
    """The text that it was made from. None for a new file."""
    text: str
    first_line: int
    last_line: int
    summary: str
