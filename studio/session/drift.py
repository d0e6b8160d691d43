"""Notices when two runs of an unchanged agent send different requests, which no stored reply can then answer."""

import os
import re

from studio.domain.case import Case
from studio.domain.events import CallFailed, ModelCall, RequestRef
from studio.domain.results import Trial
from studio.domain.text import clip
from studio.domain.values import Json, dumps
from studio.session.fingerprints import still_holds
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
