"""Asks judges about conversations that are already over. No agent runs."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from studio.checks.grading import passes
from studio.checks.judges import Judged, entries_of, recording_in
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck, Score
from studio.domain.events import Event, ModelCall, turns_of
from studio.domain.labels import entries_in_turn
from studio.domain.problems import OFFLINE_MISS, StudioError
from studio.domain.providers import Route
from studio.domain.results import Trial
from studio.domain.usage import Usage
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.engine.grading import ask_judge
from studio.models.caller import CallContext
from studio.models.spending import RunState
from studio.session.experiment import Experiment
from studio.session.session import Session
from studio.session.tasks import together


class Opinion(NamedTuple):
    score: float
    passed: bool
    reason: str


@dataclass(slots=True, eq=False)
class Question:
    """Its request is the one that a run would make, so the two share their stored replies."""

    case: Case
    placed: PlacedCheck
    route: Route
    recording: dict[str, Json]
    trial: int
    opinion: Opinion | None = None
    error: str = ""
    events: list[Event] = field(default_factory=list)

    async def ask(self, session: Session, run: RunState) -> None:
        check = self.placed.check
        assert isinstance(check, Judged)
        self.events = []
        try:
            context = CallContext(self.case.id.key, self.trial, run, lambda: None, Usage())
            caller = session.workspaces[self.case.file.root].caller
            conversation = Conversation(self.case, caller, context, self.events, lambda: None)
            score, reason = await check.verdict_on(self.recording, partial(ask_judge, conversation, self.route))
            self.opinion = Opinion(score, passes(self.placed, Score(score, reason)), reason)
        except StudioError as error:
            self.error = str(error)


async def replay(session: Session, questions: list[Question]) -> None:
    """Answers those that have a stored reply."""
    run = RunState(offline=True)
    for question in questions:
        await question.ask(session, run)
        if OFFLINE_MISS in question.error and not session.settings.offline:
            question.error = f"{question.route.label} has not been asked yet. Run {question.case.id.key} to ask it"
        await asyncio.sleep(0)  # A save's verdicts come first.


async def ask_the_rest(
    session: Session, questions: list[Question], purpose: str, *, fresh: bool = False
) -> set[Question]:
    """Calls the model for those that have no opinion yet, with the user's consent. Gives those."""
    waiting = [question for question in questions if question.opinion is None]
    if not waiting or session.settings.offline:
        return set()
    experiment = Experiment(session, Counter(question.case.id.key for question in waiting))
    experiment.bill.judging = purpose
    experiment.bill.run.fresh = fresh
    done = 0

    def tell_progress() -> None:
        session.listener.working(f"Judging {purpose}: {done:,} of {len(waiting):,}")

    async def ask(question: Question) -> None:
        nonlocal done
        # Consent to pay a judge must not cover the agent's model.
        judge_alone = replace(question.case, routes=[], simulation=None, checks=[])
        await experiment.paying(judge_alone, partial(question.ask, session, experiment.bill.run))
        done += 1
        tell_progress()

    tell_progress()
    await together(map(ask, waiting))
    return set(waiting)


def _texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(child)


def recording_of(session: Session, case: Case, placed: PlacedCheck, trial: Trial) -> dict[str, Json]:
    """What the judge was shown. A built-in one saw more than a result holds, so that comes from its stored request."""
    check = placed.check
    assert isinstance(check, Judged)
    entries = entries_in_turn(entries_of(turns_of(trial.events)), placed.turn)
    if not entries:
        raise StudioError(f"The conversation of {case.id.key} did not reach the turn of {check.label}.")
    if check.key == "judge":
        return {"conversation": entries}
    replies = session.workspaces[case.file.root].replies
    for event in trial.events:
        if isinstance(event, ModelCall) and event.purpose == "judge" and event.request:
            texts = list(_texts_in(replies.exchange(event.request, case.id.key).request))
            if not any(check.criterion in text for text in texts):
                continue
            for recording in session.redacted(list(filter(None, map(recording_in, texts)))):
                if recording["conversation"] == entries:
                    return recording
    raise StudioError(f"What {check.label} was shown of {case.id.key} is not stored. Run it again first.")
