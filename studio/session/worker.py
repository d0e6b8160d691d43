"""The process that runs evals for the UI. It leaves when its input ends."""

import asyncio
import os
import sys
import threading
from contextlib import suppress

import msgspec

from studio.domain.memory import collect_less
from studio.domain.problems import Invalid, StudioError
from studio.domain.proposals import Proposal
from studio.domain.settings import Settings
from studio.domain.values import encode
from studio.session.edit_service import EditService
from studio.session.protocol import Request, Response
from studio.session.relay import Relay
from studio.session.service import Service
from studio.session.signals import run_until_stopped
from studio.session.watcher import watching


async def _serve(request: Request, services: tuple[object, ...], relay: Relay) -> None:
    method = next(getattr(service, request.method) for service in services if hasattr(service, request.method))
    value, error = None, None
    try:
        value = await method(*request.args)
    except (StudioError, Invalid, OSError) as refusal:
        error = str(refusal)
    except Exception as bug:
        error = f"That did not work: {bug!r}"
    if request.ticket is not None:
        if not isinstance(value, Proposal):  # That is a file's text, which must be saved as it is.
            value = relay.session.redacted(value)
        relay.send(Response(request.ticket, msgspec.Raw(encode(value)), relay.session.redacted(error)), 0)
    elif error:
        relay.notice(error)


def _read_requests(loop: asyncio.AbstractEventLoop, requests: asyncio.Queue[Request | None]) -> None:
    with open(os.dup(0), "rb") as lines, suppress(RuntimeError):
        for line in lines:
            loop.call_soon_threadsafe(requests.put_nowait, msgspec.json.decode(line, type=Request))
        loop.call_soon_threadsafe(requests.put_nowait, None)


async def _work(settings: Settings) -> None:
    relay = Relay(settings, os.dup(1))
    os.dup2(2, 1)
    session, service = relay.session, Service(relay)
    services = (service, EditService(session))
    requests: asyncio.Queue[Request | None] = asyncio.Queue()
    threading.Thread(target=_read_requests, args=(asyncio.get_running_loop(), requests), daemon=True).start()
    serving: set[asyncio.Task[None]] = set()
    session.discover()
    session.focus = next(iter(session.cases), None)
    session.run_all("opened", fresh=settings.fresh)
    try:
        async with watching(session, service.on_paths):
            while request := await requests.get():
                serving.add(task := asyncio.create_task(_serve(request, services, relay)))
                task.add_done_callback(serving.discard)
    finally:
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)
        await session.close()


if __name__ == "__main__":
    collect_less()
    with suppress(AttributeError):
        os.nice(5)  # On a busy machine the screen comes first.
    with suppress(KeyboardInterrupt):
        run_until_stopped(_work(msgspec.json.decode(sys.argv[1], type=Settings)))
