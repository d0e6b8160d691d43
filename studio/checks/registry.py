"""Every check by name, and how one is written in a `gates` or `scorers` list."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

from pydantic import Field, PlainValidator, ValidationError, WithJsonSchema, model_validator

from studio.checks import code_checks, judges, listed_calls, output_checks, tool_checks, usage_checks
from studio.domain.check_traits import CHECK_TRAITS
from studio.domain.checks import Check
from studio.domain.fields import Fraction, Spec
from studio.domain.problems import Invalid, WrongType
from studio.domain.scalars import plain
from studio.domain.text import suggest
from studio.domain.values import Json, brief, is_number

_MODULES = (code_checks, judges, listed_calls, output_checks, tool_checks, usage_checks)
_CLASSES = {
    each.key: each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, type(Check)) and Check in each.__mro__[1:]
}
CHECKS: dict[str, type[Check]] = {name: _CLASSES[name] for name in CHECK_TRAITS}


class Threshold(Spec):
    """A minimum, or a range; inclusive."""

    shorthand: ClassVar = "min"

    min: Fraction = Field(0.0, description="The lowest score that passes.")
    max: Fraction = Field(1.0, description="The highest score that passes.")

    @classmethod
    def expand(cls, value: Json) -> Json:
        if not isinstance(value, dict) and not is_number(plain(value)):
            raise WrongType(f"expected a number from 0 to 1, or `{{min, max}}`, found {brief(plain(value))}")
        return super().expand(value)

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if not self.model_fields_set:
            raise Invalid("a threshold needs `min`, `max` or both")
        if self.min > self.max:
            raise Invalid(f"can never pass: `min` {self.min:g} is above `max` {self.max:g}")
        return self


@dataclass(slots=True)
class CheckEntry:
    """One item of a `gates` or `scorers` list."""

    check: Check
    threshold: Threshold | None


def _read(spec: type[Spec], entry: dict[str, Json], key: str) -> Json:
    """Validates the value under `key`, and puts that key in front of the path of each error."""
    try:
        return spec.model_validate(entry[key])
    except ValidationError as error:
        details: Json = [{**each, "loc": (key, *each["loc"])} for each in error.errors()]
        raise ValidationError.from_exception_data(key, details) from None


def _check_name(entry: Json) -> str:
    """The name of the one check in an entry. Raises Invalid if anything but a threshold stands beside it."""
    names = []
    if isinstance(entry, dict):
        names = [key for key in entry if key != "threshold"]
    if not names:
        raise Invalid("a check is `name`, `name: VALUE` or `name: {options}`")
    known = [name for name in names if name in CHECKS]
    if not known:
        raise Invalid(f"unknown check `{names[0]}`. {suggest(names[0], CHECKS)}", names[0])
    name: str = known[0]
    for other in names:
        if other in CHECKS[name].keys():  # noqa: SIM118 - a class, not a dict
            raise Invalid(f"`{other}` is an option of `{name}`: put it inside, as `{name}: {{{other}: …}}`", other)
        if other == name:
            continue
        if other in CHECKS:
            raise Invalid(f"unknown key `{other}` beside `{name}`. Start each check with its own `- `.", other)
        raise Invalid(f"unknown key `{other}` beside `{name}`. {suggest(other, ['threshold'])}", other)
    return name


def _read_scorer(entry: Json) -> CheckEntry:
    if isinstance(entry, str):
        entry = {entry: None}
    name = _check_name(entry)
    if entry[name] is None and CHECKS[name].shorthand:
        raise Invalid(f"`{name}` is empty: it needs its `{CHECKS[name].shorthand}`", name)
    check = _read(CHECKS[name], entry, name)
    if "threshold" not in entry:
        return CheckEntry(check, None)
    threshold = _read(Threshold, entry, "threshold")
    if check.is_binary and threshold.min > 0 and threshold.max < 1:
        raise Invalid(f"can never pass: `{name}` scores only 0 or 1", "threshold")
    return CheckEntry(check, threshold)


def read_gate(entry: Json) -> CheckEntry:
    if isinstance(entry, dict) and "threshold" in entry:
        raise Invalid("a gate must score 1, so it takes no `threshold`. Move it to `scorers`", "threshold")
    return _read_scorer(entry)


# The editor schemas replace each `x-ref` with a definition built from CHECKS.
Gate = Annotated[CheckEntry, PlainValidator(read_gate), WithJsonSchema({"x-ref": "Gate"})]
Scorer = Annotated[CheckEntry, PlainValidator(_read_scorer), WithJsonSchema({"x-ref": "Scorer"})]
