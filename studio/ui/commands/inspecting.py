"""Looking closer: details, requests, comparisons, history, variants and help."""

from studio.domain.case_ids import DEFAULT_VARIANT, parts_of, variant_of_model
from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.values import pretty
from studio.ui import themes
from studio.ui.board import Board
from studio.ui.keys import COPY, DIFF, FIND, GRID, HELP, OPEN, PIN, CommandGroup
from studio.ui.messages import CommandChosen, CopyRequested, ThemeChosen
from studio.ui.panes.conversation import about_call
from studio.ui.preferences import recent_models, remember_model
from studio.ui.screens.comparison import ComparisonRows
from studio.ui.screens.dialogs import Choice, numbered
from studio.ui.screens.sheets import FindBar, HelpSheet, HistorySheet, Sheet, folding_hints, when
from studio.ui.screens.text_sheet import TextSheet
from studio.ui.view import ConversationView, Showing

INSPECTING = CommandGroup("Inspecting")


@INSPECTING.carries_out(OPEN)
def open_(board: Board) -> None:
    if board.active is board.overview:
        board.go_to_evidence()
    elif board.active is board.fixtures:
        board.activate(board.conversation if board.state.overview is None else board.overview)
    elif board.active is board.scores and isinstance(board.scores.current, int):
        board.scores.picked(board.scores.current)
        board.activate(board.conversation)
    elif detail := board.active.detail():
        board.app.push_screen(TextSheet(*detail, board.keys))


@INSPECTING.command("o", "request", "The step's exact request and reply")
async def request(board: Board) -> None:
    step = board.state.view.step_at(board.state.event)
    if not step:
        raise StudioError("Select a step first.")
    if not step.request:
        raise StudioError("This reply is scripted, so no request was made.")
    sent, reply = await board.backend.exchange(board.selected_case.key, step.request)
    about = about_call(step) if isinstance(step, ModelCall) else step.message
    if isinstance(step, ModelCall) and step.input_tokens is not None:
        about += f" · {step.input_tokens} tokens in, {step.output_tokens} out"
    parts = []
    for name, value in (("Request", sent), ("Reply", reply)):
        parts.append(f"{name}\n{pretty(value) if value else '(not in the store)'}")
    sheet = TextSheet(f"Turn {step.turn + 1}: request and reply", "\n\n".join(parts), board.keys, about)
    sheet.rows.open_at_newest_message()
    board.app.push_screen(sheet)


def _compare(board: Board, old: Trial | None, new: Trial | None, old_name: str, new_name: str) -> None:
    if not old or not new:
        raise StudioError("There is no other run of this fixture to compare with.")
    rows = ComparisonRows(old, new, (f"{old_name}: {old.verdict}", f"{new_name}: {new.verdict}"))
    board.app.push_screen(Sheet(f"{board.selected_case.key}: {rows.summary}", rows, folding_hints(board.keys)))


@INSPECTING.carries_out(DIFF)
async def diff(board: Board) -> None:
    trial = board.state.view.trial
    baseline, name = await board.backend.baseline(board.selected_case.key) or (None, "")
    old = None
    if baseline and trial:
        old = baseline.trials[min(trial.index, len(baseline.trials) - 1)]
    _compare(board, old, trial, name, board.state.view.label or "this run")


@INSPECTING.command("D", "diff trials", "A passing trial beside a failing one")
def diff_trials(board: Board) -> None:
    view = board.state.view
    trials = [view.trial, *view.shown.trials] if view.shown and view.trial else []
    passing = next((trial for trial in trials if trial.verdict == "passed"), None)
    failing = next((trial for trial in trials if trial.verdict != "passed"), None)
    if not passing or not failing:
        raise StudioError("This needs both a passing and a failing trial.")
    _compare(board, passing, failing, f"trial {passing.index + 1}", f"trial {failing.index + 1}")


