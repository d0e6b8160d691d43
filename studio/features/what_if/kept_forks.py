"""Writes what the user put into a conversation as the data of a fixture."""

from studio.domain.case import Case
from studio.domain.events import SCRIPTED, ToolCall, Turn
from studio.domain.forks import TYPED, Fork, MessageEdit, ReplyEdit, was_answered
from studio.domain.mocks import response_of
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.editing.yaml_edits import unshared
from studio.features.fixes.remedies import known_conditions, pattern_mock
from studio.features.what_if.new_turns import script_of


def _conditions(case: Case, call: ToolCall, others: list[ToolCall]) -> dict[str, Json]:
    """They hold for this call, and for none of the others that has further arguments."""
    when = known_conditions(case, call)
    for other in others:
        for name in known_conditions(case, other):
            when.setdefault(name, {"isNull": True})
    return when


def outcome_of(equal_calls: list[ToolCall]) -> dict[str, Json]:
    """The part of a pattern that gives these calls what they got, in order."""
    responses = [unshared(response_of(call)) for call in equal_calls]
    if any(response != responses[0] for response in responses):
        return {"responses": responses, "repeatLast": True}
    if equal_calls[0].error is not None and equal_calls[0].error_type is None:
        return {"error": equal_calls[0].error}
    return {"response": responses[0]}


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
        patterns = []
        for call in typed.values():
            if call.name == name:
                pattern = outcome_of([each for each in of_tool if each.signature == call.signature])
                if when := _conditions(case, call, of_tool):
                    pattern = {"when": when} | pattern
                patterns.append(pattern)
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
