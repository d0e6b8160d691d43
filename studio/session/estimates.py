"""What a batch will cost, going by the last run of its cases."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from studio.domain.events import SCRIPTED, ModelCall
from studio.domain.messages import Message
from studio.domain.problems import Invalid
from studio.domain.results import FixtureResult
from studio.domain.text import plural
from studio.domain.usage import money
from studio.loading.project import LoadedProject
from studio.loading.routes import route_to
from studio.models.prices import cost_of_tokens
from studio.wire.values import Reply

_MOST_SAMPLED = 50


class LastRun(NamedTuple):
    """A case's newest result that is not an error."""

    result: FixtureResult
    project: LoadedProject


def _calls_of(result: FixtureResult) -> list[ModelCall]:
    events = (event for trial in result.trials for event in trial.events)
    return [event for event in events if type(event) is ModelCall and event.model != SCRIPTED]


def _cost_on(model: str, call: ModelCall, project: LoadedProject) -> float | None:
    """What the call's tokens would cost on another model."""
    with suppress(Invalid):
        reply = Reply(Message("assistant", []), input_tokens=call.input_tokens, output_tokens=call.output_tokens)
        return cost_of_tokens(route_to(model, project), reply)
    return None


def _cost(calls: list[ModelCall], needed: set[str], project: LoadedProject) -> float | None:
    new_models = sorted(needed - {call.model for call in calls})
    dollars = 0.0
    for call in calls:
        cost = call.cost
        if new_models and call.model not in needed and call.is_the_agents:
            cost = _cost_on(new_models[0], call, project)
        if cost is None:
            return None
        dollars += cost
    return dollars


def estimate(conversations: Mapping[str, int], needed: set[str], last_run: Callable[[str], LastRun | None]) -> str:
    """A sentence. `conversations` is by case, and `needed` holds the paid models that they have stopped at."""
    keys = list(conversations)
    covered = 0
    calls = 0.0
    costs: list[float | None] = []
    for key in keys[:: len(keys) // _MOST_SAMPLED + 1]:
        last = last_run(key)
        made = _calls_of(last.result) if last else []
        if not last or not made:
            continue
        share = conversations[key] / len(last.result.trials)
        covered += conversations[key]
        calls += len(made) * share
        cost = _cost(made, needed, last.project)
        costs.append(None if cost is None else cost * share)
    if not covered:
        return "There is no estimate of calls or cost, since no earlier run of them called a model."
    scale = sum(conversations.values()) / covered
    text = f"Going by the last run, that is about {plural(round(calls * scale), 'call')}"
    if None in costs:
        return f"{text}, at an unknown price."
    return f"{text} and {money(sum(filter(None, costs)) * scale)}."
