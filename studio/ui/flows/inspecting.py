"""Looking closer: details, requests, comparisons, history and help."""

from typing import TYPE_CHECKING

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, PastResult, Trial
from studio.domain.values import Json, pretty
from studio.ui import themes
from studio.ui.keys import GROUPS
from studio.ui.panes.conversation import about_call
from studio.ui.rows import Row, spans
from studio.ui.screens.dialogs import Choice, numbered
from studio.ui.screens.sheets import ComparisonRows, FixedRows, HistoryRows, Sheet, TextRows, when

if TYPE_CHECKING:
    from studio.ui.app import StudioApp


async def _show_text(app: "StudioApp", title: str, text: str) -> None:
    await app.push_screen_wait(
        Sheet(title, TextRows(text, max(20, app.size.width - 3)), f"{app.keys.shown('copy')} copy")
    )


async def open(app: "StudioApp") -> None:
    board = app.board
    if board.active is board.fixtures:
        board.activate(board.conversation)
    elif board.active is board.scores and isinstance(check := board.scores.current, int):
        board.scores.picked(check)
        board.activate(board.conversation)
    elif detail := board.active.detail():
        await _show_text(app, *detail)


def copy(app: "StudioApp") -> None:
    if detail := app.board.active.detail():
        app.copy(detail[1])


async def request(app: "StudioApp") -> None:
    step = app.state.view.step_at(app.state.event)
    if not step or not step.request:
        raise StudioError("This reply is scripted, so no request was made." if step else "Select a step first.")
    sent, reply = await app.client.ask(tuple[Json, Json], "exchange", app.entry.case.key, step.request)
    about = about_call(step) if isinstance(step, ModelCall) else step.message
    if isinstance(step, ModelCall) and step.input_tokens is not None:
        about += f"\n{step.input_tokens} tokens in, {step.output_tokens} out"
    parts = [
        f"{name}\n{pretty(value) if value else '(not in the store)'}"
        for name, value in (("Request", sent), ("Reply", reply))
    ]
    await _show_text(app, f"Turn {step.turn + 1}: request and reply", "\n\n".join([about, *parts]))


async def _compare(app: "StudioApp", old: Trial | None, new: Trial | None, old_name: str, new_name: str) -> None:
    if not old or not new:
        raise StudioError("There is no other run of this fixture to compare with.")
    rows = ComparisonRows(old, new, (f"{old_name}: {old.verdict}", f"{new_name}: {new.verdict}"))
    await app.push_screen_wait(Sheet(f"{app.entry.case.key}: {rows.summary}", rows))


async def diff(app: "StudioApp") -> None:
    trial = app.state.view.trial
    previous: FixtureResult | None = await app.client.ask(FixtureResult | None, "previous", app.entry.case.key)
    old = previous.trials[min(trial.index, len(previous.trials) - 1)] if previous and trial else None
    await _compare(app, old, trial, "previous run", app.state.view.label or "this run")


async def diff_trials(app: "StudioApp") -> None:
    view = app.state.view
    trials = [view.trial, *view.shown.trials] if view.shown and view.trial else []
    passing = next((trial for trial in trials if trial.verdict == "passed"), None)
    failing = next((trial for trial in trials if trial.verdict != "passed"), None)
    if not passing or not failing:
        raise StudioError("This needs both a passing and a failing trial.")
    await _compare(app, passing, failing, f"trial {passing.index + 1}", f"trial {failing.index + 1}")


async def history(app: "StudioApp") -> None:
    key, shown = app.entry.case.key, app.keys.shown
    if not (results := await app.client.ask(list[PastResult], "past_results", key)):
        raise StudioError("This fixture has no stored run yet.")
    footer = f"{shown('open')} view · {shown('diff')} compare with now · {shown('pin')} pin"
    if not (
        chosen := await app.push_screen_wait(
            Sheet(f"{key}: history", HistoryRows(results), footer, ("open", "diff", "pin"))
        )
    ):
        return
    command, past = chosen
    if command == "pin":
        await app.client.ask(None, "pin", key, past.run)
        app.say(f"Run {past.run} is the baseline of the fixtures that it ran. Others keep theirs.")
        return
    result: FixtureResult = await app.client.ask(FixtureResult, "past_result", key, past.id)
    if command == "diff":
        await _compare(app, result.telling_trial, app.state.view.trial, f"run {past.run}", "this run")
    else:
        app.state.show(result, result, result.telling_trial, f"run {past.run}")
        app.say(f"Showing run {past.run}, of {when(past)}. {shown('back')} returns to the latest.")
        app.sync()


async def pin(app: "StudioApp") -> None:
    await app.client.ask(None, "pin", app.entry.case.key, None)
    app.say("The current results are the baseline for `studio diff`. Other fixtures keep theirs.")


async def theme(app: "StudioApp") -> None:
    names = list(themes.theme_files())
    if (index := await app.push_screen_wait(Choice("Which theme?", numbered(names)))) is not None:
        app.use_look(themes.load_look(names[index]))
        themes.remember(names[index])


async def help(app: "StudioApp") -> None:
    rows = [
        Row(
            spans("✓ passed  ? unchecked  ~ threshold missed  ✗ gate missed  ! error.  ctrl+p finds any command."),
            lines=2,
        )
    ]
    for group, commands in GROUPS.items():
        rows += [Row(()), Row(spans((group.capitalize(), "strong")))]
        for name, command in commands.items():
            rows.append(Row(spans(command.help), spans((f" {' '.join(app.keys.of[name]):<17}", "accent")), lines=2))
    await app.push_screen_wait(Sheet("Keys", FixedRows(rows)))
