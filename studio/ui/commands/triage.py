"""Working on many fixtures at once: the overview, search, marks, blame, and edits that are reviewed together."""

import os
from collections.abc import Awaitable
from pathlib import Path

from studio.domain.problems import StudioError
from studio.domain.text import clip, plural
from studio.editing.drafts import Draft, is_same_file
from studio.features.blame.found import Blamed
from studio.loading.discovery import project_root, relative
from studio.ui.board import Board
from studio.ui.commands.editing import settle_unsaved
from studio.ui.filtering import ORDERS
from studio.ui.keys import CommandGroup
from studio.ui.messages import CopyRequested
from studio.ui.screens.dialogs import Choice, Prompt
from studio.ui.screens.review import Review
from studio.ui.screens.search import SearchScreen

TRIAGE = CommandGroup("Triage")
_MOST_LINES = 6
_LINE_LENGTH = 130


@TRIAGE.command("O", "overview", "What changed since the baseline, by cause")
def overview(board: Board) -> None:
    if board.is_editing:
        raise StudioError(f"Close the editor first, with {board.keys.shown('back')}.")
    if board.active is board.overview:
        board.show_overview(None)
    else:
        board.open_overview(board.state.overview or "")


@TRIAGE.command("S", "search", "Search all conversations")
async def search(board: Board) -> None:
    cases = list(board.state.cases.values())
    hit = await board.ask(SearchScreen(cases, board.last_search))
    if hit and hit.key in board.state.cases:
        board.go_to_event(hit.key, hit.trial, hit.event)
        board.find_in_conversation(hit.found)


@TRIAGE.command("z", "sort", "Sort by name, verdict, score, cost or latency")
def sort(board: Board) -> None:
    order = ORDERS[(ORDERS.index(board.fixtures.order) + 1) % len(ORDERS)]
    board.fixtures.order = order
    board.say(f"Sorted by {order}.")
    board.sync()


@TRIAGE.command("M", "mark", "Mark or unmark the fixture, folder or group")
def mark(board: Board) -> None:
    cases = board.cases_under_cursor
    is_marking = not all(status.is_marked for status in cases)
    for status in cases:
        status.is_marked = is_marking
    board.state.results_version += 1
    if count := len(board.state.marked):
        names = ("run", "more_trials", "accept", "tag", "skip", "hand_off")
        offers = [
            f"{board.keys.shown(name)} {board.keys.commands[name].hint}" for name in names if name in board.keys.of
        ]
        board.say(f"{plural(count, 'fixture')} marked: {', '.join(offers)}. {board.keys.shown('back')} unmarks.")
    else:
        board.say("Nothing is marked.")
    board.sync()


@TRIAGE.command("Y", "hand off", "Copy the failure as Markdown, for a teammate")
async def hand_off(board: Board) -> None:
    text = await board.backend.handoff([status.key for status in board.chosen_cases])
    board.post_message(CopyRequested(text))


async def _offer_revert(board: Board, found: Blamed, text: str) -> None:
    """The editor holds one file, so the reverts of any others wait for the command's next use."""
    key = found.report.id
    revert, *others = found.reverts
    name = relative(revert.path, board.state.cases[key].case.file.root)
    editor = await board.open_editor(revert.open(), key)
    board.select(key)
    editor.point_out([hunk.line for hunk in found.report.hunks if hunk.file == name])
    options = [("n", "Keep it as it is"), ("y", f"Draft the revert in {Path(name).name}")]
    offer = Choice(text, options)
    offer.add_class("low")
    if await board.ask(offer) != 1:
        return
    revert.open()
    editor.draft(revert)
    board.focus_editor()  # Only now: the offer comes up by itself, and keys meant as commands must not become text.
    if others:
        board.unseen_blame = Blamed(found.report, others)
        keys = f"{board.keys.shown('back')} and {board.keys.shown('blame')}"
        board.say(f"After saving, press {keys} to go on to {Path(others[0].path).name}.", "accent")


async def _show_finding(board: Board, found: Blamed) -> None:
    if not await settle_unsaved(board):
        return
    board.unseen_blame = None
    board.say("")
    report = found.report
    lines = [clip(line, _LINE_LENGTH) for hunk in report.hunks for line in hunk.describe()]
    if lines[_MOST_LINES:]:
        lines[_MOST_LINES:] = [f"and {plural(len(lines) - _MOST_LINES, 'further line')}"]
    text = "\n".join([report.headline, *lines, report.evidence])
    if found.reverts:
        await _offer_revert(board, found, text)
    else:
        await board.ask(Choice(text, [("n", "Close")]))


@TRIAGE.command("B", "blame", "Find the changed lines that broke the fixture")
async def blame(board: Board) -> None:
    if board.unseen_blame and board.unseen_blame.report.id in board.state.cases:
        await _show_finding(board, board.unseen_blame)
        return
    key = board.selected_case.key
    board.say(f"Blaming {key}…", "accent")
    with board.key_queue.released():
        found = await board.backend.blaming.run(key)
    report = found.report
    if not report.hunks:
        raise StudioError(f"{report.headline} {report.evidence}")
    board.unseen_blame = found
    if board.state.selected == key and not board.is_typing and board.app.screen is board:
        await _show_finding(board, found)
    else:
        board.say(f"{board.keys.shown('blame')} shows what broke {key}: {report.hunks[0].place}.", "accent")


