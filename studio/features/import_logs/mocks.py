"""Mocks that give back the recorded results."""

from contextlib import suppress

from studio.domain.values import Json, as_text, decode, identity
from studio.editing.expectations import NOT_RECORDED_FOR_ARGUMENTS, AnsweredCall
from studio.editing.yaml_writing import Anchored, one_line_for_each_item
from studio.features.import_logs.tools import RecordedTool
from studio.features.import_logs.transcripts import RecordedCall

NOT_RECORDED = "Error: no result was recorded for this call."
_NO_RESULT = "(The log holds no result for this call.)"
_LONG_ARGUMENTS = 80


def _as_data(result: str) -> Json:
    """A result as data if the model would get the very same text from that, and else as text."""
    if not result.startswith(("{", "[")) or '"$file"' in result or '"$error"' in result:
        return result
    with suppress(ValueError):
        value = decode(result)
        if as_text(value) == result:
            return value
    return result


def _error_text(result: str) -> str:
    """Without the `{"error": …}` around it, which the model gets anyway."""
    with suppress(ValueError):
        value = decode(result)
        if isinstance(value, dict) and value.keys() == {"error"}:
            result = as_text(value["error"])
    return result or "the tool failed"


def _response(recorded: RecordedCall) -> Json:
    result = _NO_RESULT if recorded.result is None else recorded.result
    if recorded.is_error:
        return {"$error": _error_text(result)}
    return one_line_for_each_item(_as_data(result))


class MockWriter:
    """Writes the mocks of one fixture."""

    def __init__(self) -> None:
        self._anchored: dict[object, Anchored] = {}

    def arguments(self, args: Json) -> Json:
        """For the script: an alias, if a pattern has spelled these arguments out."""
        return self._anchored.get(identity(args), args)

    def _anchor(self, patterns: list[Json], calls: list[RecordedCall]) -> None:
        """Names each `when` that spells out long arguments in full, so that the script need not repeat them."""
        by_when = {identity(each["when"]): each for each in patterns if "when" in each}
        for recorded in calls:
            args = recorded.call.args
            key = identity(args)
            if key in by_when and len(as_text(args)) > _LONG_ARGUMENTS:
                if key not in self._anchored:
                    self._anchored[key] = Anchored(f"args{len(self._anchored) + 1}", args)
                by_when[key]["when"] = self._anchored[key]

    def mock(self, tool: RecordedTool, calls: list[RecordedCall], most_repeats: int) -> Json:
        """`calls` are those that the tool accepts."""
        lists_every_call = most_repeats > tool.tool.max_repeats
        if tool.constant is not None and not lists_every_call:
            return tool.constant
        answered = [AnsweredCall(recorded.call.args, _response(recorded)) for recorded in calls]
        patterns = tool.expectations.patterns(answered, lists_every_call)
        self._anchor(patterns, calls)
        return {"patterns": patterns, "default": NOT_RECORDED_FOR_ARGUMENTS}
