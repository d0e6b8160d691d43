"""Saying whether a judge is right, and choosing what to label next."""

from typing import Literal

from studio.domain.check_traits import traits_of
from studio.domain.problems import StudioError
from studio.domain.results import CheckResult
from studio.editing.drafts import is_same_file
from studio.ui.board import Board, Change
from studio.ui.commands.editing import unsaved_path
from studio.ui.commands.menu import is_on_a_fixture
from studio.ui.keys import CommandGroup
from studio.ui.panes.judges import JudgedRow
from studio.ui.screens.dialogs import TextPrompt
from studio.ui.screens.text_sheet import TextSheet

LABELLING = CommandGroup("Labelling")


def _selected_score(board: Board) -> tuple[int, CheckResult] | None:
    """The judge's score under the cursor. Outside the scores, it may be the conversation's only one."""
    trial = board.state.view.trial
    if not trial or not is_on_a_fixture(board):
        return None
    scores = [(position, check) for position, check in enumerate(trial.checks) if traits_of(check.name).is_judged]
    if board.active is board.scores or len(scores) > 1:
        scores = [score for score in scores if score[0] == board.scores.current]
    return next(iter(scores), None)


def _is_on_a_judge(board: Board) -> bool:
    return _selected_score(board) is not None


def _is_on_a_label(board: Board) -> bool:
    score = _selected_score(board)
    return bool(score and score[1].labelled)


def _score_to_label(board: Board) -> tuple[str, int, CheckResult]:
    """With the id of its trial. Raises StudioError."""
    score = _selected_score(board)
    view = board.state.view
    if not score or not view.trial:
        raise StudioError("Select a judge's score first, in the Scores pane.")
    if not view.is_last_finished or board.selected_case.activity:
        raise StudioError("Only the latest finished run can be labelled.")
    return view.trial.thread_id, *score


async def _save_label(board: Board, score: tuple[str, int, CheckResult], passes: bool, note: str | None = None) -> None:
    thread_id, position, check = score
    key = board.selected_case.key
    verdict: Literal["pass", "fail"] = "pass" if passes else "fail"
    draft = await board.backend.judges.label(key, thread_id, position, verdict, note)
    if any(is_same_file(path, unsaved_path(board)) for path in draft.texts):
        raise StudioError("Its labels have unsaved text in the editor, so nothing was labelled.")
    if all(edit.before == edit.after for edit in draft.edits.values()):
        board.say("It has that label already.")
        return
    said = f"Labelled {verdict}, so the judge is {'right' if passes == check.judge_passed else 'wrong'}"
    keys = board.keys
    with board.message.announcing(
        f"{said} · {keys.shown('label_note')} adds a note · {keys.shown('undo')} undoes it", is_all=True
    ):
        saved = await board.backend.save(draft)
    board.remember(Change(f"the label on {key}", saved))


@LABELLING.command("=", "judge is right", "Label this score: the judge is right", "menu", _is_on_a_judge)
async def judge_right(board: Board) -> None:
    score = _score_to_label(board)
    await _save_label(board, score, score[2].judge_passed)


@LABELLING.command("!", "wrong", "Label this score: the judge is wrong", "menu", _is_on_a_judge)
async def judge_wrong(board: Board) -> None:
    score = _score_to_label(board)
    await _save_label(board, score, not score[2].judge_passed)


@LABELLING.command(";", "note", "Write a note on this score's label", "menu", _is_on_a_label)
async def label_note(board: Board) -> None:
    score = _score_to_label(board)
    check = score[2]
    if not check.labelled:
        keys = board.keys
        raise StudioError(f"Label it first, with {keys.shown('judge_right')} or {keys.shown('judge_wrong')}.")
    question = f"Why should this conversation {'pass' if check.passed else 'fail'}?"
    note = await board.ask(TextPrompt(question, check.labelled.note))
    if note is not None:
        await _save_label(board, score, check.passed, note)


def _shows_judges(board: Board) -> bool:
    return (
        board.state.overview is not None and board.workspace.suite_tab is board.audit and bool(board.audit.judges.items)
    )


@LABELLING.entry("J", "second judge", "Ask a second judge, to find what to label next…", applies=_shows_judges)
async def second_judge(board: Board) -> None:
    model = await board.pick_model("Which model gives a second opinion on each unlabelled conversation?", "")
    if not model:
        return
    try:
        with board.key_queue.released():
            board.say(await board.backend.judges.ask_second([each.key for each in board.fixtures.in_overview()], model))
    finally:
        board.state.judges_version += 1
        board.sync()


@LABELLING.entry("%", "draw", "Draw conversations at random, for a judge's rate of errors…", applies=_shows_judges)
async def draw_at_random(board: Board) -> None:
    size = await board.ask(TextPrompt("How many for each judge? With 0, the most doubtful are offered again.", "30"))
    if size is None:
        return
    if not size.isdecimal():
        raise StudioError(f"`{size}` is not a whole number.")
    await board.backend.judges.draw(int(size))
    board.state.judges_version += 1
    board.sync()


def open_judged(board: Board, item: JudgedRow) -> None:
    """A labelled conversation may be one that the agent no longer has, so it is shown from its label."""
    if each := item.disagreement:
        board.app.push_screen(TextSheet(f"{each.name}, {each.label}", each.conversation, board.keys, each.opinion))
    elif item.key in board.state.cases:
        board.selection.go_to_event(item.key, item.trial, None)
        if (trial := board.state.view.trial) and item.check < len(trial.checks):
            board.selection.move_cursor(trial.checks[item.check].evidence, item.check)
        board.selection.activate(board.scores)
