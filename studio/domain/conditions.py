"""Conditions on values, as `when`, `mustIncludeParams`, `trajectory` and `output` use them."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from studio.domain.fields import Data, Flag, Number, Spec, Words
from studio.domain.problems import Invalid
from studio.domain.regexes import Regex, regex_matches
from studio.domain.text import fold_case
from studio.domain.values import ABSENT, Json, brief, identity, is_number, lookup


def _equal(actual: Json, wanted: Json) -> bool:
    return bool(actual == wanted) and identity(actual) == identity(wanted)


def _compare(holds: Callable[[float, float], bool]) -> Callable[[Json, float], bool]:
    return lambda actual, wanted: is_number(actual) and holds(actual, wanted)


_TESTS: dict[str, Callable[[Json, Any], bool]] = {
    "is_null": lambda actual, wanted: (actual is None or actual is ABSENT) == wanted,
    "is_not_null": lambda actual, wanted: (actual is None or actual is ABSENT) != wanted,
    "contains": lambda actual, wanted: isinstance(actual, str) and fold_case(wanted) in fold_case(actual),
    "equals": _equal,
    "matches": lambda actual, wanted: isinstance(actual, str) and regex_matches(wanted, actual),
    "one_of": lambda actual, wanted: any(_equal(actual, each) for each in wanted),
    "gt": _compare(operator.gt),
    "gte": _compare(operator.ge),
    "lt": _compare(operator.lt),
    "lte": _compare(operator.le),
    "negated": lambda actual, wanted: not wanted.holds(actual),
}


class Condition(Spec):
    """Tests on one value; all must hold. A bare scalar or list means `equals`."""

    shorthand: ClassVar = "equals"
    unknown_key_hint: ClassVar = " To look inside an object, use a dotted path or `equals`."

    is_null: Flag = False
    is_not_null: Flag = False
    contains: Words = ""
    equals: Data = None
    matches: Regex = ""
    one_of: Annotated[list[Data], Field(min_length=1)] | None = None
    gt: Number = 0
    gte: Number = 0
    lt: Number = 0
    lte: Number = 0
    negated: "Condition | None" = Field(None, alias="not")

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        given = self.model_fields_set
        if not given:
            raise Invalid("an empty condition says nothing. To match an empty object, write `equals: {}`")
        if ("negated" in given and self.negated is None) or ("one_of" in given and self.one_of is None):
            raise Invalid("`not` and `oneOf` need a value. For a value that is present, write `isNotNull: true`")
        if len(given) > 1:
            lows, highs = given & {"gt", "gte"}, given & {"lt", "lte"}
            bounds = [(getattr(self, low), getattr(self, high), low + high) for low in lows for high in highs]
            crossed = any(low > high or (low == high and kinds != "gtelte") for low, high, kinds in bounds)
            if crossed or (self.is_null and (self.is_not_null or lows or highs or given & {"contains", "matches"})):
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
        if test in ("is_null", "is_not_null"):
            return "isNull" if wanted == (test == "is_null") else "isNotNull"
        if isinstance(wanted, float) and wanted.is_integer():
            wanted = int(wanted)
        return f"{'oneOf' if test == 'one_of' else test} {brief(wanted)}"


Conditions = dict[str, Condition]


def missed(conditions: Conditions, value: Json) -> list[str]:
    """The paths whose conditions do not hold."""
    return [path for path, condition in conditions.items() if not condition.holds(lookup(value, path))]


def describe(conditions: Conditions) -> str:
    return ", ".join(f"{path} {condition.describe()}" for path, condition in conditions.items())


def explain_misses(conditions: Conditions, value: Json) -> str:
    return "; ".join(
        f"expected {path} {conditions[path].describe()}, got {brief(lookup(value, path))}"
        for path in missed(conditions, value)
    )
