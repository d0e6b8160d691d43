"""Runs blame for the UI, against a case's baseline."""

import asyncio
from collections.abc import Callable

from studio.domain.problems import StudioError
from studio.features.blame.blame import Blame
from studio.features.compare.baseline_sides import BaselineSides
from studio.features.compare.sides import Sides
from studio.session.session import Session
from studio.worker import updates


class Blaming:
    """One search runs at a time. Whatever ends it, its replies stay stored, so starting again costs little."""

    def __init__(self, session: Session, send: Callable[[updates.Update], None]) -> None:
        self._session = session
        self._send = send
        self._searches: set[asyncio.Task[object]] = set()

    def stop(self) -> None:
        for task in self._searches:
            if not task.cancelling():  # A second cancellation would cut its cleaning up short.
                task.cancel()
                self._send(updates.Settled("Blame was cancelled. Its replies are stored."))

    async def run(self, key: str) -> None:
        """Raises StudioError."""
        session = self._session
        result = session.results.get(key)
        if not result or key in session.unsettled:
            raise StudioError("Blame starts from a finished run. Wait for it, or run the fixture.")
        if result.verdict not in ("failed", "scored"):
            raise StudioError(f"Blame is for a fixture that fails, and the verdict of {key} is `{result.verdict}`.")
        if any(not task.cancelling() for task in self._searches):
            raise StudioError("Blame is running already. Wait for it, or cancel it.")
        task = asyncio.current_task()
        assert task
        self._searches.add(task)
        task.add_done_callback(self._searches.discard)
        async with Sides(session, "blame") as sides:
            sides.batch.always_asks = True
            base = BaselineSides(sides).of(key)
            blame = Blame(sides, base, key, lambda text: self._send(updates.Blaming(f"Blaming {key}: {text}")))
            blamed = await blame.run()
        self._send(updates.Blamed(blamed.report, blamed.reverts))
