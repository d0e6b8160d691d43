"""`studio export` and `studio prune`. Both learn which replies are in use by running offline."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import click

from studio.authoring.saving import replace_atomically
from studio.cli.printing import Printer
from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.domain.values import decode
from studio.loading.discovery import discover, nothing_selected, project_root
from studio.models.caller import Place
from studio.session.listener import Listener
from studio.session.running import run_until_stopped
from studio.session.session import Session
from studio.store.exported import FOLDER, ExportedReply, is_export, render
from studio.store.replies import Replies

_printer = Printer(to_stderr=False)


@asynccontextmanager
async def _replayed(settings: Settings) -> AsyncIterator[Session]:
    settings.offline = True
    session = Session(settings, Listener())
    try:
        session.discover()
        session.run(session.fixtures, "export").is_recorded = False
        await session.wait()
        if not session.results:
            raise nothing_selected(settings)
        errors = [result for result in session.ordered_results() if result.errors]
        _printer.failures(errors, {key: found.root for key, found in session.fixtures.items()})
        yield session
    finally:
        await session.close()


def _used(result: FixtureResult, replies: Replies) -> Iterator[ExportedReply]:
    for trial in result.trials:
        for event in trial.events:
            if isinstance(event, ModelCall) and event.request and (stored := replies.get(event.request.key)):
                step = f"trial {trial.index + 1}, " * (len(result.trials) > 1) + str(
                    Place(event.turn, event.purpose, event.step)
                )
                yield ExportedReply(
                    step, event.model, event.request.key, stored.latency_ms, stored.cost, decode(stored.body)
                )


async def _export(settings: Settings) -> int:
    async with _replayed(settings) as session:
        count = 0
        for result in session.ordered_results():
            replies = session.workspace(session.fixtures[result.id].root).replies
            path = replies.exported.path_of(result.id)
            if not result.errors and (used := list(_used(result, replies))):
                if path.exists() and not is_export(path):
                    raise StudioError(f"{path} is not an export that this release can read. Move it, then export again")
                replace_atomically(path, render(result.id, used).encode())
                count += len(used)
        errors = session.verdicts["error"]
        for root in () if errors else {found.root for found in session.fixtures.values()}:
            exported = session.workspace(root).replies.exported
            current = {exported.path_of(key) for key in (*discover([root]).fixtures, *session.fixtures)}
            for path in exported.paths():
                if path not in current and is_export(path):
                    path.unlink()
    left_out = f"; {plural(errors, 'fixture')} with an error left as before. Run them first" * bool(errors)
    _printer.say(f"Exported {count:,} replies to {FOLDER}/{left_out}")
    return 2 if errors else 0


async def _prune(confirmed: bool) -> None:
    root = str(project_root(Path.cwd()))
    async with _replayed(Settings(paths=[root])) as session:
        if session.verdicts["error"]:
            raise StudioError("Nothing was deleted: it is not known which replies the fixtures with errors use.")
        replies = session.workspace(root).replies
        unused = replies.keys() - {each.key for result in session.results.values() for each in _used(result, replies)}
        question = (
            f"Delete {len(unused):,} stored replies? They include those of other models, trials and earlier edits."
        )
        if unused and (confirmed or click.confirm(question)):
            replies.delete(unused)
            _printer.say(f"Deleted {len(unused - replies.keys()):,} replies.")
        else:
            _printer.say("Nothing was deleted.")


def export_replies(settings: Settings) -> int:
    return run_until_stopped(_export(settings))


def prune_replies(confirmed: bool) -> None:
    run_until_stopped(_prune(confirmed))
