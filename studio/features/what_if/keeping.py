"""Writes what the user put into a conversation as the data of a fixture: a further turn, or the edits of a fork."""

from studio.domain.case import Case
from studio.domain.events import SCRIPTED, ToolCall, Turn
from studio.domain.forks import TYPED, Fork, MessageEdit, ReplyEdit, was_answered
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.expectations import Expectations, script_of
from studio.editing.fixture_data import pattern_mock, put_messages
from studio.editing.yaml_edits import ensure, propose


def _script_end(case: Case, turns: list[Turn]) -> int:
    """How many entries of the script belong to `turns`."""
    if len(turns) == len(case.inputs):
        return len(case.script)
    closing = [index for index, reply in enumerate(case.script) if not reply.tool_calls]
    last_step = list(turns[-1].steps.values())[-1]
    if last_step.script_index is None:
        later = closing[len(turns) - 1 :]
    else:
        later = [index for index in closing if index >= last_step.script_index]
    if not later:
        return len(case.script)
    return later[0] + 1


def keep_turn(case: Case, turns: list[Turn], drop_later: bool) -> FileEdit:
    """Proposes the last of `turns`, which is the one that was tried, as a turn of the fixture."""
    *earlier, tried = turns
    position = len(earlier)

    def place(index: int) -> slice:
        return slice(index, None if drop_later else index)

    def change(data: Json) -> None:
        put_messages(data, place(position), [tried.input])
        if case.script:
            ensure(data, "script", [])[place(_script_end(case, earlier))] = script_of(tried)

    return propose(case.source, case.file.root, f"turn {position + 1}", change)


def _calls_to_keep(case: Case, calls: list[ToolCall]) -> list[ToolCall]:
    """A mock takes its tool away from the environment, so it must then answer that tool's other calls too."""
    typed = [call for call in calls if call.mock == TYPED]
    taken_away = {call.name for call in typed if case.is_for_environment(call.name)}
    others = [call for call in calls if call.name in taken_away]
    for call in others:
        if call.changes:
            raise StudioError(
                f"{call.name} changes the environment's state, which a mock in its place would not. "
                "Have the environment give this answer."
            )
    return typed + others


def add_typed_results(case: Case, data: Json, turns: list[Turn]) -> None:
    """Gives each call that the user answered a pattern, ahead of those that its mock has."""
    calls = [call for turn in turns for call in turn.calls.values() if was_answered(call)]
    typed = {call.signature: call for call in _calls_to_keep(case, calls)}
    for name in dict.fromkeys(call.name for call in typed.values()):
        of_tool = [call for call in calls if call.name == name]
        kept = [call for call in of_tool if call.signature in typed]
        others = [call for call in of_tool if call.signature not in typed]
        patterns = Expectations.beside_mock(case, *of_tool).narrow_patterns(kept, others)
        pattern_mock(case, data, name)["patterns"][:0] = patterns


def whole_script(turns: list[Turn]) -> list[Json]:
    return [entry for turn in turns if turn.steps for entry in script_of(turn)]


def _set_message(data: Json, edit: MessageEdit) -> None:
    if "turns" in data:
        data["turns"][edit.turn]["input"] = edit.text
    elif "inputs" in data:
        data["inputs"][edit.turn] = edit.text
    else:
        data["input"] = edit.text


def _set_scripted_replies(data: Json, edits: list[ReplyEdit], turns: list[Turn]) -> None:
    for edit in edits:
        for turn in turns[edit.turn : edit.turn + 1]:
            for call in turn.model_calls:
                if call.script_index is not None and (call.step, call.text) == (edit.step, edit.text):
                    data["script"][call.script_index].pop("template", None)
                    data["script"][call.script_index]["text"] = edit.text


def _continue_script(data: Json, turns: list[Turn]) -> None:
    """The entries that were played stay as they are written, and the model's replies follow them."""
    steps = [step for turn in turns for step in turn.steps.values()]
    played = [step.script_index for step in steps if step.script_index is not None]
    data["script"][max(played, default=-1) + 1 :] = whole_script(turns)[len(played) :]


def keep_fork(case: Case, fork: Fork, turns: list[Turn], data: Json) -> None:
    """Changes a fixture's data so that it runs as the fork did. `case` is as the fixture loads by itself."""
    if case.id.row is not None:
        raise StudioError("This is one row of a table, and the other rows share its file. Make this change by hand.")
    add_typed_results(case, data, turns)
    for edit in fork.edits:
        if isinstance(edit, MessageEdit):
            _set_message(data, edit)
    replies = [edit for edit in fork.edits if isinstance(edit, ReplyEdit)]
    if case.model == SCRIPTED:
        _set_scripted_replies(data, replies, turns)
        if fork.model:
            _continue_script(data, turns)
    elif replies:
        if case.history or max(edit.turn for edit in replies) == len(turns) - 1:
            raise StudioError(
                "A fixture cannot make a real model give this reply. "
                "It can only start later turns from it, with `history: script`."
            )
        data["history"] = "script"
        data["script"] = whole_script(turns)
