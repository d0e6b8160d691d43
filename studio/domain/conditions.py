"""Conditions on values, as `when`, `mustIncludeParams`, `trajectory` and `output` use them."""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from studio.domain.fields import Flag, Number, Spec, as_typed
from studio.domain.matching import Regex, as_read, find_as_read, regex_matches
from studio.domain.problems import Invalid
from studio.domain.scalars import as_spelled, is_ambiguous, plain
from studio.domain.values import (
    ABSENT,
    Json,
    brief,
    composed,
    dumps,
    first_difference,
    from_difference,
    gist,
    identity,
    is_number,
    lookup,
)
from studio.inside.values import likely_meant


def _equal(actual: Json, wanted: Json) -> bool:
    """Compares as JSON does, so that 1 equals 1.0 but not true."""
    actual = composed(actual)
    wanted = composed(wanted)
    return bool(actual == wanted) and identity(actual) == identity(wanted)


def _same_items(actual: Json, wanted: list[Json]) -> bool:
    if not isinstance(actual, list):
        return False
    return Counter(map(identity, composed(actual))) == Counter(map(identity, composed(wanted)))


@dataclass(frozen=True, slots=True)
class SearchTerm:
    """What `contains` looks for: the text as typed among text, and the value among other items of a list."""

    text: str | None
    value: Json

    @staticmethod
    def read(written: Json) -> "SearchTerm":
        if isinstance(written, dict | list):
            return SearchTerm(None, _read_equals(written))
        if not as_typed(written):
            raise Invalid("`contains` is empty")
        return SearchTerm(as_typed(written), as_spelled(written))

    def is_in(self, actual: Json) -> bool:
        if isinstance(actual, list):
            return any(self._matches_item(item) for item in actual)
        return isinstance(actual, str) and self.text is not None and find_as_read(self.text, actual) is not None

    def _matches_item(self, item: Json) -> bool:
        if isinstance(item, str) and self.text is not None:
            return as_read(item) == as_read(self.text)
        return _equal(item, self.value)


def _compare(holds: Callable[[float, float], bool]) -> Callable[[Json, float], bool]:
    """Makes a comparison that fails for anything but a number."""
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
_KINDS: dict[str, Callable[[Json], bool]] = dict.fromkeys(("gt", "gte", "lt", "lte"), is_number) | {
    "contains": lambda actual: isinstance(actual, str | list),
    "matches": lambda actual: isinstance(actual, str),
    "same_items": lambda actual: isinstance(actual, list),
}
"""The values that each of these tests can judge."""


def _read_equals(written: Json) -> Json:
    """A CSV cell has no type, so inside a list or a mapping there is no telling what it should equal."""
    if isinstance(written, dict):
        return {key: _read_equals(child) for key, child in written.items()}
    if isinstance(written, list):
        return [_read_equals(child) for child in written]
    if is_ambiguous(written):
        raise Invalid(
            f"{written.text} may be text or not. Say which, with `{{{{name | text}}}}` or `{{{{name | json}}}}`"
        )
    return plain(written)


def _with_both_readings(options: Json) -> Json:
    """A CSV cell such as 3 equals the number as well as the text."""
    if not isinstance(options, list):
        return options
    readings = []
    for option in options:
        if is_ambiguous(option):
            readings += [option.text, option.spelled]
        else:
            readings.append(option)
    return readings


Compared = Annotated[Any, BeforeValidator(_read_equals)]


