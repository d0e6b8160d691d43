"""`madeCalls` and `changedNothing`, rewritten to expect the calls that were made."""

from studio.checks.made_calls import ChangeCheck, ChangedNothing, ListedCall, MadeCalls
from studio.domain.conditions import missed
from studio.domain.events import ToolCall
from studio.domain.messages import Call
from studio.domain.values import Json
from studio.editing.free_text import FreeText
from studio.features.accept.failure import Failure
from studio.features.accept.values import conditions_met_by


def _entry(failure: Failure, call: ToolCall) -> Json:
    tool = failure.case.suite.tools.get(call.name)
    free_text = FreeText([Call.read("", call.name, call.args)], tool.input_schema if tool else None)
    if conditions := free_text.conditions(call.args):
        return {"name": call.name, "args": conditions}
    return {"name": call.name}


def changed_nothing(failure: Failure, check: ChangeCheck) -> list[Json]:
    changes = [
        call for call in failure.calls.values() if check.changes_things(call.name) and failure.concerns(call.name)
    ]
    if not changes:
        return [failure.entry]  # Only rejected calls, which no check can expect.
    return [{MadeCalls.key: [_entry(failure, call) for call in changes]}]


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
        spare = [index for index, call in calls.items() if call.name == listed.name and index not in owners]
        if not spare:
            del entries[position]
            continue
        nearest = min(spare, key=lambda index: len(missed(listed.args, calls[index].args)))
        owners[nearest] = position
        entry = dict(ListedCall.expand(entries[position]))
        is_exact = check.changes_things(listed.name)
        entry["args"] = conditions_met_by(calls[nearest].args, listed.args, entry.get("args"), is_exact)
        entries[position] = entry
    further = [calls[index] for index in check.further_changes(calls, owners)]
    added = [_entry(failure, call) for call in further if failure.concerns(call.name)]
    options["calls"] = [*entries.values(), *added]
    if not options["calls"]:
        return [ChangedNothing.key]
    return [failure.with_options(options)]
