"""A model's reply as it is kept, with when and why it was recorded."""

import re
from typing import NamedTuple

_CREATED = re.compile(rb'"created(?:_at)?": ?(\d{10})\b')


class StoredReply(NamedTuple):
    """The body of a reply as the provider sent it, with what it took to get it."""

    body: bytes
    latency_ms: int
    cost: float | None
    recorded_at: float | None = None
    """Seconds since 1970, to the millisecond. None if release 0.1.0 recorded it."""
    stood_in_for: frozenset[str] | None = None
    """Keys of the requests to earlier models of a list that had failed. None if release 0.1.0 recorded it."""
    is_exported: bool = False
    """It was read from an exported file, so the store may not hold its request."""

    @property
    def made_at(self) -> float | None:
        """When it was recorded, or else the time that the provider wrote into it."""
        if self.recorded_at is not None:
            return self.recorded_at
        created = _CREATED.search(self.body)
        return float(created[1]) if created else None


def newer(stored: StoredReply, exported: StoredReply) -> StoredReply:
    """The one that replays, of two replies to the same request."""
    stored_at = stored.made_at or 0
    exported_at = exported.made_at or 0
    if stored_at > exported_at or not exported_at:
        return stored
    if stored_at == exported_at and stored.stood_in_for:
        # It is one reply, which has stood in for a failed model since it was exported.
        return exported._replace(stood_in_for=stored.stood_in_for | (exported.stood_in_for or frozenset()))
    return exported
