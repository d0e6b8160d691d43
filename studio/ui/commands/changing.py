"""The changes that the studio proposes. Each is reviewed before it is saved, and can be undone after."""

from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

from studio.domain.events import TurnStarted
from studio.domain.problems import StudioError
from studio.domain.text import clip, plural
from studio.editing.drafts import Draft, Saved, is_same_file
from studio.features.audit.findings import Survivor
from studio.features.blame.report import Blamed
from studio.loading.discovery import relative
from studio.ui.board import Board, Change
from studio.ui.commands.editing import OtherFixWanted, propose, review, unsaved_path
from studio.ui.commands.menu import has_cases, has_failures, is_on_a_fixture, open_menu, selected_triage
from studio.ui.keys import CommandGroup
from studio.ui.panes.suite import AuditedFault
from studio.ui.screens.dialogs import Choice, TextPrompt

CHANGING = CommandGroup("Changing")
_MOST_LINES = 6
_LINE_LENGTH = 130


def _trial_to_draft_from(board: Board) -> int:
    view = board.state.view
    if not view.is_last_finished or board.selected_case.activity:
        raise StudioError("Edits are drafted from the latest finished run.")
    return view.trial.index if view.trial else 0


def _fault_to_fix(board: Board) -> Survivor | None:
    """The selected one, or else the worst, unless the user is in a pane that has other things to fix."""
    if board.active is board.audit:
        return board.audit.current.fault if isinstance(board.audit.current, AuditedFault) else None
    if board.active is board.scores and isinstance(board.scores.current, Survivor):
        return board.scores.current
    if board.active not in (board.fixtures, board.scores) or board.state.view.diagnosis:
        return None
    return next((item for item in board.scores.items if isinstance(item, Survivor)), None)


def _event_to_fix(board: Board) -> int | None:
    view = board.state.view
    if board.active in (board.tool_calls, board.mocks):
        return view.call_at(board.state.event)
    if board.active is not board.conversation and view.diagnosis:
        return view.diagnosis.event
    return board.state.event


def _has_a_fix(board: Board) -> bool:
    view = board.state.view
    if board.state.overview is not None and board.active not in (board.causes, board.audit):
        return False
    if _fault_to_fix(board):
        return True
    if board.active in (board.conversation, board.tool_calls, board.mocks) and _event_to_fix(board) in view.calls:
        return True
    if board.active is board.conversation and view.shown and view.shown.forgets:
        return True
    return bool(view.diagnosis and view.diagnosis.has_fix)


def _fix_words(board: Board) -> str:
    if _fault_to_fix(board):
        return "Add the gate that would notice this fault"
    if board.state.view.diagnosis:
        return "Fix it: draft the edit that mends the fixture"
    return "Draft a mock or a gate from this call"


@CHANGING.command("f", "fix", "Draft the edit that answers what is selected", "menu", _has_a_fix, _fix_words)
async def fix(board: Board) -> None:
    key = board.selected_case.key
    if fault := _fault_to_fix(board):
        await propose(board, "Add a gate", board.backend.audits.gate_against(key, fault))
    elif _has_a_fix(board):
        edits = await board.backend.fixing.fixes(key, _trial_to_draft_from(board), _event_to_fix(board))
        *preferred, last = edits
        for edit, next_edit in zip(preferred, edits[1:], strict=True):
            draft = Draft({relative(edit.path, board.selected_case.case.file.root): edit})
            with suppress(OtherFixWanted):
                await review(board, "Fix", draft, other_fix=next_edit.note)
                return
        await propose(board, "Fix", last)
    elif has_failures(board):
        await open_menu(board, "menu", f"{board.selection.name} has no ready fix")
    else:
        raise StudioError("There is nothing to fix here.")


def _has_broken(board: Board) -> bool:
    triage = selected_triage(board)
    return bool(board.unseen_blame or (triage and triage.has_broken and has_failures(board)))


async def _show_finding(board: Board, found: Blamed) -> None:
    board.unseen_blame = None
    board.say("")
    report = found.report
    lines = [clip(line, _LINE_LENGTH) for hunk in report.hunks for line in hunk.describe()]
    if lines[_MOST_LINES:]:
        lines[_MOST_LINES:] = [f"and {plural(len(lines) - _MOST_LINES, 'further line')}"]
    text = "\n".join([report.headline, *lines, report.evidence])
    options = [("n", "Keep it as it is"), ("y", "Review the revert")] if found.reverts else [("n", "Close")]
    # It comes up by itself, so Enter must not save anything.
    if await board.ask(Choice(text, options)) == 1:
        root = board.state.cases[report.id].case.file.root
        await review(board, "Revert", Draft({relative(edit.path, root): edit for edit in found.reverts}))


@CHANGING.entry("B", "blame", "Blame: find the changed line that broke it", applies=_has_broken)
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


async def _review_when_drafted(board: Board, verb: str, drafting: Awaitable[Draft]) -> None:
    was_typing = board.is_typing
    unsaved = unsaved_path(board)
    board.say("Drafting…")
    draft = await drafting
    board.say("")
    # The review would take keys that were meant for something else, and Enter saves.
    has_begun_typing = board.is_typing and not was_typing
    if has_begun_typing or unsaved_path(board) != unsaved or board.app.screen is not board:
        raise StudioError("The draft was dropped, since you went on to something else.")
    if not draft.edits and len(draft.refusals) <= 1:
        raise StudioError(f"No edit. {next(iter(draft.refusals.values()), 'No fixture is chosen.')}")
    await review(board, verb, draft)


