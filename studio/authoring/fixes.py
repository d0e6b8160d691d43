"""Edits that follow from what happened in a run. Each is only proposed: the user sees it before it is saved."""

import os
from collections.abc import Callable
from os.path import commonprefix

from studio.authoring.yaml_edits import rewrite
from studio.domain.case import Case
from studio.domain.events import Event, ToolCall, Turn
from studio.domain.problems import Problem, SourceFile, StudioError
from studio.domain.proposals import Proposal
from studio.domain.remedies import Remedy, answered_repeats, remedy_for_call, remedy_for_loop
from studio.domain.scalars import plain
from studio.domain.skeletons import skeleton_at
from studio.domain.values import Json, identity
from studio.loading.documents import Document


def unshared(value: Json) -> Json:
    """A copy in which what an anchor shares is separate, so that a change stays where it is made."""
    if isinstance(value, dict):
        return {key: unshared(child) for key, child in value.items()}
    return [unshared(child) for child in value] if isinstance(value, list) else value


def propose(source: SourceFile, root: str, summary: str, change: Callable[[Json], object]) -> Proposal:
    document = Document.of(source)
    data = unshared(document.parse())
    change(data)
    text = rewrite(document.text, data, document.file)
    old, new = document.text.split("\n"), text.split("\n")
    start = len(commonprefix([old, new]))
    first, last = start + 1, max(start + 1, len(new) - len(commonprefix([old[start:][::-1], new[start:][::-1]])))
    return Proposal(os.path.join(root, document.file), document.text, text, first, last, summary)


def ensure(holder: dict[str, Json], key: str, empty: Json) -> Json:
    if not isinstance(holder.get(key), type(empty)):
        holder[key] = empty
    return holder[key]


def conditions_for(args: Json) -> dict[str, Json]:
    """Conditions that these arguments meet."""
    return {key: {"equals": value} if isinstance(value, dict) else value for key, value in args.items()}


def _known_conditions(case: Case, call: ToolCall) -> dict[str, Json]:
    tool = case.suite.tools.get(call.name)
    schema = tool and tool.input_schema
    return conditions_for(
        {key: value for key, value in call.args.items() if not (schema and schema.unknown_property(key))}
    )


def _skeleton(case: Case, name: str) -> Json:
    tool = case.suite.tools.get(name)
    if tool and tool.output_schema:
        skeleton = skeleton_at(tool.output_schema)
        if name not in case.mocks or not tool.output_schema.violations(skeleton):
            return skeleton
    return unshared(case.mocks[name].mock.default) if name in case.mocks else "TODO"


def _next_response(case: Case, name: str) -> Json:
    """A response for the user to fill in. In place of a default that is text, that is a blank to type over."""
    skeleton = _skeleton(case, name)
    tool = case.suite.tools.get(name)
    if isinstance(skeleton, str) and not (tool and tool.output_schema):
        return "TODO"
    return skeleton


def _own_mock(case: Case, data: Json, name: str) -> Json:
    """The fixture's mock of a tool. It replaces the suite's, so one that is inherited is copied in whole."""
    mocks = ensure(data, "mockTools", {})
    if name not in mocks:
        inherited = name in case.mocks
        mocks[name] = (
            unshared(Document.of(case.suite.source).parse()["mockTools"][name]) if inherited else _skeleton(case, name)
        )
    return mocks[name]


def _pattern_mock(case: Case, data: Json, name: str) -> dict[str, Json]:
    written = _own_mock(case, data, name)
    form = case.mocks[name].mock.form if name in case.mocks else "static"
    if form == "capped":
        written = {"patterns": [], "default": written["response"], "maxExecutions": written["maxExecutions"]}
    mock: dict[str, Json] = {"patterns": [], "default": written} if form == "static" else written
    data["mockTools"][name] = mock
    ensure(mock, "patterns", [])
    return mock


def _append_response(pattern: dict[str, Json], response: Json) -> None:
    earlier = pattern["responses"] if "responses" in pattern else [pattern.pop("response")]
    pattern["responses"] = [*earlier, response]
    pattern.pop("once", None)


def add_pattern(case: Case, call: ToolCall) -> Proposal:
    def change(data: Json) -> None:
        patterns = _pattern_mock(case, data, call.name)["patterns"]
        if (index := call.matched_pattern) is None:
            when = _known_conditions(case, call)
            patterns.append(({"when": when} if when else {}) | {"response": _next_response(case, call.name)})
        else:
            # A spent pattern still takes the call, so a new one behind it would never fire.
            _append_response(patterns[index], _next_response(case, call.name))

    return propose(case.source, case.file.root, f"a response for this call of {call.name}; fill it in", change)


def add_once(case: Case, call: ToolCall) -> Proposal:
    def change(data: Json) -> None:
        _pattern_mock(case, data, call.name)["patterns"][call.matched_pattern]["once"] = True

    return propose(case.source, case.file.root, "`once`, so that a repeat gets `default`", change)


def add_responses(case: Case, call: ToolCall) -> Proposal:
    """Lists the answer that the call got, and a second one for its repeat."""

    def change(data: Json) -> None:
        mock = _pattern_mock(case, data, call.name)
        if call.matched_pattern is None:
            when = _known_conditions(case, call)
            pattern = {"when": when} if when else {}
            pattern["response"] = unshared(mock["default"])
            mock["patterns"].append(pattern)
        else:
            pattern = mock["patterns"][call.matched_pattern]
        _append_response(pattern, _next_response(case, call.name))

    return propose(case.source, case.file.root, "a second response; make it one that ends the loop", change)


def raise_cap(case: Case, name: str, calls: int) -> Proposal:
    def change(data: Json) -> None:
        written = _own_mock(case, data, name)
        mock = {"response": written} if case.mocks[name].mock.form == "static" else written
        data["mockTools"][name] = mock | {"maxExecutions": calls}

    return propose(case.source, case.file.root, f"room for all {calls} calls of {name}", change)


def add_gate(case: Case, call: ToolCall) -> Proposal:
    if call.rejected:
        raise StudioError("A rejected call can never satisfy `calledTool`.")
    params = _known_conditions(case, call)
    gate = {"calledTool": {"name": call.name, "mustIncludeParams": params} if params else call.name}

    def change(data: Json) -> None:
        gates = ensure(data["turns"][call.turn] if "turns" in data else data, "gates", [])
        if identity(gate) in map(identity, plain(gates)):
            raise StudioError("The fixture has this gate already.")
        gates.append(gate)

    return propose(case.source, case.file.root, f"a gate for this call of {call.name}", change)


def add_missing_fields(document: Document, root: str, problems: list[Problem]) -> Proposal:
    def change(data: Json) -> None:
        for path, value in (field for each in problems if each.file == document.file for field in each.missing):
            holder = data
            try:
                for key in path[:-1]:
                    holder = holder[key]
                holder[path[-1]] = value
            except (LookupError, TypeError):
                raise StudioError("The responsePatcher makes this part of the response. Add the field there.") from None

    return propose(document, root, "the missing fields; fill them in", change)


def _draft(remedy: Remedy, case: Case, turns: list[Turn], call: ToolCall) -> Proposal:
    match remedy:
        case "addMock" | "addPattern":
            return add_pattern(case, call)
        case "markOnce":
            return add_once(case, call)
        case "addResponses":
            return add_responses(case, call)
        case "raiseCap":
            calls = [each for turn in turns for each in turn.calls.values() if each.name == call.name]
            return raise_cap(case, call.name, len(calls))


def fix_for(case: Case, turns: list[Turn], event: Event) -> Proposal:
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
