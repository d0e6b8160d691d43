"""The services for forks and for talking. Each is imported at its first use, to keep start-up quick."""

from functools import cached_property
from typing import TYPE_CHECKING

from studio.session.session import Session
from studio.worker.edit_service import EditService

if TYPE_CHECKING:
    from studio.worker.fork_service import ForkService
    from studio.worker.talk_service import TalkService


class SteeredServices:
    def __init__(self, session: Session, edits: EditService) -> None:
        self._session = session
        self._edits = edits

    @cached_property
    def forks(self) -> "ForkService":
        from studio.worker.fork_service import ForkService

        return ForkService(self._session, self._edits)

    @cached_property
    def talks(self) -> "TalkService":
        from studio.worker.talk_service import TalkService

        return TalkService(self._session, self._edits)

    def close(self) -> None:
        if "talks" in vars(self):
            self.talks.stop()
