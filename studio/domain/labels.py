"""A label: somebody's verdict on one judge's check of one conversation, as a suite's labels/ folder holds it."""

from collections.abc import Hashable
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from studio.domain.fields import Data, FileSpec, Items, Named, Positive, Spec, Text, Words
from studio.domain.problems import Invalid
from studio.domain.values import Json, composed, identity

Entries = list[dict[str, Json]]
"""A conversation as a judge reads it."""


def conversation_id(conversation: Entries) -> Hashable:
    """Equal for the same conversation, though an editor has respelt its accents."""
    return identity(composed(conversation))


def entries_in_turn(conversation: Entries, turn: int | None) -> Entries:
    """All of them for a `turn` of None, and none for a turn that was not reached."""
    if turn is None:
        return conversation
    starts = [index for index, entry in enumerate(conversation) if "user" in entry]
    if turn >= len(starts):
        return []
    return conversation[starts[turn] : [*starts, len(conversation)][turn + 1]]


class JudgeContext(Spec):
    """What a built-in judge is shown beside the conversation, in the order in which it gets that."""

    available_tools: Named[Text]
    agent_instructions: Text = ""
    earlier_turns_not_graded: Items[dict[str, Data]]


class Label(Spec):
    verdict: Literal["pass", "fail"]
    note: Text = ""
    by: Words
    check: Words
    rubric: Words | None = None
    among: Items[Words]
    """The rubrics of all the judges in that place, if there were several. They tell which one has been edited."""
    turn: Positive | None = None
    row: Text | None = None
    trial: Positive = 1
    conversation: list[dict[str, Data]] = Field(min_length=1)
    context: JudgeContext | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not isinstance(self.conversation[0].get("user"), str):
            raise Invalid("a conversation starts with the text of its `user`", "conversation", 0)
        if not entries_in_turn(self.conversation, self.turn_index):
            raise Invalid(f"the conversation has no turn {self.turn}", "turn")
        if (self.check == "judge") != (self.rubric is not None):
            raise Invalid("a label of `judge` needs its `rubric`, and no other check has one", "check")
        if self.among and self.rubric not in self.among:
            raise Invalid("`among` must list the label's own `rubric` too", "among")
        return self

    @property
    def turn_index(self) -> int | None:
        return None if self.turn is None else self.turn - 1

    @cached_property
    def opening(self) -> str:
        return str(composed(self.conversation[0]["user"]))

    @cached_property
    def conversation_id(self) -> Hashable:
        return conversation_id(self.conversation)

    @property
    def recording(self) -> dict[str, Json]:
        """What its judge is shown."""
        context = self.context.model_dump(by_alias=True, exclude_unset=True) if self.context else {}
        return context | {"conversation": entries_in_turn(self.conversation, self.turn_index)}


class LabelFile(FileSpec):
    labels: Items[Label]