class Condition(Spec):
    """Tests on one value; all must hold. A bare scalar or list means `equals`."""

    shorthand: ClassVar = "equals"
    unknown_key_hint: ClassVar = " To look inside an object, use a dotted path or `equals`."

    is_null: Flag = Field(False, description="The value is null or absent.")
    is_not_null: Flag = Field(False, description="The value is there, and is not null.")
    contains: Annotated[Any, PlainValidator(SearchTerm.read), WithJsonSchema({})] = Field(
        None, description="A string that holds this text in any case, or a list that has this item."
    )
    equals: Compared = Field(None, description="The value is equal to this, as JSON.")
    matches: Regex = Field("", description="A string in which this regular expression is found.")
    one_of: Annotated[list[Compared], Field(min_length=1), BeforeValidator(_with_both_readings)] | None = Field(
        None, description="The value equals one of these."
    )
    same_items: list[Compared] = Field(default_factory=list, description="A list of just these items, in any order.")
    gt: Number = Field(0, description="A number above this one.")
    gte: Number = Field(0, description="A number that is at least this one.")
    lt: Number = Field(0, description="A number below this one.")
    lte: Number = Field(0, description="A number that is at most this one.")
    negated: "Condition | None" = Field(None, alias="not", description="The value fails this condition.")
    absent_or: "Condition | None" = Field(None, description="The value is absent or null, or meets this condition.")

    @classmethod
    def expand(cls, value: Json) -> Json:
        tests = value if isinstance(value, dict) else {"equals": value}
        if is_ambiguous(tests.get("equals")) and "oneOf" not in tests:
            tests = dict(tests)
            tests["oneOf"] = [tests.pop("equals")]
        return tests

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        given = self.model_fields_set
        if not given:
            raise Invalid("an empty condition says nothing. To match an empty object, write `equals: {}`")
        if ("negated" in given and self.negated is None) or ("one_of" in given and self.one_of is None):
            raise Invalid("`not` and `oneOf` need a value. For a value that is present, write `isNotNull: true`")
        if "absent_or" in given and self.absent_or is None:
            raise Invalid("`absentOr` needs a condition. For a value that is absent, write `isNull: true`")
        if len(given) > 1 and (self._bounds_cross() or (self.is_null and self._needs_a_value())):
            raise Invalid(f"`{self.describe()}` can never hold")
        return self

    def _bounds_cross(self) -> bool:
        """Whether no number lies between a lower and an upper bound."""
        for lower in self.model_fields_set & {"gt", "gte"}:
            for upper in self.model_fields_set & {"lt", "lte"}:
                low = getattr(self, lower)
                high = getattr(self, upper)
                includes_both_ends = lower == "gte" and upper == "lte"
                if low > high or (low == high and not includes_both_ends):
                    return True
        return False

    def _needs_a_value(self) -> bool:
        return self.is_not_null or bool(self.model_fields_set & _KINDS.keys())

    def holds(self, actual: Json) -> bool:
        for test in self.__pydantic_fields_set__:  # noqa: SIM110 - hot: a generator here is three times slower
            if not _TESTS[test](actual, self.__dict__[test]):
                return False
        return True

    @property
    def speaks_of_absence(self) -> bool:
        """Otherwise an absent value meets it only by failing whatever stands under `not`."""
        if self.model_fields_set & {"is_null", "is_not_null", "absent_or"}:
            return True
        return self.negated is not None and self.negated.speaks_of_absence

    def misses_by_accident(self, actual: Json) -> bool:
        """Whether it cannot judge a value of this kind, as `gt` cannot judge "500", or has a stray space."""
        if actual is None or actual is ABSENT:
            return False
        if any(not fits(actual) for test, fits in _KINDS.items() if test in self.model_fields_set):
            return True
        if len(self.model_fields_set) > 1:
            return False
        if self.contains and self.contains.text and any(map(str.isalnum, self.contains.text)):
            return bool(replace(self.contains, text=self.contains.text.strip()).is_in(actual))
        return any(isinstance(each, str) and _equal(actual, each.strip()) for each in self.one_of or [self.equals])

    def holds_by_accident(self, actual: Json) -> bool:
        """For one that holds: whether that is only because `not` turned such a miss round."""
        if self.absent_or and self.absent_or.holds_by_accident(actual):
            return True
        inner = self.negated
        return inner is not None and inner.misses_by_accident(actual)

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
        if test == "is_null":
            return "isNull" if wanted else "isNotNull"
        if test == "is_not_null":
            return "isNotNull" if wanted else "isNull"
        if isinstance(wanted, float) and wanted.is_integer():
            wanted = int(wanted)
        return f"{to_camel(test)} {brief(wanted)}"


Conditions = dict[str, Condition]
_SHOWN_LENGTH = 80


def missed(conditions: Conditions, value: Json) -> list[str]:
    """The paths whose conditions do not hold."""
    return [path for path, condition in conditions.items() if not condition.holds(lookup(value, path))]


def unproven(conditions: Conditions, value: Json) -> str:
    """Why conditions that hold prove nothing, since a path is mistyped or `not` had nothing to judge. Else empty."""
    for path, condition in conditions.items():
        actual = lookup(value, path)
        if actual is ABSENT and (meant := likely_meant(value, path)) and meant not in conditions:
            return mistyped(path, meant)
        if condition.holds_by_accident(actual):
            return f"`{condition.describe()}` proves nothing of {path}, which is {gist(actual)}"
    return ""


def mistyped(path: str, meant: str) -> str:
    return f"there is no `{path}`. Did you mean `{meant}`?"


def met_by_absence(conditions: Conditions, value: Json) -> list[str]:
    """The paths that are absent, and whose conditions do not say that they may be."""
    return [path for path, each in conditions.items() if lookup(value, path) is ABSENT and not each.speaks_of_absence]


def never_there(path: str) -> str:
    return f"there is no `{path}`, so `not` proves nothing. If it may be absent, write `absentOr: {{not: …}}`"


def unlisted(conditions: Conditions, value: Json, prefix: str = "") -> list[str]:
    """The paths in `value` that no condition speaks of. As everywhere, null counts as absent."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return []
    paths = []
    for key, child in value.items():
        path = f"{prefix}{key}"
        if child is None or path in conditions:
            continue
        if any(listed.startswith(f"{path}.") for listed in conditions):
            paths += unlisted(conditions, child, f"{path}.")
        else:
            paths.append(path)
    return paths


def describe(conditions: Conditions) -> str:
    return ", ".join(f"{path} {condition.describe()}" for path, condition in conditions.items())


def _explain_miss(path: str, condition: Condition, got: Json) -> str:
    """Where an `equals` is too long to show whole, it names the first place that differs."""
    is_plain_equals = condition.__pydantic_fields_set__ == {"equals"}
    if not is_plain_equals or len(dumps(condition.equals)) <= _SHOWN_LENGTH:
        return f"expected {path} {condition.describe()}, got {gist(got)}"
    inner_path, expected, got = first_difference(condition.equals, got)
    if isinstance(expected, str) and isinstance(got, str):
        expected, got = from_difference(expected, got, _SHOWN_LENGTH)
    wanted = "absent" if expected is ABSENT else f"equals {gist(expected)}"
    return f"expected {'.'.join([path, *inner_path])} {wanted}, got {gist(got)}"


def explain_misses(conditions: Conditions, value: Json) -> str:
    """Says what was expected and what came, for each condition that does not hold. Empty if all do."""
    return "; ".join(_explain_miss(path, conditions[path], lookup(value, path)) for path in missed(conditions, value))