def _unsaved_path(board: Board) -> str | None:
    editor = board.editor
    if editor and editor.file and editor.has_unsaved_text:
        return str(editor.file.path)
    return None


def _chosen_keys(board: Board) -> list[str]:
    return [status.key for status in board.chosen_cases]


async def _review(board: Board, verb: str, drafting: Awaitable[Draft], noun: str = "fixture") -> None:
    was_typing = board.is_typing
    unsaved = _unsaved_path(board)
    board.say("Drafting…")
    draft = await drafting
    board.say("")
    # The review would take keys that were meant for something else, and Enter saves.
    has_begun_typing = board.is_typing and not was_typing
    if has_begun_typing or _unsaved_path(board) != unsaved or board.app.screen is not board:
        raise StudioError("The draft was dropped, since you went on to something else.")
    if not draft.edits and len(draft.refusals) <= 1:
        raise StudioError(f"No edit. {next(iter(draft.refusals.values()), 'No fixture is chosen.')}")
    taken = await board.ask(Review(verb, draft))
    if not taken:
        board.say("Nothing was saved.")
        return
    board.saves.append(await board.backend.save(draft.only(taken)))
    for key in board.state.cases.keys() & taken:
        board.state.cases[key].is_marked = False
    board.state.results_version += 1
    board.sync()
    board.say(f"Saved {plural(len(taken), noun)}. {board.keys.shown('undo')} undoes it.")


@TRIAGE.command("A", "accept", "Draft checks that expect what happened")
async def accept(board: Board) -> None:
    if not board.state.view.is_last_finished and _chosen_keys(board) == [board.state.selected]:
        raise StudioError("Edits are drafted from the latest finished run.")
    keys = _chosen_keys(board)
    # A fixture's other failures are on screen only when it is open alone.
    causes_only = len(keys) > 1 or board.state.overview is not None
    await _review(board, "Accept", board.backend.accepting.draft(keys, _unsaved_path(board), causes_only))


@TRIAGE.command("#", "tag", "Add or remove a tag")
async def tag(board: Board) -> None:
    keys = _chosen_keys(board)
    known = sorted({tag for status in board.state.cases.values() if status.latest for tag in status.latest.tags})
    question = f"Which tag for {plural(len(keys), 'fixture')}? With - before it, the tag is removed."
    answer = await board.ask(Prompt(question, "", [*known, *(f"-{tag}" for tag in known)]))
    tag = (answer or "").removeprefix("-").strip().removeprefix("#")
    if not answer or not tag:
        return
    is_removal = answer.startswith("-")
    verb = f"Remove #{tag}" if is_removal else f"Add #{tag}"
    await _review(board, verb, board.backend.fixing.tag(keys, _unsaved_path(board), tag, is_removal))


@TRIAGE.command("-", "skip", "Skip with a reason, or stop skipping")
async def skip(board: Board) -> None:
    keys = _chosen_keys(board)
    if keys and all(board.state.cases[key].activity == "skipped" for key in keys):
        await _review(board, "Stop skipping", board.backend.fixing.skip(keys, _unsaved_path(board), None))
        return
    reason = await board.ask(Prompt(f"Why skip {plural(len(keys), 'fixture')}?"))
    if reason == "":
        raise StudioError("A skipped fixture needs a reason.")
    if reason:
        await _review(board, "Skip", board.backend.fixing.skip(keys, _unsaved_path(board), reason))


@TRIAGE.command("P", "keep mocks", "Keep what passthrough tools did as mocks")
async def keep_mocks(board: Board) -> None:
    await _review(
        board, "Keep as mocks", board.backend.fixing.keep_mocks(board.selected_case.key, _unsaved_path(board)), "file"
    )


@TRIAGE.command("U", "undo", "Undo the last save of reviewed edits")
async def undo(board: Board) -> None:
    if not board.saves:
        raise StudioError("There is no accept, tag or skip to undo.")
    for path in board.saves[-1].after:
        if is_same_file(path, _unsaved_path(board)):
            raise StudioError(f"{Path(path).name} has unsaved text in the editor, so no file was changed.")
    restored = await board.backend.undo(board.saves[-1])
    board.saves.pop()
    board.say(f"Restored {plural(len(restored.after), 'fixture')}.")


@TRIAGE.command("", "new suite", "Create a suite")
async def create_suite(board: Board) -> None:
    name = await board.ask(Prompt("Name the new suite, as its folder: support, say."))
    if not name:
        return
    root = str(project_root(Path.cwd()))
    if board.state.selected_case:
        root = board.state.selected_case.case.file.root
    fixture = await board.backend.creating.suite(root, name)
    listed = next((each for each in board.state.cases.values() if each.case.file.path == fixture), None)
    if listed:  # The watcher was quicker than the response.
        board.select(listed.key)
    else:
        board.awaited_path = fixture
    board.say(f"Created {os.path.relpath(Path(fixture).parents[1])}.")
    board.worker.tell(board.backend.saved(fixture))
