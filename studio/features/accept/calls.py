"""Checks on tool calls, rewritten to expect the calls that were made. Each gives the entries that replace it."""

from studio.checks.listed_calls import ChangeCheck, ChangedNothing, ExpectedCall, ListedCall, MadeCalls, Trajectory
from studio.checks.pairing import pair_in_any_order
from studio.checks.tool_checks import CalledTool, DidNotCall, ToolOrder, has_arguments
from studio.domain.conditions import Conditions, missed, unlisted
from studio.domain.events import ToolCall
from studio.domain.values import Json, lookup
from studio.editing.expectations import Expectations, called_tool
from studio.editing.free_text import equal_to
from studio.features.accept.failure import Failure
from studio.features.accept.values import conditions_met_by


def _expect_call(failure: Failure, call: ToolCall) -> Json:
    return Expectations.of(failure.case, call).called_tool(call.args)


def _arguments_of(failure: Failure, call: ToolCall, conditions: Conditions, written: Json, is_exact: bool) -> Json:
    """The written conditions, made to fit a call. If `is_exact` they name all its arguments, but pin no new wording."""
    rewritten = conditions_met_by(call.args, conditions, written)
    free_text = Expectations.of(failure.case, call).free_text
    _, free = free_text.split(call.args)
    unnamed = unlisted(conditions, call.args) if is_exact else []
    unnamed += [path for path in missed(conditions, call.args) if conditions[path].is_null]
    for path in unnamed:
        if _at_or_under(path, free):
            rewritten.pop(path, None)
            rewritten |= _at_or_under(path, free_text.conditions(call.args))
        else:
            rewritten[path] = equal_to(lookup(call.args, path))
    return rewritten


def _at_or_under(path: str, by_path: dict[str, Json]) -> dict[str, Json]:
    return {each: value for each, value in by_path.items() if f"{each}.".startswith(f"{path}.")}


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
            entries.append(called_tool(call.name))
    return entries + _bans(failure, [check.name])


def called(failure: Failure, check: CalledTool) -> list[Json]:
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
            return [called_tool(check.name, atMost=made)]
        nearest = _nearest_call(spare, conditions)
        failure.taken.add(nearest)
        written = options.get("mustIncludeParams")
        options["mustIncludeParams"] = _arguments_of(failure, calls[nearest], conditions, written, check.exact_params)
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
    arguments = Expectations.of(failure.case, call).pinned(call.args)
    if arguments and any(expected.args for expected in check.calls):
        return {"name": call.name, "args": arguments}
    if isinstance(failure.options["calls"][0], dict):
        return {"name": call.name}
    return call.name


def _with_arguments_of(failure: Failure, call: ToolCall, expected: ExpectedCall, written: Json) -> Json:
    options = dict(ExpectedCall.expand(written))
    options["args"] = _arguments_of(failure, call, expected.args, options.get("args"), expected.exact_args)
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
            written[position] = _with_arguments_of(failure, calls[nearest], expected, written[position])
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


def _made_call(failure: Failure, call: ToolCall) -> Json:
    return Expectations.of(failure.case, call).listed(call.args)


def changed_nothing(failure: Failure, check: ChangeCheck) -> list[Json]:
    changes = [
        call for call in failure.calls.values() if check.changes_things(call.name) and failure.concerns(call.name)
    ]
    if not changes:
        return [failure.entry]  # Only rejected calls, which no check can expect.
    return [{MadeCalls.key: [_made_call(failure, call) for call in changes]}]


def made_calls(failure: Failure, check: MadeCalls) -> list[Json]:
    """A missing call takes the arguments of the nearest one that was made, or else leaves the list."""
    calls = failure.calls
    options = failure.options
    entries = dict(enumerate(options["calls"]))
    owners = check.pair(calls)
    for position in check.missing(failure.scope, owners):
        listed = check.calls[position]
        if not failure.concerns(listed.name):
            continue
        spare = {index: call for index, call in calls.items() if call.name == listed.name and index not in owners}
        if not spare:
            del entries[position]
            continue
        nearest = _nearest_call(spare, listed.args)
        owners[nearest] = position
        entry = dict(ListedCall.expand(entries[position]))
        is_exact = check.changes_things(listed.name)
        entry["args"] = _arguments_of(failure, calls[nearest], listed.args, entry.get("args"), is_exact)
        entries[position] = entry
    further = [calls[index] for index in check.further_changes(calls, owners)]
    added = [_made_call(failure, call) for call in further if failure.concerns(call.name)]
    options["calls"] = [*entries.values(), *added]
    if not options["calls"]:
        return [ChangedNothing.key]
    return [failure.with_options(options)]
