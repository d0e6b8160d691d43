"""A bulk edit on its way to review. The texts to be saved stay in the worker."""

from msgspec import Struct


class FixtureEdit(Struct):
    """One fixture's part of a bulk edit."""

    key: str
    diff: list[str]
    """The lines of a unified diff, without the names of the files."""
    caution: str


class BulkDraft(Struct):
    """The edits that were drafted for several fixtures, and why the others got none."""

    id: str
    edits: list[FixtureEdit]
    refusals: dict[str, str]
