"""Comparing the selection with its baseline, a revision, an earlier run, another trial or variants."""

from collections.abc import Awaitable

from studio.domain.case_ids import DEFAULT_VARIANT, parts_of, variant_of_model
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.features.compare.differences import Differences
from studio.ui.board import Board, Change
from studio.ui.commands.menu import has_a_conversation, has_cases, is_on_a_fixture, open_menu, selected_triage
from studio.ui.keys import CommandGroup
from studio.ui.preferences import recent_models, remember_model
from studio.ui.screens.comparison import ComparisonRows, DifferencesSheet
from studio.ui.screens.dialogs import TextPrompt
from studio.ui.screens.sheets import DIFF, PIN, HistorySheet, Sheet, folding_hints, when
from studio.ui.view import ConversationView, Showing

COMPARING = CommandGroup("Comparing")


@COMPARING.command("d", "compare", "Compare with the last commit, a run, a trial or a variant…", "menu", has_cases)
async def compare(board: Board) -> None:
    await open_menu(board, "compare", f"Compare {board.selection.name} with")


def _side_by_side(board: Board, old: Trial | None, new: Trial | None, old_name: str, new_name: str) -> None:
    if not old or not new:
        raise StudioError("There is no other run of this fixture to compare with.")
    rows = ComparisonRows(old, new, (f"{old_name}: {old.verdict}", f"{new_name}: {new.verdict}"))
    board.app.push_screen(Sheet(f"{board.selected_case.key}: {rows.summary}", rows, folding_hints(board.keys)))


def _is_on_one_result(board: Board) -> bool:
    return has_a_conversation(board) or (board.active is board.causes and bool(board.causes.chosen_keys))


def _baseline_words(board: Board) -> str:
    triage = selected_triage(board)
    return f"Its baseline: the result {triage.baseline_name}" if triage and triage.baseline_name else "Its baseline"


@COMPARING.entry("d", "diff", "Its baseline", "compare", _is_on_one_result, _baseline_words)
async def diff(board: Board) -> None:
    trial = board.state.view.trial
    baseline, name = await board.backend.baseline(board.selected_case.key) or (None, "")
    old = None
    if baseline and trial:
        old = baseline.trials[min(trial.index, len(baseline.trials) - 1)]
    _side_by_side(board, old, trial, name, board.state.view.label or "this run")


async def _show_differences(board: Board, finding: Awaitable[Differences]) -> None:
    with board.key_queue.released():
        differences = await finding
    board.say(differences.verdict, "plain")
    if board.app.screen is board and not board.is_typing:
        board.app.push_screen(DifferencesSheet(differences, board.keys))


async def _compare_with_revision(board: Board, revision: str) -> None:
    board.say(f"Comparing with {revision}…", "accent")
    await _show_differences(board, board.backend.comparing.with_revision(board.selection.keys, revision))


@COMPARING.entry("c", "last commit", "The last commit: run its agent on these fixtures", "compare")
async def compare_commit(board: Board) -> None:
    await _compare_with_revision(board, "HEAD")


@COMPARING.entry("r", "revision", "Another git revision…", "compare")
async def compare_revision(board: Board) -> None:
    if revision := await board.ask(TextPrompt("Which revision? A branch, a tag or a commit, such as main or HEAD~2.")):
        await _compare_with_revision(board, revision.removeprefix("git:"))


async def compare_with_run(board: Board, run: int) -> None:
    keys = [status.key for status in board.fixtures.in_overview()]
    await _show_differences(board, board.backend.comparing.with_run(keys, run))


async def _pin(board: Board, run: int | None, name: str) -> None:
    board.remember(Change(f"the pin of {name}", await board.backend.pin(board.selected_case.key, run)))
    board.say(f"Pinned {name} as the baseline, here and in the shell. {board.keys.shown('undo')} undoes it.")


@COMPARING.entry("H", "history", "An earlier run…", "compare")
async def history(board: Board) -> None:
    if not is_on_a_fixture(board):
        board.selection.activate(board.runs)
        return
    key = board.selected_case.key
    results = await board.backend.past_results(key)
    if not results:
        raise StudioError("This fixture has no stored run yet.")
    chosen = await board.ask(HistorySheet(key, results, board.keys))
    if not chosen:
        return
    command, past = chosen
    if command is PIN:
        await _pin(board, past.run, f"run {past.run}")
        return
    result = await board.backend.past_result(key, past.id)
    if command is DIFF:
        _side_by_side(board, result.telling_trial, board.state.view.trial, f"run {past.run}", "this run")
        return
    board.state.show(ConversationView(result, result, result.telling_trial, showing=Showing.EARLIER_RUN, run=past.run))
    board.say(f"Showing run {past.run}, of {when(past)}. {board.keys.shown('back')} returns to the latest.")
    board.sync()


def _is_flaky(board: Board) -> bool:
    shown = board.state.view.shown
    return is_on_a_fixture(board) and bool(shown and shown.flaky)


@COMPARING.entry("t", "trials", "A trial that passed, beside one that failed", "compare", _is_flaky)
def diff_trials(board: Board) -> None:
    view = board.state.view
    trials = [view.trial, *view.shown.trials] if view.shown and view.trial else []
    passing = next((trial for trial in trials if trial.verdict == "passed"), None)
    failing = next((trial for trial in trials if trial.verdict != "passed"), None)
    if not passing or not failing:
        raise StudioError("This needs both a passing and a failing trial.")
    _side_by_side(board, passing, failing, f"trial {passing.index + 1}", f"trial {failing.index + 1}")


def _go_to_case(board: Board, key: str | None) -> None:
    if key in board.state.cases and not board.workspace.is_editing:
        board.selection.go_to_case(key)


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


@COMPARING.entry("V", "variants", "Other models or variants of the agent, side by side…", "compare")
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


def _chosen_run(board: Board) -> int | None:
    return board.runs.current.id if board.active is board.runs and board.runs.current else None


def _pin_words(board: Board) -> str:
    run = _chosen_run(board)
    return f"From now on: pin {f'run {run}' if run else 'the current results'} as the baseline"


@COMPARING.entry("b", "pin", "Pin the current results as the baseline", "compare", words=_pin_words)
async def pin(board: Board) -> None:
    run = _chosen_run(board)
    await _pin(board, run, f"run {run}" if run else "the current results")
