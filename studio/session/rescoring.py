"""Grades a conversation of an agent's own code again, without running it. A rerun costs money if its prompt varies."""

from dataclasses import dataclass

from msgspec.structs import replace

from studio.agents.observing import Observation, Readings
from studio.domain.events import ModelCall, ToolCall, TurnEnded
from studio.domain.results import Trial
from studio.engine.conversation import Conversation
from studio.models.caller import ModelCaller
from studio.session.fingerprints import fingerprint


@dataclass(slots=True)
class _Recording:
    fingerprint: str
    readings: Readings
    trial: Trial
    conversation: Conversation


class Recordings:
    """The last conversation of each trial, where the studio knows all that it depended on."""

    def __init__(self) -> None:
        self._by_trial: dict[tuple[str, int], _Recording] = {}

    def drop(self, trial: Trial, conversation: Conversation) -> None:
        self._by_trial.pop((conversation.case.id.key, trial.index), None)

    def keep(self, trial: Trial, conversation: Conversation, observation: Observation) -> None:
        ran_a_real_tool = any(isinstance(event, ToolCall) and event.passthrough for event in trial.events)
        case = conversation.case
        # An environment may read anything, and its state is gone by the time that a new check asks for it.
        if observation.is_complete and not ran_a_real_tool and case.environment is None:
            recording = _Recording(fingerprint(case), observation.readings, trial, conversation)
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


def _copy(recording: _Recording, trial: Trial, conversation: Conversation) -> None:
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
