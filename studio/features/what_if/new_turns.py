"""Keeps a message that was tried in the studio, as a further turn or a new fixture."""

from studio.domain.case import Case
from studio.domain.events import Turn
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.expectations import script_of
from studio.editing.fixture_data import put_messages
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
