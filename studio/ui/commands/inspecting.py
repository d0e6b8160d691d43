"""Finding, opening, copying and marking; the settings, the help and leaving."""

from contextlib import suppress

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.values import pretty
from studio.ui import themes
from studio.ui.board import Board
from studio.ui.commands.comparing import compare_with_run
from studio.ui.commands.editing import edit, leave_editor
from studio.ui.commands.labelling import open_judged
from studio.ui.commands.menu import has_a_conversation, has_cases, has_failures, open_menu
from studio.ui.filtering import ORDERS
from studio.ui.keys import COPY, FIND, HELP, OPEN, QUIT, CommandGroup
from studio.ui.messages import CopyRequested, ThemeChosen
from studio.ui.panes.conversation import about_call
from studio.ui.panes.judges import JudgedRow
from studio.ui.panes.suite import AuditedFault
from studio.ui.preferences import remember_model
from studio.ui.screens.dialogs import Menu, ThemeMenu, numbered
from studio.ui.screens.search import SearchScreen
from studio.ui.screens.sheets import FindBar, HelpSheet
from studio.ui.screens.text_sheet import TextSheet

INSPECTING = CommandGroup("Finding and more")


@INSPECTING.carries_out(OPEN)
async def open_(board: Board) -> None:
    if board.active is board.causes:
        board.selection.go_to_evidence()
    elif board.active is board.audit:
        if isinstance(item := board.audit.current, AuditedFault):
            board.selection.go_to_event(item.key, 0, None)
            board.selection.activate(board.scores)
        elif isinstance(item, JudgedRow):
            open_judged(board, item)
    elif board.active is board.runs:
        if board.runs.current:
            await compare_with_run(board, board.runs.current.id)
    elif board.active in (board.fixtures, board.instructions) and board.state.instructions:
        await edit(board)
    elif board.active is board.fixtures:
        board.selection.activate(board.conversation if board.state.overview is None else board.workspace.suite_tab)
    elif board.active is board.scores and isinstance(board.scores.current, int):
        board.scores.picked(board.scores.current)
        board.selection.activate(board.conversation)
    elif detail := board.active.detail():
        board.app.push_screen(TextSheet(*detail, board.keys))


def _made_a_request(board: Board) -> bool:
    step = board.state.view.step_at(board.state.event) if has_a_conversation(board) else None
    return bool(step and step.request)


@INSPECTING.entry("o", "request", "Show this step's exact request and reply", applies=_made_a_request)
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


@INSPECTING.carries_out(FIND, "menu")
async def find(board: Board) -> None:
    if board.editor and board.focused is board.editor.area:
        area = board.editor.area
        await board.ask(FindBar(area))
        area.find("")
    elif board.active is board.fixtures or board.state.overview is not None:
        board.filter.open(board.fixtures.query_text)
    else:
        board.selection.activate(board.conversation)
        await board.ask(FindBar(board.conversation))


@INSPECTING.entry("S", "search", "Search all conversations", applies=has_cases)
async def search(board: Board) -> None:
    cases = list(board.state.cases.values())
    hit = await board.ask(SearchScreen(cases, board.last_search))
    if hit and hit.key in board.state.cases:
        board.selection.go_to_event(hit.key, hit.trial, hit.event)
        board.find_in_conversation(hit.found)


@INSPECTING.entry("F", "audit", "Audit the suite: which faults would its checks miss?", applies=has_cases)
def audit(board: Board) -> None:
    suite = board.selected_case.case.file.id.partition("/")[0]
    board.selection.show_overview(suite if board.state.overview is None else board.state.overview)
    board.selection.activate(board.audit)


def _hands_off(board: Board) -> bool:
    return has_failures(board) and (board.state.overview is not None or board.active is board.fixtures)


def _copy_words(board: Board) -> str:
    return "Copy the failure as Markdown, for a teammate" if _hands_off(board) else "Copy this row in full"


@INSPECTING.carries_out(COPY, "menu", has_cases, _copy_words)
async def copy(board: Board) -> None:
    if _hands_off(board) or board.state.overview is not None:
        text = await board.backend.handoff(board.selection.keys)
        board.post_message(CopyRequested(text))
    elif detail := board.active.detail():
        board.post_message(CopyRequested(detail[1]))


@INSPECTING.command("M", "mark", "Mark or unmark, to act on several at once", "menu", has_cases)
def mark(board: Board) -> None:
    cases = board.selection.under_cursor
    is_marking = not all(status.is_marked for status in cases)
    for status in cases:
        status.is_marked = is_marking
    board.state.results_version += 1
    if count := len(board.state.marked):
        keys = board.keys
        board.say(
            f"{plural(count, 'fixture')} marked: {keys.shown('menu')} acts on them, {keys.shown('back')} unmarks."
        )
    else:
        board.say("Nothing is marked.")
    board.sync()


@INSPECTING.command("z", "settings", "Settings: model, watching, sorting, theme…", "menu")
async def settings(board: Board) -> None:
    await open_menu(board, "settings", "Settings")


@INSPECTING.entry("m", "model", "Switch the model…", "settings", has_cases)
async def model(board: Board) -> None:
    question = "Which model should every suite use? Leave it empty for their own."
    chosen = await board.pick_model(question, board.state.model or "")
    if chosen is None:
        return
    model = chosen or None
    await board.backend.switch_model(model)
    board.state.model = model
    board.worker.settings.model = model
    board.sync()
    if model:
        remember_model(model)


def _pause_words(board: Board) -> str:
    return "Resume watching files" if board.state.is_paused else "Pause watching files"


@INSPECTING.entry("p", "pause", "Pause or resume watching files", "settings", words=_pause_words)
def pause(board: Board) -> None:
    board.state.is_paused = not board.state.is_paused
    board.worker.tell(board.backend.pause(board.state.is_paused))
    board.sync()


@INSPECTING.entry("s", "sort", "Sort the list…", "settings")
async def sort(board: Board) -> None:
    index = await board.ask(Menu("Sort by", numbered(list(ORDERS))))
    if index is not None:
        board.fixtures.order = ORDERS[index]
        board.say(f"Sorted by {ORDERS[index]}.")
        board.sync()


@INSPECTING.entry("t", "theme", "Choose a theme…", "settings")
async def theme(board: Board) -> None:
    names = list(themes.theme_files())
    before = themes.remembered()

    def preview(name: str) -> None:
        board.post_message(ThemeChosen(name, is_kept=False))

    index = await board.ask(ThemeMenu(names, before, preview))
    board.post_message(ThemeChosen(before if index is None else names[index], is_kept=index is not None))


@INSPECTING.carries_out(HELP, "menu")
def help_(board: Board) -> None:
    board.app.push_screen(HelpSheet(board.keys))


@INSPECTING.carries_out(QUIT)
async def quit_(board: Board) -> None:
    if not await leave_editor(board):
        return
    if board.is_quitting:
        board.worker.abandon()
        board.app.exit()
        return
    board.is_quitting = True
    with suppress(StudioError):  # The worker has stopped, so there is nothing to wait for.
        if calls := await board.backend.stop_running():
            again = f"{board.keys.shown('quit')} again leaves at once"
            board.say(f"Waiting for {plural(calls, 'paid call')} to finish, to keep the replies; {again}.", "scored")
            with board.key_queue.released():
                await board.backend.finish_paid_calls()
    board.app.exit()
