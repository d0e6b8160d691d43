"""What the replay of an agent's own code needs beside replies. A note is stored, exported and pruned like a reply."""

import time
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from studio.domain.events import RequestRef
from studio.domain.problems import StudioError
from studio.domain.values import encode
from studio.models.spending import RunState
from studio.store.replies import Replies
from studio.store.stored_reply import StoredReply

T = TypeVar("T")


@dataclass(slots=True)
class Notes:
    """What one conversation's replay needs beside replies. A note is stored, exported and pruned like a reply."""

    replies: Replies
    fixture: str
    run: RunState
    is_read_only: bool

    def find(self, key: str) -> StoredReply | None:
        """The reply or the note that this run may replay."""
        if not self.run.may_replay(key):
            return None
        return self.replies.find(key, self.fixture)

    def read(self, key: str, kind: type[T]) -> T | None:
        stored = self.find(key)
        try:
            return msgspec.json.decode(stored.body, type=kind) if stored else None
        except msgspec.DecodeError as error:
            raise StudioError(f"what is stored under the key {key} is damaged: {error}. Run fresh") from None

    def keep(self, key: str, note: msgspec.Struct) -> None:
        if not self.is_read_only:
            stored = StoredReply(encode(note), 0, 0.0, round(time.time(), 3), frozenset())
            self.replies.put(RequestRef(key, "", ""), [], stored, self.fixture)