@INSPECTING.command("H", "history", "The fixture's earlier runs")
async def history(board: Board) -> None:
    key = board.selected_case.key
    results = await board.backend.past_results(key)
    if not results:
        raise StudioError("This fixture has no stored run yet.")
    chosen = await board.ask(HistorySheet(key, results, board.keys))
    if not chosen:
        return
    command, past = chosen
    if command is PIN:
        await board.backend.pin(key, past.run)
        board.say(f"Run {past.run} is the baseline of the fixtures that it ran. Others keep theirs.")
        return
    result = await board.backend.past_result(key, past.id)
    if command is DIFF:
        _compare(board, result.telling_trial, board.state.view.trial, f"run {past.run}", "this run")
        return
    board.state.show(ConversationView(result, result, result.telling_trial, showing=Showing.EARLIER_RUN, run=past.run))
    board.say(f"Showing run {past.run}, of {when(past)}. {board.keys.shown('back')} returns to the latest.")
    board.sync()


@INSPECTING.carries_out(PIN)
async def pin(board: Board) -> None:
    await board.backend.pin(board.selected_case.key)
    board.say("The current results are the baseline now, here and for `studio diff`. Other fixtures keep theirs.")


@INSPECTING.carries_out(COPY)
def copy(board: Board) -> None:
    if board.state.overview is not None:
        board.post_message(CommandChosen("hand_off"))
    elif detail := board.active.detail():
        board.post_message(CopyRequested(detail[1]))


@INSPECTING.command("ctrl+t", "theme", "Choose a theme")
async def theme(board: Board) -> None:
    names = list(themes.theme_files())
    index = await board.ask(Choice("Which theme?", numbered(names)))
    if index is not None:
        board.post_message(ThemeChosen(names[index]))


@INSPECTING.carries_out(HELP)
def help_(board: Board) -> None:
    board.app.push_screen(HelpSheet(board.keys))


@INSPECTING.carries_out(FIND)
async def find(board: Board) -> None:
    if board.editor and board.focused is board.editor.area:
        area = board.editor.area
        await board.ask(FindBar(area))
        area.find("")
    else:
        board.activate(board.conversation)
        await board.ask(FindBar(board.conversation))


def _go_to_case(board: Board, key: str | None) -> None:
    if key in board.state.cases and not board.is_editing:
        board.show_overview(None)
        board.fixtures.reveal(key)
        board.select(key)


async def _switch_variants(board: Board, variants: list[str]) -> None:
    if variants == [DEFAULT_VARIANT]:
        variants = []
    await board.backend.switch_variants(variants)
    board.worker.settings.variants = variants
    for variant in variants:
        if model := parts_of(variant).model:
            remember_model(model)
    if not variants:
        board.say("No variants run, only the suites' own agents.")


async def _choose_variants(board: Board) -> None:
    from studio.ui.screens.grid import VariantPicker

    running = board.worker.settings.variants
    declared = await board.backend.variants()
    offered = list(dict.fromkeys([DEFAULT_VARIANT, *declared, *running, *recent_models()]))
    ticked = set(running or [DEFAULT_VARIANT, *declared])
    while not (is_done := await board.ask(VariantPicker(offered, ticked))):
        if is_done is None:
            return
        if model := await board.pick_model("Which model should have a column?", ""):
            variant = variant_of_model(model)
            offered = list(dict.fromkeys([*offered, variant]))
            ticked.add(variant)
    await _switch_variants(board, [name for name in offered if name in ticked])


@INSPECTING.carries_out(GRID)
async def grid(board: Board) -> None:
    from studio.ui.screens.grid import GridSheet  # Start-up does without it.

    if not board.worker.settings.variants:
        await _choose_variants(board)
    while board.worker.settings.variants:
        sheet = GridSheet(board.state, board.worker.settings.variants, board.keys)
        if not await board.ask(sheet):
            _go_to_case(board, sheet.key_under_cursor)
            return
        await _choose_variants(board)
