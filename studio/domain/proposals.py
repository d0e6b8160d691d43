"""Edits on their way from a run to the editor."""

from msgspec import Struct


class Proposal(Struct):
    path: str
    before: str | None
    """The text that it was made from. None for a new file."""
    text: str
    first_line: int
    last_line: int
    summary: str
