"""Running, cancelling, pausing and switching model."""

from typing import TYPE_CHECKING

from studio.ui.screens.dialogs import Prompt
from studio.ui.state import Entry

if TYPE_CHECKING:
    from studio.ui.app import StudioApp


def _run(app: "StudioApp", entries: list[Entry], cause: str, fresh: bool = False) -> None:
    if entries:
        app.client.tell("run", [entry.case.key for entry in entries], cause, fresh)
    else:
        app.say("There is nothing to run.")


def run(app: "StudioApp") -> None:
    _run(app, [app.entry], "run")


def run_fresh(app: "StudioApp") -> None:
    _run(app, [app.entry], "fresh run", fresh=True)


def run_all(app: "StudioApp") -> None:
    _run(app, app.board.fixtures.listed, "run all")


def run_all_fresh(app: "StudioApp") -> None:
    _run(app, app.board.fixtures.listed, "fresh run of all", fresh=True)


def run_failed(app: "StudioApp") -> None:
    _run(app, [entry for entry in app.board.fixtures.listed if entry.needs_attention], "run failed")


def cancel(app: "StudioApp") -> None:
    app.client.tell("cancel")
    app.say("Cancelled. Requests already sent still finish into the store.")


def pause(app: "StudioApp") -> None:
    app.state.is_paused = not app.state.is_paused
    app.client.tell("pause", app.state.is_paused)
    app.sync()


async def pick_model(app: "StudioApp", question: str, current: str) -> str | None:
    known: list[str] = await app.client.ask(list[str], "models", app.entry.case.key)
    return await app.push_screen_wait(Prompt(f"{question}\nAs provider:name. Known: {' '.join(known)}", current, known))


async def model(app: "StudioApp") -> None:
    chosen = await pick_model(
        app, "Which model should every suite use? Leave it empty for their own.", app.state.model or ""
    )
    if chosen is not None:
        await app.client.ask(None, "switch_model", chosen or None)
        app.state.model = app.client.settings.model = chosen or None
