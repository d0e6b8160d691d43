"""Turns a simulated user's conversation into fixed turns."""

from studio.domain.case import Case
from studio.domain.events import Turn
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.fixture_data import put_messages
from studio.editing.yaml_edits import propose


def freeze(case: Case, turns: list[Turn]) -> FileEdit:
    """The agent's requests stay as they were, so its stored replies replay."""
    if case.simulation is None:
        raise StudioError("This fixture has no simulated user to freeze.")
    said = [turn.input for turn in turns[len(case.inputs) :]]
    if not said:
        raise StudioError("The simulated user said nothing in this run.")

    def change(data: Json) -> None:
        del data["user"]
        put_messages(data, slice(len(case.inputs), None), said)

    return propose(case.source, case.file.root, f"{plural(len(said), 'fixed turn')} in place of `user`", change)
