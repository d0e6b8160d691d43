"""An own agent's earlier conversations. A rerun costs money if its prompt varies.

So one is graded again without a run where that is safe, and a run that asks otherwise than before says why.
"""

import os
import re
from dataclasses import dataclass

from msgspec.structs import replace

from studio.agents.processes.journals import Observation, Readings
from studio.domain.case import Case
from studio.domain.events import CallFailed, ModelCall, RequestRef, ToolCall, TurnEnded
from studio.domain.results import Trial
from studio.domain.text import clip
from studio.domain.values import Json, dumps
from studio.engine.conversation import Conversation
from studio.models.caller import ModelCaller
from studio.session.fingerprints import fingerprint, still_holds
from studio.session.workspace import Workspace

_WORDS_AROUND = 4
_EXCERPT_LENGTH = 200
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?:\d\d|\d\d?/\d\d?/\d\d|\b[12]\d{9}(\d{3}){0,3}\b|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d"
)


def _requests(trial: Trial) -> dict[RequestRef, float | None]:
    """The agent's requests in order, each with the time of its reply."""
    requests: dict[RequestRef, float | None] = {}
    for event in trial.events:
        if isinstance(event, ModelCall) and event.request and event.is_the_agents:
            requests[event.request] = event.recorded_at
        elif isinstance(event, CallFailed):
            requests[event.request] = None
    return requests


def _parting(before: Trial, after: Trial) -> tuple[RequestRef, RequestRef] | None:
    """The first request of each that the other did not make, unless a newer reply accounts for that."""
    old = _requests(before)
    new = _requests(after)
    if any(old[request] != new[request] for request in old.keys() & new.keys()):
        return None
    only_old = [request for request in old if request not in new]
    only_new = [request for request in new if request not in old]
    if only_old and only_new:
        return only_old[0], only_new[0]
    return None


def _first_difference(old: Json, new: Json) -> tuple[str, str]:
    """The innermost values that differ, as text."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        pairs = [(old[key], new[key]) for key in old]
    elif isinstance(old, list) and isinstance(new, list):
        pairs = list(zip(old, new, strict=False))
    elif isinstance(old, str) and isinstance(new, str):
        return old, new
    else:
        pairs = []
    for old_part, new_part in pairs:
        if old_part != new_part:
            return _first_difference(old_part, new_part)
    return dumps(old), dumps(new)


def _describe(old_request: Json, new_request: Json, case: Case) -> str:
    old_text, new_text = _first_difference(old_request, new_request)
    old_words = old_text.split()
    new_words = new_text.split()
    position = len(os.path.commonprefix([old_words, new_words]))
    around = slice(max(0, position - _WORDS_AROUND), position + _WORDS_AROUND + 1)
    old = clip(" ".join(old_words[around]), _EXCERPT_LENGTH)
    new = clip(" ".join(new_words[around]), _EXCERPT_LENGTH)
    old_times = [match[0] for match in _TIME.finditer(old)]
    differing_word = "".join(new_words[position : position + 1])
    if not _TIME.search(differing_word) and old_times == [match[0] for match in _TIME.finditer(new)]:
        advice = "Pin that value, so that stored replies can be used"
    elif case.now:
        advice = "That looks like a time, which `now` did not reach. Have the agent take it from STUDIO_NOW"
    else:
        advice = "That looks like a time. Set `now` in the suite's agent or in the fixture"
    return f"the agent has not changed, but its request has: “{old}” became “{new}”. {advice}"


def find_drift(case: Case, trial: Trial, workspace: Workspace) -> str | None:
    """A message, if `trial` parted from the case's last graded result for no reason that the studio can see."""
    was_all_stored = not any(
        isinstance(event, CallFailed) or (isinstance(event, ModelCall) and event.request and not event.replayed)
        for event in trial.events
    )
    if was_all_stored:
        return None
    last = workspace.history.last_graded(case.id.key)
    if last is None or trial.index >= len(last.trials):
        return None
    before = last.trials[trial.index]
    parting = _parting(before, trial)
    if parting is None or before.origin is None or not still_holds(before.origin, case):
        return None
    old, new = [workspace.replies.exchange(request, case.id.key).request for request in parting]
    if old is None or new is None or old == new:
        return None
    return _describe(old, new, case)


@dataclass(slots=True)
class _KeptConversation:
    fingerprint: str
    readings: Readings
    trial: Trial
    conversation: Conversation


class Recordings:
    """The last conversation of each trial, where the studio knows all that it depended on."""

    def __init__(self) -> None:
        self._by_trial: dict[tuple[str, int], _KeptConversation] = {}

    def drop(self, trial: Trial, conversation: Conversation) -> None:
        self._by_trial.pop((conversation.case.id.key, trial.index), None)

    def keep(self, trial: Trial, conversation: Conversation, observation: Observation) -> None:
        ran_a_real_tool = any(isinstance(event, ToolCall) and event.passthrough for event in trial.events)
        case = conversation.case
        # An environment may read anything, and its state is gone by the time that a new check asks for it.
        if observation.is_complete and not ran_a_real_tool and case.environment is None:
            recording = _KeptConversation(fingerprint(case), observation.readings, trial, conversation)
            self._by_trial[case.id.key, trial.index] = recording

    def repeat(self, trial: Trial, conversation: Conversation, caller: ModelCaller) -> bool:
        """Fills both in from the recording, if a run would give the same. Says whether it did."""
        case = conversation.case
        recording = self._by_trial.get((case.id.key, trial.index))
        if recording is None or recording.readings.is_outdated or recording.fingerprint != fingerprint(case):
            return False
        calls = [event for event in recording.trial.events if isinstance(event, ModelCall)]
        if not all(caller.still_replays(call, case.id.key) for call in calls):
            return False
        _copy(recording, trial, conversation)
        return True


def _copy(recording: _KeptConversation, trial: Trial, conversation: Conversation) -> None:
    trial.thread_id = recording.trial.thread_id
    trial.resource_id = recording.trial.resource_id
    trial.origin = recording.trial.origin
    trial.warnings = recording.trial.warnings
    trial.drift = recording.trial.drift
    old = recording.conversation
    conversation.turn = old.turn
    conversation.ran_out_of_turns = old.ran_out_of_turns
    conversation.output_schemas = old.output_schemas
    conversation.instructions = old.instructions
    conversation.tools = old.tools
    conversation.scripted_pasts = old.scripted_pasts
    conversation.unoffered_tools = old.unoffered_tools
    end = max(index for index, event in enumerate(old.events) if isinstance(event, TurnEnded))
    last_words = [event for event in old.events[end:] if isinstance(event, ModelCall) and event.purpose == "user"]
    for event in old.events[: end + 1] + last_words:
        if isinstance(event, ModelCall):
            event = replace(event, replayed=True)
        elif isinstance(event, ToolCall):
            event = replace(event)  # Grading marks it, and the earlier result holds it too.
        conversation.record(event)
