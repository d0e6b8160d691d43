"""The process that runs evals for the UI. It leaves when its input ends."""

import asyncio
import os
import sys
import threading
from contextlib import suppress

import msgspec

from studio.domain.memory import collect_less
from studio.domain.settings import Settings
from studio.session.signals import run_until_stopped
from studio.session.watcher import watching
from studio.worker.dispatch import serve
from studio.worker.edit_service import EditService
from studio.worker.relay import Relay
from studio.worker.requests import Envelope
from studio.worker.service import Service
from studio.worker.steered import SteeredServices


def _read_requests(loop: asyncio.AbstractEventLoop, requests: asyncio.Queue[Envelope | None]) -> None:
    with open(os.dup(0), "rb") as lines, suppress(RuntimeError):
        for line in lines:
            loop.call_soon_threadsafe(requests.put_nowait, msgspec.json.decode(line, type=Envelope))
        loop.call_soon_threadsafe(requests.put_nowait, None)


async def _work(settings: Settings) -> None:
    relay = Relay(settings, os.dup(1))
    os.dup2(2, 1)  # A stray print must not reach the UI as an update.
    session = relay.session
    service = Service(relay)
    edits = EditService(session)
    steered = SteeredServices(session, edits)
    requests: asyncio.Queue[Envelope | None] = asyncio.Queue()
    threading.Thread(target=_read_requests, args=(asyncio.get_running_loop(), requests), daemon=True).start()
    serving: set[asyncio.Task[None]] = set()
    session.discover()
    session.focus = next(iter(session.cases), None)
    session.run_all("opened", fresh=settings.fresh)
    try:
        async with watching(session, service.on_paths):
            while envelope := await requests.get():
                task = asyncio.create_task(serve(envelope, service, edits, steered, relay))
                serving.add(task)
                task.add_done_callback(serving.discard)
    finally:
        relay.audits.stop()
        steered.close()
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)
        await relay.confirming.close()
        await session.close()


if __name__ == "__main__":
    collect_less()
    with suppress(AttributeError):
        os.nice(5)  # On a busy machine the screen comes first.
    with suppress(KeyboardInterrupt):
        run_until_stopped(_work(msgspec.json.decode(sys.argv[1], type=Settings)))