@CHANGING.entry("A", "accept", "Accept what the agent did: rewrite the failing checks", applies=has_failures)
async def accept(board: Board) -> None:
    keys = board.selection.keys
    if not board.state.view.is_last_finished and keys == [board.state.selected]:
        raise StudioError("Edits are drafted from the latest finished run.")
    # A fixture's other failures are on screen only when it is open alone.
    causes_only = len(keys) > 1 or board.state.overview is not None
    await _review_when_drafted(board, "Accept", board.backend.accepting.draft(keys, unsaved_path(board), causes_only))


def _all_are_skipped(board: Board) -> bool:
    return all(status.activity == "skipped" for status in board.selection.cases)


def _skip_words(board: Board) -> str:
    return "Stop skipping" if _all_are_skipped(board) else "Skip, with a reason"


@CHANGING.entry("-", "skip", "Skip with a reason, or stop skipping", applies=has_cases, words=_skip_words)
async def skip(board: Board) -> None:
    keys = board.selection.keys
    if keys and _all_are_skipped(board):
        await _review_when_drafted(board, "Stop skipping", board.backend.fixing.skip(keys, unsaved_path(board), None))
        return
    reason = await board.ask(TextPrompt(f"Why skip {plural(len(keys), 'fixture')}?"))
    if reason == "":
        raise StudioError("A skipped fixture needs a reason.")
    if reason:
        await _review_when_drafted(board, "Skip", board.backend.fixing.skip(keys, unsaved_path(board), reason))


@CHANGING.entry("#", "tag", "Add or remove a tag", applies=has_cases)
async def tag(board: Board) -> None:
    keys = board.selection.keys
    known = sorted({tag for status in board.state.cases.values() if status.latest for tag in status.latest.tags})
    question = f"Which tag for {plural(len(keys), 'fixture')}? With - before it, the tag is removed."
    answer = await board.ask(TextPrompt(question, "", [*known, *(f"-{tag}" for tag in known)]))
    tag = (answer or "").removeprefix("-").strip().removeprefix("#")
    if not answer or not tag:
        return
    is_removal = answer.startswith("-")
    verb = f"Remove #{tag}" if is_removal else f"Add #{tag}"
    await _review_when_drafted(board, verb, board.backend.fixing.tag(keys, unsaved_path(board), tag, is_removal))


def _is_on_a_call(board: Board) -> bool:
    return is_on_a_fixture(board) and board.state.view.call_at(board.state.event) is not None


@CHANGING.entry("a", "add gate", "Add a gate that expects this call", applies=_is_on_a_call)
async def gate(board: Board) -> None:
    call = board.state.view.call_at(board.state.event)
    await propose(
        board, "Add a gate", board.backend.fixing.gate(board.selected_case.key, _trial_to_draft_from(board), call)
    )


def _has_a_simulated_user(board: Board) -> bool:
    events = board.state.view.events
    return is_on_a_fixture(board) and any(isinstance(each, TurnStarted) and each.simulated for each in events)


@CHANGING.entry("L", "freeze", "Freeze the simulated user's messages as fixed turns", applies=_has_a_simulated_user)
async def freeze(board: Board) -> None:
    await propose(board, "Freeze", board.backend.fixing.freeze(board.selected_case.key, _trial_to_draft_from(board)))


def _ran_a_real_tool(board: Board) -> bool:
    return is_on_a_fixture(board) and any(call.passthrough for call in board.state.view.calls.values())


@CHANGING.entry("P", "keep mocks", "Keep what the real tools answered as mocks", applies=_ran_a_real_tool)
async def keep_mocks(board: Board) -> None:
    drafting = board.backend.fixing.keep_mocks(board.selected_case.key, unsaved_path(board))
    await _review_when_drafted(board, "Keep as mocks", drafting)


async def _take_back(board: Board, source: list[Change], target: list[Change], sentence: str) -> None:
    """Undoes the newest change of one list, and puts what redoes it on the other."""
    name, what = source[-1]
    if isinstance(what, Saved):
        for path in what.after:
            if is_same_file(path, unsaved_path(board)):
                raise StudioError(f"{Path(path).name} has unsaved text in the editor, so no file was changed.")
    with board.message.announcing(sentence, is_all=True):
        target.append(Change(name, await board.backend.undo(what)))
    source.pop()


@CHANGING.command(
    "u",
    "undo",
    "Take back the studio's last change",
    "menu",
    lambda board: bool(board.changes),
    lambda board: f"Undo {board.changes[-1].name}",
)
async def undo(board: Board) -> None:
    if not board.changes:
        raise StudioError("There is nothing to undo.")
    await _take_back(board, board.changes, board.undone, f"Took back {board.changes[-1].name}")


@CHANGING.command(
    "U",
    "redo",
    "Make that change again",
    "menu",
    lambda board: bool(board.undone),
    lambda board: f"Redo {board.undone[-1].name}",
)
async def redo(board: Board) -> None:
    if not board.undone:
        raise StudioError("There is nothing to redo.")
    await _take_back(board, board.undone, board.changes, f"Redid {board.undone[-1].name}")
