"""What blame gives the UI."""

from typing import NamedTuple

from studio.editing.drafts import FileEdit
from studio.features.blame.report import BlameReport


class Blamed(NamedTuple):
    report: BlameReport
    reverts: list[FileEdit]
    """They hold files' texts as they are, so no key has been taken out of them."""
