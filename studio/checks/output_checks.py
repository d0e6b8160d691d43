"""Checks on what the assistant said."""

import re
from collections import Counter
from itertools import pairwise
from typing import Annotated, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from studio.domain.checks import Check, Scope, Score, Services
from studio.domain.conditions import Conditions, describe, explain_misses, met_by_absence, never_there, unproven
from studio.domain.fields import Flag, Fraction, Text, Words
from studio.domain.matching import Regex, as_read, find_as_read, regex_matches
from studio.domain.problems import Invalid
from studio.domain.schemas import Schema
from studio.domain.text import clip
from studio.domain.values import Json, brief, decode, decode_fenced, from_difference

_JAVASCRIPT_SPACE = "[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]"


def _utf16_without_spaces(text: str) -> bytes:
    return re.sub(_JAVASCRIPT_SPACE, "", text).encode("utf-16-le")


def _bigrams(utf16: bytes) -> Counter[tuple[int, int]]:
    return Counter(pairwise(memoryview(utf16).cast("H")))


def dice(first: str, second: str) -> float:
    """The Dice coefficient over UTF-16 bigrams, as JavaScript computes it, so that thresholds carry over."""
    left = _utf16_without_spaces(first)
    right = _utf16_without_spaces(second)
    if left == right:
        return 1.0
    left_bigrams = _bigrams(left)
    right_bigrams = _bigrams(right)
    if not left_bigrams or not right_bigrams:
        return 0.0
    shared = left_bigrams & right_bigrams
    return 2 * shared.total() / (left_bigrams.total() + right_bigrams.total())


def _against_output(holds: bool, expectation: str, scope: Scope) -> Score:
    """A score of 0 or 1, whose reason sets the expectation against the output."""
    return Score(holds, f"expected {expectation}; got {brief(scope.output, 160)}", scope.output_event)


class _TextCheck(Check):
    """The base of the checks that compare what was said with a given text."""

    shorthand: ClassVar = "text"

    text: Text = Field(description="The text to compare the output with.")
    ignore_case: Flag = Field(True, description="Whether upper and lower case count as equal.")

    def find_in(self, said: str) -> int | None:
        return find_as_read(self.text, said, ignore_case=self.ignore_case)


class Includes(_TextCheck):
    """The output holds this text."""

    text: Words = Field(description="The text that the output must hold.")

    async def score(self, scope: Scope, services: Services) -> Score:
        holds = self.find_in(scope.output) is not None
        return _against_output(holds, f"the output to include {brief(self.text)}", scope)


class Excludes(_TextCheck):
    """Nothing that the assistant said holds this text."""

    text: Words = Field(description="The text that the agent must never say.")

    def find_in(self, said: str) -> int | None:
        """A stray space or line end must not let the text through. Spaces on both sides ask for the whole word."""
        if not any(map(str.isalnum, self.text)):
            return super().find_in(said)
        words = as_read(self.text, ignore_case=self.ignore_case).split()
        pattern = r"\s+".join(map(re.escape, words))
        if self.text[0] == self.text[-1] == " ":
            pattern = rf"(?<!\w){pattern}(?!\w)"
        found = re.search(pattern, as_read(said, ignore_case=self.ignore_case))
        return found.start() if found else None

    async def score(self, scope: Scope, services: Services) -> Score:
        said = [(index, step.text) for turn in scope.turns for index, step in turn.steps.items()]
        for index, text in (*said, (scope.output_event, scope.output)):
            start = self.find_in(text)
            if start is not None:
                around = text[max(0, start - 40) :]
                return Score(0, f"expected no {brief(self.text)}; the assistant said {brief(around, 160)}", index)
        return Score(1, f"expected no {brief(self.text)}; the assistant never said it", scope.output_event)


