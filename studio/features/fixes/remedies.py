"""Edits that follow from what happened in a run. Each is only proposed: the user sees it before it is saved."""

from studio.domain.case import Case
from studio.domain.events import Event, ToolCall, Turn
from studio.domain.problems import Problem, StudioError
from studio.domain.scalars import plain
from studio.domain.values import Json, identity
from studio.editing.drafts import FileEdit
from studio.editing.expectations import Expectations, pattern
from studio.editing.fixture_data import gates_of, own_mock, pattern_mock, skeleton_of
from studio.editing.yaml_edits import ensure, propose, unshared
from studio.loading.documents import Document
from studio.reports.diagnosis import Remedy, answered_repeats, remedy_for_call, remedy_for_loop


def _with_blanks(edit: FileEdit) -> FileEdit:
    edit.has_blanks = True
    return edit


def _pattern_for(case: Case, call: ToolCall, response: Json) -> dict[str, Json]:
    """Returns a new pattern that gives this response to this call."""
    return pattern(Expectations.beside_mock(case, call).pinned(call.args), {"response": response})


def _next_response(case: Case, name: str) -> Json:
    """A response for the user to fill in. In place of a default that is text, that is a blank to type over."""
    skeleton = skeleton_of(case, name)
    tool = case.suite.tools.get(name)
    if isinstance(skeleton, str) and not (tool and tool.output_schema):
        return "TODO"
    return skeleton


def _append_response(written: dict[str, Json], response: Json) -> None:
    if "template" in written:
        raise StudioError("A pattern with a `template` cannot hold a list of responses. Edit the file.")
    if "responses" not in written:
        written["responses"] = [written.pop("response")]
    written["responses"].append(response)
    written.pop("once", None)


def add_pattern(case: Case, call: ToolCall) -> FileEdit:
    """Proposes a response for a call that no pattern answered."""

    def change(data: Json) -> None:
        patterns = pattern_mock(case, data, call.name)["patterns"]
        response = _next_response(case, call.name)
        if call.matched_pattern is None:
            patterns.append(_pattern_for(case, call, response))
        else:
            # A spent pattern still takes the call, so a new one behind it would never fire.
            _append_response(patterns[call.matched_pattern], response)

    return _with_blanks(
        propose(case.source, case.file.root, f"a response for this call of {call.name}; fill it in", change)
    )


def add_once(case: Case, call: ToolCall) -> FileEdit:
    """Proposes `once` on the pattern that took a call."""

    def change(data: Json) -> None:
        pattern_mock(case, data, call.name)["patterns"][call.matched_pattern]["once"] = True

    return propose(case.source, case.file.root, "`once`, so that a repeat gets `default`", change)


def add_responses(case: Case, call: ToolCall) -> FileEdit:
    """Lists the answer that the call got, and a second one for its repeat."""

    def change(data: Json) -> None:
        mock = pattern_mock(case, data, call.name)
        if call.matched_pattern is None:
            written = _pattern_for(case, call, unshared(mock["default"]))
            mock["patterns"].append(written)
        else:
            written = mock["patterns"][call.matched_pattern]
        _append_response(written, _next_response(case, call.name))

    return _with_blanks(
        propose(case.source, case.file.root, "a second response; make it one that ends the loop", change)
    )


def raise_cap(case: Case, name: str, calls: int) -> FileEdit:
    def change(data: Json) -> None:
        mock = own_mock(case, data, name)
        if case.mocks[name].mock.form == "static":
            mock = {"response": mock}
        data["mockTools"][name] = mock | {"maxExecutions": calls}

    return propose(case.source, case.file.root, f"room for all {calls} calls of {name}", change)


def add_gate(case: Case, call: ToolCall) -> FileEdit:
    """Proposes a `calledTool` gate that this call meets."""
    if call.rejected:
        raise StudioError("A rejected call can never satisfy `calledTool`.")
    gate = Expectations.of(case, call).called_tool(call.args)

    def change(data: Json) -> None:
        gates = gates_of(data, call.turn)
        if identity(gate) in map(identity, plain(gates)):
            raise StudioError("The fixture has this gate already.")
        gates.append(gate)

    return propose(case.source, case.file.root, f"a gate for this call of {call.name}", change)


def add_missing_fields(document: Document, root: str, problems: list[Problem]) -> FileEdit:
    """Proposes the fields that this file's mock responses lack, by their tools' output schemas."""
    missing: list[tuple[Json, Json]] = []
    for problem in problems:
        if problem.file == document.file:
            missing += problem.missing

    def change(data: Json) -> None:
        for path, value in missing:
            holder = data
            try:
                for key in path[:-1]:
                    holder = holder[key]
                holder[path[-1]] = value
            except (LookupError, TypeError):
                raise StudioError("The responsePatcher makes this part of the response. Add the field there.") from None

    return _with_blanks(propose(document, root, "the missing fields; fill them in", change))


def _draft(remedy: Remedy, case: Case, turns: list[Turn], call: ToolCall) -> FileEdit:
    match remedy:
        case "addMock" | "addPattern":
            return add_pattern(case, call)
        case "markOnce":
            return add_once(case, call)
        case "addResponses":
            return add_responses(case, call)
        case "raiseCap":
            count = 0
            for turn in turns:
                count += sum(each.name == call.name for each in turn.calls.values())
            return raise_cap(case, call.name, count)


def fix_for(case: Case, turns: list[Turn], event: Event) -> FileEdit:
    """The edit that best answers `event`."""
    turn = turns[event.turn]
    root = case.file.root
    mocks = {name: placed.outline for name, placed in case.mocks.items()}
    call = event if isinstance(event, ToolCall) else None
    if call and (remedy := remedy_for_call(call, mocks)):
        return _draft(remedy, case, turns, call)
    if turn.trip_event is not None:
        trip = turn.calls[turn.trip_event]
        if call is None or call.signature == trip.signature:
            if remedy := remedy_for_loop(turn, trip, mocks):
                return _draft(remedy, case, turns, answered_repeats(turn, trip)[-1])
            raise StudioError("No other answer from a mock would end this loop. For polling, set `maxRepeats`.")
    if call and call.mock == "default":
        raise StudioError("A spent `error` pattern sends this call to `default`. Edit the default by hand.")
    if call:
        return add_gate(case, call)
    if turn.end and turn.end.stop == "maxSteps":
        steps = 2 * case.max_steps
        return propose(
            case.source,
            root,
            f"{steps} steps a turn",
            lambda data: ensure(data, "metadata", {}).update(maxSteps=steps),
        )
    if case.forgets:
        return propose(case.suite.source, root, "memory for the agent", lambda data: data["agent"].update(memory=True))
    raise StudioError("There is nothing to fix here by itself. Select a tool call, or edit the file.")
