"""The studio's own JSON report."""

from studio.domain.messages import Text, Thinking
from studio.domain.values import Json, as_text
from studio.features.import_logs.formats.entries import (
    Entry,
    LoggedChat,
    Piece,
    Remark,
    StepStart,
    Unreadable,
    attempt,
    read_call,
    read_result,
)
from studio.features.import_logs.formats.records import Place


def _read_replies(turn: dict[str, Json]) -> list[Piece]:
    """The report does not say which step made which call. Calls share a step only if the steps are too few."""
    pieces: list[Piece] = [Thinking("") for step in turn["steps"] if step.get("reasoning")]
    calling_steps = len(turn["steps"]) - 1
    for position, call in enumerate(turn["toolCalls"]):
        if position < calling_steps:
            pieces.append(StepStart())
        pieces.append(read_call(call))
        if call["error"] is None:
            pieces += read_result(call, call["result"])
        else:
            pieces += read_result(call, call["error"], is_error=True)
    return [*pieces, Text(as_text(turn["output"] or ""))]


def _read_fixture(place: Place) -> LoggedChat:
    fixture = place.value
    log = LoggedChat(place, fixture["id"].rpartition("/")[2])
    for turn in fixture["turns"]:
        asked: list[Piece] = [Text(as_text(turn["input"] or ""))]
        if turn.get("files"):
            asked.append(Remark("left out the turn's files, of which a report has only the names"))
        log.entries.append(Entry("user", asked, place.at(turn)))
        log.entries.append(Entry("assistant", _read_replies(turn), place.at(turn)))
    if fixture["verdict"] != "passed":
        remark = Remark(f"this run's verdict was `{fixture['verdict']}`, and its calls become the expected ones")
        log.entries.append(Entry("tool", [remark], place))
    return log


def read(place: Place) -> list[LoggedChat | Unreadable] | None:
    record = place.value
    if not isinstance(record, dict) or "verdict" not in record or "messages" in record:
        return None
    if not isinstance(record.get("fixtures"), list):
        return None
    return [attempt(_read_fixture, place.at(fixture)) for fixture in record["fixtures"]]
