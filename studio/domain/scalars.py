"""YAML scalars whose spelling matters."""

from dataclasses import dataclass

from studio.domain.values import Json


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted scalar such as `1.10` or `null`: data in one place, the text as typed in another."""

    value: float | bool | None
    text: str


@dataclass(frozen=True, slots=True)
class Cell:
    """Text that a table's row has filled in, with what it means in the places that do not take plain text."""

    text: str
    spelled: float | bool | None
    """The number or boolean that a whole CSV cell spells."""
    in_regex: str
    in_template: str


def plain(value: Json) -> Json:
    """The JSON value, without spellings."""
    kind = type(value)
    if kind is dict:
        return {key: plain(child) for key, child in value.items()}
    if kind is list:
        return [plain(child) for child in value]
    if kind is Bare:
        return value.value
    if kind is Cell:
        return value.text
    return value


def is_ambiguous(value: Json) -> bool:
    """Whether it is a CSV cell that could be text as well as a number or a boolean."""
    return type(value) is Cell and value.spelled is not None


def as_spelled(value: Json) -> Json:
    """Like `plain`, for a place that takes no text."""
    return value.spelled if is_ambiguous(value) else plain(value)


def is_null(value: Json) -> bool:
    return value is None or (type(value) is Bare and value.value is None)
