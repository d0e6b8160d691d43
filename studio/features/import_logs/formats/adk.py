"""The eval sets of Google's Agent Development Kit, and its older test files."""

from studio.domain.messages import Text
from studio.domain.values import Json, as_text
from studio.features.import_logs.formats.entries import (
    Entry,
    LoggedChat,
    Piece,
    StepStart,
    Unreadable,
    attempt,
    read_call,
    read_result,
)
from studio.features.import_logs.formats.exchanges import read_tools
from studio.features.import_logs.formats.messages import read_instructions, read_messages
from studio.features.import_logs.formats.records import Place
from studio.wire.google.spelling import fields_of


def _cases_of(record: dict[str, Json]) -> list[Json] | None:
    """The cases of an eval set, or the record if it is one case."""
    for key in ("eval_cases", "evalCases"):
        if isinstance(record.get(key), list):
            return list(record[key])
    if ("eval_id" in record or "evalId" in record) and "conversation" in record:
        return [record]
    if isinstance(record.get("data"), list) and any(map(is_old_turn, record["data"])):
        return [record]
    return None


def is_old_turn(value: Json) -> bool:
    return isinstance(value, dict) and "query" in value and ("expected_tool_use" in value or "reference" in value)


def read_old_turn(place: Place) -> list[Entry]:
    turn = place.value
    pieces: list[Piece] = []
    for use in turn.get("expected_tool_use") or ():
        pieces.append(read_call({"name": use.get("tool_name"), "args": use.get("tool_input")}))
        if "mock_tool_output" in use:
            pieces += read_result(use, use["mock_tool_output"])
    pieces += [StepStart(), Text(as_text(turn.get("reference") or ""))]
    return [Entry("user", [Text(as_text(turn["query"] or ""))], place), Entry("assistant", pieces, place)]


def _read_invocation(place: Place) -> list[Entry]:
    invocation = fields_of(place.value)
    between = fields_of(invocation.get("intermediateData"))
    contents = [invocation["userContent"]]
    contents += [{"role": "assistant", "parts": parts} for _, parts in between.get("intermediateResponses", ())]
    contents += [{"role": "model", "parts": [{"functionCall": use}]} for use in between.get("toolUses", ())]
    contents += [{"parts": [{"functionResponse": response}]} for response in between.get("toolResponses", ())]
    contents += [event for event in between.get("invocationEvents", ()) if event.get("content")]
    if "finalResponse" in invocation:
        contents.append({**invocation["finalResponse"], "role": "assistant"})
    return read_messages(place, contents)


def _read_case(place: Place) -> LoggedChat:
    """Raises Unreadable."""
    case = fields_of(place.value)
    log = LoggedChat(place, str(case.get("evalId") or case.get("name") or "").rpartition("/")[2])
    for turn in case.get("data", ()):
        log.entries += read_old_turn(place.at(turn))
    if "conversationScenario" in case:
        raise Unreadable("it is a scenario for a simulated user, and holds no conversation")
    for invocation in case.get("conversation", ()):
        details = fields_of(fields_of(invocation).get("appDetails"))
        for agent in map(fields_of, details.get("agentDetails", {}).values()):
            log.tools |= read_tools(agent.get("toolDeclarations"))
            if not log.entries:
                log.entries += read_instructions(place, agent.get("instructions"))
        log.entries += _read_invocation(place.at(invocation))
    return log


def read(place: Place) -> list[LoggedChat | Unreadable] | None:
    record = place.value
    cases = _cases_of(record) if isinstance(record, dict) and "messages" not in record else None
    if cases is None:
        return None
    return [attempt(_read_case, place.at(case)) for case in cases]
