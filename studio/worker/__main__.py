"""The process that runs evals for the UI. It leaves when its input ends."""

import asyncio
import os
import pickle
import sys
import threading
from contextlib import suppress
from operator import attrgetter

import msgspec

from studio.domain.memory import collect_less
from studio.domain.problems import Invalid, StudioError
from studio.domain.settings import Settings
from studio.editing.drafts import Draft, FileEdit, Saved
from studio.features.blame.report import Blamed
from studio.session.tasks import Background, run_until_stopped
from studio.session.watcher import watching
from studio.worker.backend import Backend
from studio.worker.reporter import OPENED, Reporter
from studio.worker.updates import MethodCall, Response

_TEXTS_OF_FILES = (FileEdit, Draft, Saved, Blamed)
"""They must be saved as they are, so no key is taken out of them."""


def _read_calls(loop: asyncio.AbstractEventLoop, calls: asyncio.Queue[MethodCall | None]) -> None:
    with open(os.dup(0), "rb") as from_the_ui, suppress(RuntimeError):  # The loop has closed.
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                loop.call_soon_threadsafe(calls.put_nowait, pickle.load(from_the_ui))
        loop.call_soon_threadsafe(calls.put_nowait, None)


async def _serve(call: MethodCall, backend: Backend, reporter: Reporter) -> None:
    """If it fails and nobody waits for it, the error goes out as a notice."""
    value = None
    error = None
    try:
        value = await attrgetter(call.method)(backend)(*call.args, **call.keywords)
    except (StudioError, Invalid, OSError) as refusal:
        error = str(refusal)
    except Exception as bug:
        error = f"That did not work: {bug!r}"
    if call.ticket is not None:
        if not isinstance(value, _TEXTS_OF_FILES):
            value = reporter.session.redacted(value)
        reporter.send(Response(call.ticket, pickle.dumps(value), reporter.session.redacted(error)), 0)
    elif error:
        reporter.notice(error)


async def _work(settings: Settings) -> None:
    reporter = Reporter(settings, os.dup(1))
    os.dup2(2, 1)  # A stray print must not reach the UI as an update.
    session = reporter.session
    backend = Backend(reporter)
    calls: asyncio.Queue[MethodCall | None] = asyncio.Queue()
    threading.Thread(target=_read_calls, args=(asyncio.get_running_loop(), calls), daemon=True).start()
    serving = Background()
    session.discover()
    session.focus = next(iter(session.cases), None)
    session.run_all(OPENED, fresh=settings.fresh)
    try:
        async with watching(session, backend.on_paths):
            while call := await calls.get():
                serving.start(_serve(call, backend, reporter))
    finally:
        await serving.close()
        await session.close()


if __name__ == "__main__":
    collect_less()
    with suppress(AttributeError):
        os.nice(5)  # On a busy machine the screen comes first.
    with suppress(KeyboardInterrupt):
        run_until_stopped(_work(msgspec.json.decode(sys.argv[1], type=Settings)))
