"""The base of every model read from users' YAML, and the types of its fields."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from studio.domain.problems import Invalid, WrongType
from studio.domain.scalars import Bare, Cell, as_spelled, is_null, plain
from studio.domain.text import suggest
from studio.domain.values import Json, brief, dumps, is_number

T = TypeVar("T")


def as_typed(value: Json) -> Json:
    """A scalar as the text that the user typed, so that `1.10` stays "1.10"."""
    if type(value) is str:
        return value
    if type(value) is Bare or type(value) is Cell:
        return value.text
    if isinstance(value, dict | list):
        raise WrongType(f"expected text, found {brief(plain(value))}. Put text that holds `: `, `[` or `{{` in quotes")
    return "" if value is None else dumps(value)


def _as_flag(value: Json) -> Json:
    if isinstance(value, str):
        return {"yes": True, "no": False}.get(value.lower(), value)
    return as_spelled(value)


def _as_number(value: Json) -> Json:
    """A whole number stays one, since a float would round a large one."""
    number = as_spelled(value)
    if not is_number(number):
        raise WrongType(f"expected a number, found {brief(number)}")
    return number


def _as_moment(text: str) -> str:
    """A time in ISO 8601, with its zone. One that is written without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise WrongType(f"expected a time such as 2026-01-15T09:00:00Z, found {brief(text)}") from None
    return text if moment.tzinfo else f"{moment.isoformat()}Z"


_typed = BeforeValidator(as_typed)
_plain = BeforeValidator(plain)
_spelled = BeforeValidator(as_spelled)
_any_scalar = WithJsonSchema({"type": ["string", "number", "boolean", "null"]})

Text = Annotated[str, _typed, _any_scalar]
Words = Annotated[str, Field(min_length=1), _typed, _any_scalar]
Flag = Annotated[
    bool, Field(strict=True), BeforeValidator(_as_flag), WithJsonSchema({"enum": [True, False, "yes", "no"]})
]
Count = Annotated[int, Field(strict=True, ge=0), _spelled]
Positive = Annotated[int, Field(strict=True, ge=1), _spelled]
Number = Annotated[float, PlainValidator(_as_number), WithJsonSchema({"type": "number"})]
Amount = Annotated[float, Field(strict=True, ge=0), _spelled]
Seconds = Annotated[float, Field(strict=True, gt=0), _spelled]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1), _spelled]
Moment = Annotated[Words, AfterValidator(_as_moment)]
Data = Annotated[Any, _plain]
# A key whose entries are all commented out reads as null.
Items = Annotated[list[T], BeforeValidator(lambda value: [] if is_null(value) else value), Field(default_factory=list)]
Named = Annotated[
    dict[str, T], BeforeValidator(lambda value: {} if is_null(value) else value), Field(default_factory=dict)
]


class Spec(BaseModel):
    """A mapping in a user's file. Its keys are camelCase, and an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True, protected_namespaces=())

    shorthand: ClassVar[str | None] = None
    """The key that a value other than a mapping stands for."""
    unknown_key_hint: ClassVar[str] = ""

    @classmethod
    def expand(cls, value: Json) -> Json:
        """Turns a short way of writing it into the full mapping."""
        if cls.shorthand and not isinstance(value, dict):
            return {cls.shorthand: value}
        return value

    @classmethod
    @cache
    def keys(cls) -> dict[str, None]:
        """The keys as users write them, in order."""
        return dict.fromkeys(field.alias or to_camel(name) for name, field in cls.model_fields.items())

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Json) -> Json:
        value = cls.expand(value)
        keys = cls.keys()
        if not isinstance(value, dict):
            wanted = "no value"
            if keys:
                wanted = f"a mapping with keys such as {', '.join(list(keys)[:3])}"
            raise WrongType(f"expected {wanted}, found {brief(plain(value))}")
        if cls.model_config["extra"] == "forbid":
            for key in value:
                if key not in keys:
                    hint = suggest(key, keys) if keys else "It takes none."
                    raise Invalid(f"unknown key `{key}`. {hint}{cls.unknown_key_hint}", key)
        return value


class FileSpec(Spec):
    """A whole file, whose `x-` keys are free to hold anchors."""

    @classmethod
    def expand(cls, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: child for key, child in value.items() if not key.startswith("x-")}
        return {} if value is None else value
