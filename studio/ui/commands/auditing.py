"""Auditing the instructions, and starting a fixture for a line that none tests."""

from studio.domain.problems import StudioError
from studio.ui.board import Board
from studio.ui.commands.editing import propose
from studio.ui.commands.menu import has_cases
from studio.ui.keys import CommandGroup
from studio.ui.widgets.audited_lines import ShownLine

AUDITING = CommandGroup("Auditing")


def _is_on_a_suite(board: Board) -> bool:
    return has_cases(board) and board.state.overview is not None


def _audit_words(board: Board) -> str:
    return f"Audit the instructions of {board.selected_case.key.partition('/')[0]}: which lines are tested?"


@AUDITING.entry(
    "I", "audit lines", "Audit the instructions: which lines are tested?", applies=_is_on_a_suite, words=_audit_words
)
async def audit_instructions(board: Board) -> None:
    key = board.selected_case.key
    board.say("Auditing the instructions…", "accent")
    with board.key_queue.released():
        audit = await board.backend.line_audits.run(key)
    board.say(f"Instructions: {audit.headline}, in {audit.conversations:,} conversations.", "plain")
    if (
        board.state.overview is not None
        and board.state.selected in audit.versions
        and not board.is_typing
        and board.app.screen is board
    ):
        board.selection.activate(board.audit)
        board.audit.go_to_lines()


def untested_line(board: Board) -> ShownLine | None:
    """The one under the editor's cursor, or the Audit pane's."""
    chosen = board.audit.current if board.active is board.audit else None
    if board.editor and board.workspace.is_editing and board.is_typing:
        chosen = board.editor.audited_line
    return chosen if isinstance(chosen, ShownLine) and chosen.line.tested is False else None


@AUDITING.command(
    "ctrl+t",
    "test this line",
    "Start a fixture that tests this line",
    "menu",
    lambda board: untested_line(board) is not None,
    works_while_typing=True,
)
async def test_line(board: Board) -> None:
    chosen = untested_line(board)
    if not chosen:
        how = board.keys.shown("audit_instructions")
        raise StudioError(f"This is for a line that is marked as untested. On a suite, {how} finds those.")
    await propose(board, "Create", board.backend.line_audits.fixture_for(board.selected_case.key, chosen.line))
