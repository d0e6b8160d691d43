"""Changes that the studio proposes to users' files."""

from os.path import commonprefix

from msgspec import Struct


class FileEdit(Struct):
    """A new text for one file."""

    path: str
    before: str | None
    """The text that it was made from. None for a new file."""
    after: str
    note: str

    @property
    def changed_lines(self) -> range:
        """The lines of `after` from the first that differs to the last, counting from 1."""
        old = (self.before or "").split("\n")
        new = self.after.split("\n")
        same_at_start = len(commonprefix([old, new]))
        same_at_end = len(commonprefix([old[same_at_start:][::-1], new[same_at_start:][::-1]]))
        first = same_at_start + 1
        return range(first, max(first, len(new) - same_at_end) + 1)
