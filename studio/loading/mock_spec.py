"""How mocks are written."""

from difflib import get_close_matches
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from studio.domain.fields import Count, Data, Items, Spec
from studio.domain.mocks import OUTCOME_KEYS, Mock, Pattern
from studio.domain.problems import Invalid
from studio.domain.scalars import plain
from studio.domain.values import Json

_TELLING_KEYS = OUTCOME_KEYS - {"template"}  # Plain data often has a `template`.


# A mock that answers by the call's arguments.
class PatternMock(Spec):
    patterns: Items[Pattern]
    default: Data
    max_executions: Count | None = None


# A mock with one response, which it gives only so many times.
class CappedMock(Spec):
    response: Data
    max_executions: Count


def _lists_patterns(value: Json, is_placed_as_patterns: bool) -> bool:
    """Data may have a `when` of its own, such as a date, so it takes a second sign."""
    if not isinstance(value, list):
        return False
    for entry in value:
        if isinstance(entry, dict):
            has_outcome = not _TELLING_KEYS.isdisjoint(entry)
            signs = ["when" in entry, has_outcome, is_placed_as_patterns]
            if signs.count(True) >= 2:
                return True
    return False


def _refuse_near_miss(value: Json) -> None:
    """Raises Invalid for a static response that was probably meant as a pattern mock or a capped one."""
    if _lists_patterns(value, is_placed_as_patterns=False):
        raise Invalid("this list of patterns needs to be under `patterns`, with a `default` beside it")
    if not isinstance(value, dict):
        return
    for key, child in value.items():
        if not isinstance(child, list):
            continue
        is_placed_as_patterns = "default" in value or bool(get_close_matches(key, ["patterns"]))
        if _lists_patterns(child, is_placed_as_patterns):
            if key != "patterns":
                raise Invalid(f"unknown key `{key}`. Did you mean `patterns`?", key)
            near = get_close_matches("default", value, n=1)
            hint = f". Did you mean `default` for `{near[0]}`?" if near else ""
            raise Invalid(f"a mock with `patterns` needs a `default`, for calls that match none{hint}", *near)
    if "maxExecutions" in value:
        raise Invalid("`maxExecutions` is among the data. Write `{response: DATA, maxExecutions: N}`", "maxExecutions")
    if "response" in value and len(value) == 2:
        near = get_close_matches("maxExecutions", value, n=1, cutoff=0.8)
        if near:
            raise Invalid(f"unknown key `{near[0]}`. Did you mean `maxExecutions`?", near[0])
    is_lone_pattern = isinstance(value.get("when"), dict) and not _TELLING_KEYS.isdisjoint(value)
    has_patterns_as_mapping = isinstance(value.get("patterns"), dict) and "default" in value
    if is_lone_pattern or has_patterns_as_mapping:
        raise Invalid("patterns go in a list under `patterns`, with a `default` beside it")


def _read_mock(value: Json) -> Mock:
    """Tells the three forms of mock apart by their keys."""
    if isinstance(value, dict):
        if "default" in value and "patterns" in value and isinstance(value["patterns"], list | None):
            mock = PatternMock.model_validate(value)
            return Mock("patterns", mock.default, mock.patterns, mock.max_executions)
        if value.keys() == {"response", "maxExecutions"}:
            capped = CappedMock.model_validate(value)
            return Mock("capped", capped.response, [], capped.max_executions)
    try:
        _refuse_near_miss(value)
    except Invalid as near_miss:
        raise Invalid(
            f"{near_miss} (If this is data, write `{{patterns: [], default: DATA}}`.)", *near_miss.path
        ) from None
    return Mock("static", plain(value), [], None)


WrittenMock = Annotated[Mock, PlainValidator(_read_mock), WithJsonSchema({"x-ref": "Mock"})]
