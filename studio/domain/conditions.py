"""Conditions on values, as `when`, `mustIncludeParams`, `trajectory` and `output` use them."""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from studio.domain.fields import Data, Flag, Number, Spec, as_typed
from studio.domain.problems import Invalid
from studio.domain.reading import as_read, find_as_read
from studio.domain.regexes import Regex, regex_matches
from studio.domain.scalars import plain
from studio.domain.values import ABSENT, Json, brief, composed, identity, is_number, lookup


def _equal(actual: Json, wanted: Json) -> bool:
    actual = composed(actual)
    wanted = composed(wanted)
    return bool(actual == wanted) and identity(actual) == identity(wanted)


def _same_items(actual: Json, wanted: list[Json]) -> bool:
    if not isinstance(actual, list):
        return False
    return Counter(map(identity, composed(actual))) == Counter(map(identity, composed(wanted)))


@dataclass(frozen=True, slots=True)
class Sought:
    """What `contains` looks for: the text as typed among text, and the value among other items of a list."""

    text: str | None
    value: Json

    @staticmethod
    def read(written: Json) -> "Sought":
        if isinstance(written, dict | list):
            return Sought(None, plain(written))
        if not as_typed(written):
            raise Invalid("`contains` is empty")
        return Sought(as_typed(written), plain(written))

    def is_in(self, actual: Json) -> bool:
        if isinstance(actual, list):
            return any(self._is(item) for item in actual)
        return isinstance(actual, str) and self.text is not None and find_as_read(self.text, actual) is not None

    def _is(self, item: Json) -> bool:
        if isinstance(item, str) and self.text is not None:
            return as_read(item) == as_read(self.text)
        return _equal(item, self.value)


def _compare(holds: Callable[[float, float], bool]) -> Callable[[Json, float], bool]:
    return lambda actual, wanted: is_number(actual) and holds(actual, wanted)


_TESTS: dict[str, Callable[[Json, Any], bool]] = {
    "is_null": lambda actual, wanted: (actual is None or actual is ABSENT) == wanted,
    "is_not_null": lambda actual, wanted: (actual is None or actual is ABSENT) != wanted,
    "contains": lambda actual, wanted: wanted.is_in(actual),
    "equals": _equal,
    "matches": lambda actual, wanted: isinstance(actual, str) and regex_matches(wanted, actual),
    "one_of": lambda actual, wanted: any(_equal(actual, each) for each in wanted),
    "same_items": _same_items,
    "gt": _compare(operator.gt),
    "gte": _compare(operator.ge),
    "lt": _compare(operator.lt),
    "lte": _compare(operator.le),
    "negated": lambda actual, wanted: not wanted.holds(actual),
    "absent_or": lambda actual, wanted: actual is None or actual is ABSENT or wanted.holds(actual),
}


class Condition(Spec):
    """Tests on one value; all must hold. A bare scalar or list means `equals`."""

    shorthand: ClassVar = "equals"
    unknown_key_hint: ClassVar = " To look inside an object, use a dotted path or `equals`."

    is_null: Flag = False
    is_not_null: Flag = False
    contains: Annotated[Any, PlainValidator(Sought.read), WithJsonSchema({})] = None
    equals: Data = None
    matches: Regex = ""
    one_of: Annotated[list[Data], Field(min_length=1)] | None = None
    same_items: list[Data] = Field(default_factory=list)
    gt: Number = 0
    gte: Number = 0
    lt: Number = 0
    lte: Number = 0
    negated: "Condition | None" = Field(None, alias="not")
    absent_or: "Condition | None" = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        given = self.model_fields_set
        if not given:
            raise Invalid("an empty condition says nothing. To match an empty object, write `equals: {}`")
        if ("negated" in given and self.negated is None) or ("one_of" in given and self.one_of is None):
            raise Invalid("`not` and `oneOf` need a value. For a value that is present, write `isNotNull: true`")
        if "absent_or" in given and self.absent_or is None:
            raise Invalid("`absentOr` needs a condition. For a value that is absent, write `isNull: true`")
        if len(given) > 1:
            lows, highs = given & {"gt", "gte"}, given & {"lt", "lte"}
            bounds = [(getattr(self, low), getattr(self, high), low + high) for low in lows for high in highs]
            crossed = any(low > high or (low == high and kinds != "gtelte") for low, high, kinds in bounds)
            needs_a_value = self.is_not_null or lows or highs or given & {"contains", "matches", "same_items"}
            if crossed or (self.is_null and needs_a_value):
                raise Invalid(f"`{self.describe()}` can never hold")
        return self

    def holds(self, actual: Json) -> bool:
        for test in self.__pydantic_fields_set__:  # noqa: SIM110 - hot: a generator here is three times slower
            if not _TESTS[test](actual, self.__dict__[test]):
                return False
        return True

    def describe(self) -> str:
        return " and ".join([self._describe(test) for test in sorted(self.__pydantic_fields_set__)])

    def _describe(self, test: str) -> str:
        wanted = self.__dict__[test]
        if test == "negated":
            return f"not {wanted.describe()}"
        if test == "absent_or":
            return f"absent or {wanted.describe()}"
        if test == "contains":
            wanted = wanted.text or wanted.value
        if test in ("is_null", "is_not_null"):
            return "isNull" if wanted == (test == "is_null") else "isNotNull"
        if isinstance(wanted, float) and wanted.is_integer():
            wanted = int(wanted)
        return f"{to_camel(test)} {brief(wanted)}"


Conditions = dict[str, Condition]


def missed(conditions: Conditions, value: Json) -> list[str]:
    """The paths whose conditions do not hold."""
    return [path for path, condition in conditions.items() if not condition.holds(lookup(value, path))]


def unlisted(conditions: Conditions, value: Json, prefix: str = "") -> list[str]:
    """The paths in `value` that no condition speaks of. As everywhere, null counts as absent."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return []
    found = []
    for key, child in value.items():
        path = f"{prefix}{key}"
        if child is None or path in conditions:
            continue
        if any(listed.startswith(f"{path}.") for listed in conditions):
            found += unlisted(conditions, child, f"{path}.")
        else:
            found.append(path)
    return found


def describe(conditions: Conditions) -> str:
    return ", ".join(f"{path} {condition.describe()}" for path, condition in conditions.items())


def explain_misses(conditions: Conditions, value: Json) -> str:
    return "; ".join(
        f"expected {path} {conditions[path].describe()}, got {brief(lookup(value, path))}"
        for path in missed(conditions, value)
    )
