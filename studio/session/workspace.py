"""One project's store, and the caller that uses it."""

from collections.abc import Callable

from studio.models.caller import Caller
from studio.models.live import LiveCalls
from studio.models.spending import Budget
from studio.store.database import Database
from studio.store.history import History
from studio.store.replies import Replies
from studio.store.room import retry_after_shortage
from studio.store.uses import Uses


class Workspace:
    def __init__(self, root: str, live: LiveCalls, budget: Budget, notify: Callable[[str], None]) -> None:
        self.database = Database(root, notify)
        self.replies = Replies(self.database, root)
        self.history = History(self.database)
        self.caller = Caller(self.replies, live, budget)
        self.uses = Uses(self.database, root)
        retry_after_shortage(self.database)

    def refresh(self) -> None:
        """Between runs: the user may have freed some space, deleted the store or pulled other exports."""
        had_trouble = self.database.trouble
        self.database.refresh()
        self.replies.exported.reload()
        if had_trouble:
            retry_after_shortage(self.database)
            self.replies.commit()

    def close(self) -> None:
        self.replies.commit()
        self.database.close()
