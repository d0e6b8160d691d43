"""Moving between rows, fixtures, turns, trials and panes."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from studio.ui.flows import editing
from studio.ui.panes.fixtures import matches

if TYPE_CHECKING:
    from studio.ui.app import StudioApp

_FAILING = "is:failing"


async def _failure(app: "StudioApp", direction: int) -> None:
    entries = app.board.fixtures.listed[::direction]
    position = next((index for index, entry in enumerate(entries) if entry is app.state.entry), -1)
    target = next((entry for entry in entries[position + 1 :] + entries[: position + 1] if entry.needs_attention), None)
    if target is None:
        app.say("Nothing has failed.")
    elif await editing.close_editor(app):
        app.board.fixtures.reveal(target.case.key)
        app.select(target.case.key)


async def next_failure(app: "StudioApp") -> None:
    await _failure(app, 1)


async def previous_failure(app: "StudioApp") -> None:
    await _failure(app, -1)


def _turn(app: "StudioApp", direction: int) -> None:
    view = app.state.view
    if turn := view.turn_at(app.state.event):
        app.move(view.turns[max(0, min(turn.index + direction, len(view.turns) - 1))].first_event)


def next_turn(app: "StudioApp") -> None:
    _turn(app, 1)


def previous_turn(app: "StudioApp") -> None:
    _turn(app, -1)


def _step(app: "StudioApp", direction: int) -> None:
    if stops := app.state.view.stops:
        position = bisect_right(stops, app.state.event or 0) - 1
        app.move(stops[max(0, min(position + direction, len(stops) - 1))])


def next_step(app: "StudioApp") -> None:
    _step(app, 1)


def previous_step(app: "StudioApp") -> None:
    _step(app, -1)


def _trial(app: "StudioApp", direction: int) -> None:
    view = app.state.view
    if not view.shown or not view.trial or len(view.shown.trials) < 2:
        app.say("This fixture has one trial. Set `trials`, or pass --trials.")
        return
    trials = view.shown.trials
    app.state.show(view.result, view.shown, trials[(view.trial.index + direction) % len(trials)], view.label)
    app.sync()


def next_trial(app: "StudioApp") -> None:
    _trial(app, 1)


def previous_trial(app: "StudioApp") -> None:
    _trial(app, -1)


def next_pane(app: "StudioApp") -> None:
    app.board.cycle(1)


def previous_pane(app: "StudioApp") -> None:
    app.board.cycle(-1)


def fold(app: "StudioApp") -> None:
    app.board.fixtures.toggle_fold()


def zoom(app: "StudioApp") -> None:
    app.board.is_zoomed = not app.board.is_zoomed
    app.board.place_panes()


async def filter(app: "StudioApp") -> None:
    await app.board.ask_for_filter()


def apply_filter(app: "StudioApp", query: str) -> None:
    state = app.state
    app.board.fixtures.query_text = query.strip()
    if state.entry and not matches(state.entry, query):
        if first := next((entry for entry in state.entries.values() if matches(entry, query)), None):
            app.select(first.case.key)
        else:
            app.say("No fixture matches; the selected one stays listed.")
    app.sync()


def only_failing(app: "StudioApp") -> None:
    words = app.board.fixtures.query_text.split()
    apply_filter(
        app, " ".join([word for word in words if word != _FAILING] if _FAILING in words else [*words, _FAILING])
    )


async def back(app: "StudioApp") -> None:
    board = app.board
    if board.is_filtering:
        board.end_filtering()
        apply_filter(app, "")
    elif board.is_editing:
        await editing.close_editor(app)
    elif board.is_zoomed:
        zoom(app)
    elif app.state.view.label not in ("", "stale", "running"):
        app.select(app.state.selected)
    elif board.active is not board.fixtures:
        board.activate(board.fixtures)
    else:
        apply_filter(app, "")
