"""Runs a case without some lines of its instructions."""

from collections.abc import Container
from dataclasses import replace

from studio.domain.case import Case
from studio.domain.events import CallFailed
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.templates import filled
from studio.engine.steering import Steering
from studio.features.instruction_audit.splitting import spans_of, without
from studio.models.spending import NOT_RUN
from studio.session.experiment import Experiment

_IN_PLACE_OF_NOTHING = "."
"""Some APIs refuse a blank text."""


def why_not_auditable(case: Case) -> str | None:
    if not case.routes:
        return "a script ignores the instructions, so it needs a real model"
    tools = case.suite.tools
    for name in case.suite.agent.passthrough:
        if name not in tools or not tools[name].read_only:
            return f"`{name}` would run for real with lines of its instructions gone. Mock it, or mark it `readOnly`"
    return None


def version_of(result: FixtureResult) -> str:
    return f"{result.agent} {result.fixture_hash}"


def outcome_of(trial: Trial) -> bool | None:
    """None if a model did not answer, or was not asked. Any other error is one that leaving out a line may cause."""
    has_failed_call = any(isinstance(event, CallFailed) for event in trial.events)
    if any(has_failed_call or NOT_RUN in error.message for error in trial.errors):
        return None
    return trial.verdict == "passed"


async def run_without(
    experiment: Experiment, case: Case, left_out: Container[str], number: int, *, replay_only: bool = False
) -> tuple[Trial, list[str]]:
    """Also gives the lines that an agent's own code sent, whether or not they were passed on.

    Raises StudioError for a case that may not be audited.
    """
    if why := why_not_auditable(case):
        raise StudioError(why)
    sent: dict[str, None] = {}

    def rewrite(text: str) -> str:
        sent.update(dict.fromkeys(span.text for span in spans_of(text)))
        rest = without(text, left_out)
        return rest if rest.strip() or rest == text else _IN_PLACE_OF_NOTHING

    whole = filled(case.suite.instructions, case.variables).rstrip()
    rest = filled(without(case.suite.instructions, left_out), case.variables).rstrip()
    case = replace(case, instructions=rest + case.instructions.removeprefix(whole))
    job = experiment.job(case, [number], replay_only=replay_only)
    if case.suite.agent.is_own:
        job.steering = Steering(rewrite=rewrite)
    result = await experiment.run(job)
    return result.trials[0], list(sent)