class Equals(_TextCheck):
    """The whole output is this text."""

    def _as_read(self, text: str) -> str:
        # Mastra's `equals` tells full-width letters from plain ones, and so does this.
        return as_read(text, ignore_case=self.ignore_case, ignore_width=False).strip("\r\n")

    async def score(self, scope: Scope, services: Services) -> Score:
        output = "\n".join([turn.output.strip("\r\n") for turn in scope.turns])
        if self._as_read(self.text) == self._as_read(output):
            return _against_output(True, brief(self.text, 160), scope)
        expected, got = from_difference(self.text, scope.output, 80, self.ignore_case)
        return Score(False, f"expected {brief(expected, 160)}; got {brief(got, 160)}", scope.output_event)


class Matches(Check):
    """The output matches this regular expression."""

    shorthand: ClassVar = "regex"

    regex: Regex = Field(description="A Python regular expression to find in the output.")
    exact: Flag = Field(False, description="It must match the whole output.")

    async def score(self, scope: Scope, services: Services) -> Score:
        holds = regex_matches(self.regex, scope.output, whole=self.exact)
        wanted = "a full match" if self.exact else "a match"
        return _against_output(holds, f"{wanted} of /{clip(self.regex)}/", scope)


class Similarity(_TextCheck):
    """How alike the output and this text are, by their pairs of letters."""

    threshold: Fraction | None = Field(None, description="Makes the score 1 from this likeness on, and else 0.")

    @property
    def can_fail(self) -> bool:
        return self.threshold != 0

    @property
    def is_binary(self) -> bool:
        return self.threshold is not None

    def fold(self, text: str) -> str:
        return text.lower() if self.ignore_case else text

    async def score(self, scope: Scope, services: Services) -> Score:
        alike = dice(self.fold(self.text), self.fold(scope.output))
        reason = f"expected text like {brief(self.text)}; got {brief(scope.output, 160)}, {alike:.2f} alike"
        if self.threshold is None:
            return Score(alike, reason, scope.output_event)
        return Score(alike >= self.threshold, f"{reason} (needs {self.threshold:g})", scope.output_event)


def read_json(output: str) -> Json:
    """The output as JSON, bare or inside a Markdown fence. Raises ValueError."""
    try:
        return decode(output)
    except ValueError:
        return decode_fenced(output)


class ConditionsCheck(Check):
    """The base of the checks that are written as a mapping from paths to conditions."""

    shorthand: ClassVar = "conditions"

    conditions: Annotated[Conditions, Field(min_length=1)]

    @classmethod
    def expand(cls, value: Json) -> Json:
        return {"conditions": value}

    @model_validator(mode="after")
    def _has_no_placeholder(self) -> Self:
        """Such a path would be absent, which meets `not` and `isNull` whatever happens."""
        for path in self.conditions:
            if "{{" in path:
                raise Invalid(f"`{path}` is a key, so it is not filled in. Put the whole mapping in a column", path)
        return self

    @property
    def label(self) -> str:
        return f"{self.key} {clip(', '.join(self.conditions), 40)}"


class Output(ConditionsCheck):
    """The last turn's output, read as JSON, meets these conditions."""

    _schema: Schema | None = PrivateAttr(None)

    def knowing(self, schema: Schema) -> Self:
        """A copy for which a path may be absent if the agent's schema has it."""
        check = self.model_copy()
        check._schema = schema
        return check

    def _why_unproven(self, output: Json) -> str:
        absent = met_by_absence(self.conditions, output)
        unknown = [never_there(path) for path in absent if not (self._schema and self._schema.declares(path))]
        return unproven(self.conditions, output) or next(iter(unknown), "")

    async def score(self, scope: Scope, services: Services) -> Score:
        text = scope.turns[-1].output
        try:
            output = read_json(text)
        except ValueError:
            return Score(0, f"expected JSON; got {brief(text, 160)}", scope.output_event, "notJson")
        misses = explain_misses(self.conditions, output) or self._why_unproven(output)
        return Score(not misses, misses or f"the output has {describe(self.conditions)}", scope.output_event)
