"""Replaces what is live in a fixture with what it did: real tools with mocks, and a simulated user with turns."""

from collections.abc import Collection, Hashable, Iterable

from studio.domain.case import Case
from studio.domain.events import ToolCall, Turn
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.schemas import skeleton_at
from studio.domain.suite import Suite
from studio.domain.text import plural
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.expectations import NOT_RECORDED_FOR_ARGUMENTS, Expectations
from studio.editing.fixture_data import put_messages
from studio.editing.yaml_edits import ensure, propose


def real_calls(trial: Trial, names: Collection[str]) -> list[ToolCall]:
    """The calls of these tools whose real bodies ran."""
    calls = [call for call in trial.events if isinstance(call, ToolCall) and call.name in names]
    return [call for call in calls if call.passthrough and not call.blocked]


def _calls_to_keep(trials: Iterable[Trial], name: str) -> list[ToolCall]:
    """For each set of arguments, its calls in the trial that made the most of them."""
    longest: dict[Hashable, list[ToolCall]] = {}
    for trial in trials:
        made: dict[Hashable, list[ToolCall]] = {}
        for call in real_calls(trial, [name]):
            made.setdefault(call.signature, []).append(call)
        for signature, calls in made.items():
            longest[signature] = max(longest.get(signature, []), calls, key=len)
    return [call for calls in longest.values() for call in calls]


def _mock(case: Case, calls: list[ToolCall]) -> Json:
    tool = case.suite.tools.get(calls[0].name)
    default: Json = NOT_RECORDED_FOR_ARGUMENTS
    if tool and tool.output_schema:
        default = skeleton_at(tool.output_schema)
    return {"patterns": Expectations.of(case, *calls).narrow_patterns(calls), "default": default}


def keep_as_mocks(case: Case, trials: list[Trial], names: Collection[str]) -> FileEdit:
    """Proposes a mock for each of these tools that the trials called."""
    calls = [call for trial in trials for call in real_calls(trial, names)]

    def change(data: Json) -> None:
        for name in dict.fromkeys(call.name for call in calls):
            ensure(data, "mockTools", {})[name] = _mock(case, _calls_to_keep(trials, name))

    return propose(case.source, case.file.root, "", change)


def end_passthrough(suite: Suite, names: Collection[str], caution: str) -> FileEdit:
    """Takes these tools out of `passthrough`, in the suite's agent and in its variants."""

    def change(data: Json) -> None:
        for agent in (data["agent"], *(data.get("variants") or {}).values()):
            if not agent or not agent.get("passthrough"):
                continue
            agent["passthrough"] = [name for name in agent["passthrough"] if name not in names]
        if not data["agent"].get("passthrough"):
            data["agent"].pop("passthrough", None)

    return propose(suite.source, suite.project.root, caution, change)


def freeze(case: Case, turns: list[Turn]) -> FileEdit:
    """The agent's requests stay as they were, so its stored replies replay."""
    if case.simulation is None:
        raise StudioError("This fixture has no simulated user to freeze.")
    said = [turn.input for turn in turns[len(case.inputs) :]]
    if not said:
        raise StudioError("The simulated user said nothing in this run.")

    def change(data: Json) -> None:
        del data["user"]
        put_messages(data, slice(len(case.inputs), None), said)

    return propose(case.source, case.file.root, f"{plural(len(said), 'fixed turn')} in place of `user`", change)
