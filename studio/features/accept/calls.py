"""Checks on tool calls, rewritten to expect the calls that were made. Each gives the entries that replace it."""

from studio.checks.pairing import pair_in_any_order
from studio.checks.tool_checks import CalledTool, DidNotCall, ToolOrder, has_arguments
from studio.checks.trajectory import ExpectedCall, Trajectory
from studio.domain.conditions import Conditions, missed
from studio.domain.events import ToolCall
from studio.domain.values import Json
from studio.features.accept.failure import Failure
from studio.features.accept.values import conditions_met_by
from studio.features.fixes.remedies import known_conditions

_MOST_WORDS_IN_A_VALUE = 4


def _arguments_to_expect(failure: Failure, call: ToolCall) -> dict[str, Json]:
    """Leaves prose out, since a model words that anew each time."""
    conditions = {}
    for name, value in known_conditions(failure.case, call).items():
        is_prose = isinstance(value, str) and len(value.split()) > _MOST_WORDS_IN_A_VALUE
        if value is not None and not is_prose:
            conditions[name] = value
    return conditions


def _expect_call(failure: Failure, call: ToolCall) -> Json:
    if arguments := _arguments_to_expect(failure, call):
        return {"calledTool": {"name": call.name, "mustIncludeParams": arguments}}
    return {"calledTool": call.name}


def _first_of_each_tool(calls: dict[int, ToolCall]) -> dict[int, ToolCall]:
    first: dict[str, int] = {}
    for index, call in calls.items():
        first.setdefault(call.name, index)
    return {index: calls[index] for index in first.values()}


def _calls_made_instead(failure: Failure) -> dict[int, ToolCall]:
    """The first call of each tool that no check speaks of."""
    checks = [failure.placed.check, *failure.neighbours]
    named = {mention.tool for check in checks for mention in check.mentions()}
    return _first_of_each_tool({index: call for index, call in failure.calls.items() if call.name not in named})


def _bans(failure: Failure, names: list[str]) -> list[Json]:
    """Bans those of the tools that were not called, so that leaving them out is expected, not just allowed."""
    called = {call.name for call in failure.scope.calls.values()}
    return [{"didNotCall": name} for name in dict.fromkeys(names) if name not in called]


def _nearest_call(calls: dict[int, ToolCall], conditions: Conditions) -> int:
    return min(calls, key=lambda index: len(missed(conditions, calls[index].args)))


def _is_expected_by_neighbour(failure: Failure, call: ToolCall) -> bool:
    for other in failure.neighbours:
        if not isinstance(other, CalledTool) or other.name != call.name:
            continue
        if other.must_include_params and has_arguments(call, other.must_include_params, other.exact_params):
            return True
    return False


def _in_place_of_tool(failure: Failure, check: CalledTool) -> list[Json]:
    entries: list[Json] = []
    for call in _calls_made_instead(failure).values():
        if check.must_include_params:
            entries.append(_expect_call(failure, call))
        else:
            entries.append({"calledTool": call.name})
    return entries + _bans(failure, [check.name])


def called_tool(failure: Failure, check: CalledTool) -> list[Json]:
    calls = {index: call for index, call in failure.calls.items() if call.name == check.name}
    if not calls:
        return _in_place_of_tool(failure, check)
    options = failure.options
    conditions = check.must_include_params
    fitting = sum(has_arguments(call, conditions, check.exact_params) for call in calls.values())
    made = len(check.calls_in(failure.scope))
    if not fitting:
        spare = {
            index: call
            for index, call in calls.items()
            if index not in failure.taken and not _is_expected_by_neighbour(failure, call)
        }
        if not spare:
            return [{"calledTool": {"name": check.name, "atMost": made}}]
        nearest = _nearest_call(spare, conditions)
        failure.taken.add(nearest)
        written = options.get("mustIncludeParams")
        options["mustIncludeParams"] = conditions_met_by(calls[nearest].args, conditions, written, check.exact_params)
        rewritten = CalledTool.model_validate(options).must_include_params
        fitting = sum(has_arguments(call, rewritten, check.exact_params) for call in calls.values())
    is_exact_count = check.times == check.at_most
    if fitting < check.times or (is_exact_count and fitting > check.times):
        options["times"] = fitting
    if check.at_most is not None and (made > check.at_most or is_exact_count):
        options["atMost"] = made
    return [failure.with_options(options)]


def did_not_call(failure: Failure, check: DidNotCall) -> list[Json]:
    first = next(iter(check.calls_in(failure.scope).values()))
    return [_expect_call(failure, first)]


def used_no_tools(failure: Failure) -> list[Json]:
    expected = [_expect_call(failure, call) for call in _first_of_each_tool(failure.calls).values()]
    return [*expected, {"maxToolCalls": len(failure.scope.calls)}]


def max_tool_calls(failure: Failure) -> list[Json]:
    return [failure.with_options({"count": len(failure.scope.calls)})]


def tool_order(failure: Failure, check: ToolOrder) -> list[Json]:
    calls = failure.calls
    candidates = [[index for index, call in calls.items() if call.name == name] for name in check.names]
    listed = set(pair_in_any_order(candidates))
    if len(listed) < len(check.names):
        listed.update(_calls_made_instead(failure))
    names = [calls[index].name for index in sorted(listed or calls)]
    return [failure.with_options({"names": names}), *_bans(failure, check.names)]


def _listed_call(failure: Failure, check: Trajectory, call: ToolCall) -> Json:
    """A further call for a trajectory. It names arguments if the others do."""
    arguments = _arguments_to_expect(failure, call)
    if arguments and any(expected.args for expected in check.calls):
        return {"name": call.name, "args": arguments}
    if isinstance(failure.options["calls"][0], dict):
        return {"name": call.name}
    return call.name


def _with_arguments_of(call: ToolCall, expected: ExpectedCall, written: Json) -> Json:
    options = dict(ExpectedCall.expand(written))
    options["args"] = conditions_met_by(call.args, expected.args, options.get("args"), expected.exact_args)
    return options


def trajectory(failure: Failure, check: Trajectory) -> list[Json]:
    calls = failure.calls
    options = failure.options
    written = list(options["calls"])
    owners = pair_in_any_order([expected.candidates_in(calls) for expected in check.calls])
    not_made = []
    for position, expected in enumerate(check.calls):
        if position in owners.values():
            continue
        spare = {index: call for index, call in calls.items() if call.name == expected.name and index not in owners}
        if spare:
            nearest = _nearest_call(spare, expected.args)
            owners[nearest] = position
            written[position] = _with_arguments_of(calls[nearest], expected, written[position])
        elif check.mode != "subset":
            not_made.append(position)
    further: list[int] = []
    if check.mode in ("strict", "subset") or not owners:
        further = [index for index in calls if index not in owners]
    elif not_made:
        further = list(_calls_made_instead(failure))
    added = {index: _listed_call(failure, check, calls[index]) for index in further}
    if check.mode in ("ordered", "strict"):
        by_event = added | {index: written[position] for index, position in owners.items()}
        options["calls"] = [by_event[index] for index in sorted(by_event)]
    else:
        kept = [entry for position, entry in enumerate(written) if position not in not_made]
        options["calls"] = [*kept, *added.values()]
    if check.mode == "strict":
        return [failure.with_options(options)]
    return [failure.with_options(options), *_bans(failure, [check.calls[position].name for position in not_made])]
