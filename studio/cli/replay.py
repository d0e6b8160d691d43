"""Runs fixtures offline to learn which replies they use, as `studio export` and `studio prune` must."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from msgspec.structs import replace

from studio.domain.settings import Settings
from studio.session.listener import Listener
from studio.session.session import Session


@asynccontextmanager
async def replayed(settings: Settings, only: Collection[str] | None = None) -> AsyncIterator[Session]:
    """A session that has run the selected fixtures, or `only` these of them, and kept no history."""
    session = Session(replace(settings, offline=True), Listener())
    try:
        session.discover()
        batch = session.run_all("replay") if only is None else session.run(only, "replay")
        batch.is_recorded = False
        await session.wait()
        yield session
    finally:
        await session.close()
