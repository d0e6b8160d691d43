"""YAML scalars whose spelling matters."""

from dataclasses import dataclass

from studio.domain.values import Json


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted scalar such as `1.10` or `null`: data in one place, the text as typed in another."""

    value: float | bool | None
    text: str


def plain(value: Json) -> Json:
    """The JSON value, without spellings."""
    kind = type(value)
    if kind is dict:
        return {key: plain(child) for key, child in value.items()}
    if kind is list:
        return [plain(child) for child in value]
    if kind is Bare:
        return value.value
    return value


def is_null(value: Json) -> bool:
    return value is None or (type(value) is Bare and value.value is None)
