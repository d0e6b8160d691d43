"""Joins the requests of one conversation, each of which repeats or continues the one before."""

from collections.abc import Hashable

from studio.authoring.logs.entries import Entry, Log, Remark, Result
from studio.domain.messages import Call
from studio.domain.values import identity


def fingerprints(entries: list[Entry]) -> list[Hashable]:
    """What was said and done, in a form that is the same in a response and in the next request."""
    marks: list[Hashable] = []
    for entry in entries:
        if entry.role == "system" or entry.is_inferred:
            continue
        if text := entry.text.strip():
            marks.append((entry.role, text))
        for piece in entry.pieces:
            if isinstance(piece, Call):
                marks.append((piece.name, identity(piece.args)))
            elif isinstance(piece, Result):
                marks.append(piece.text)
    return marks


def _prefix_hashes(log: Log) -> list[int]:
    """A hash for each number of leading entries, from none to all."""
    hashes = [hash(log.thread)]
    for entry in log.entries:
        value = hashes[-1]
        for mark in fingerprints([entry]):
            value = hash((value, mark))
        hashes.append(value)
    return hashes


def _opening(log: Log) -> list[Entry]:
    """The system messages that a log opens with."""
    entries = []
    for entry in log.entries:
        if entry.role != "system":
            break
        entries.append(entry)
    return entries


def _instructions(log: Log) -> list[str]:
    return [entry.text for entry in _opening(log)]


def _extend(conversation: Log, request: Log, start: int) -> None:
    """Adds a request's entries from `start` on."""
    if _instructions(request) not in ([], _instructions(conversation)):
        remark = Remark("the system prompt changes here, as at a hand-off, and only the first is kept")
        conversation.entries.append(Entry("tool", [remark], request.place))
    conversation.entries += request.entries[start:]
    conversation.tools = request.tools | conversation.tools
    conversation.spare_results += request.spare_results


class Conversations:
    """Takes logs in the order of their time."""

    def __init__(self) -> None:
        self._by_hash: dict[int, list[Log]] = {}
        self._by_response: dict[str, Log] = {}
        self._by_thread: dict[str, Log] = {}
        self._by_trace: dict[str, Log] = {}

    def join(self, log: Log) -> bool:
        """Adds a request to the conversation that it continues. False if it begins one."""
        if log.request_length is None:
            return False
        hashes = _prefix_hashes(log)
        conversation, start = self._repeated(log, hashes) or self._continued(log) or (log, 0)
        if conversation is not log:
            _extend(conversation, log, start)
        self._by_hash.setdefault(hashes[-1], []).append(conversation)
        if log.response_id:
            self._by_response[log.response_id] = conversation
        if log.thread:
            self._by_thread[log.thread] = conversation
        if log.trace:
            self._by_trace[log.trace] = conversation
        return conversation is not log

    def _repeated(self, log: Log, hashes: list[int]) -> tuple[Log, int] | None:
        """The conversation that the request repeats from its start, and how many entries it repeats."""
        for length in range(log.request_length or 0, 0, -1):
            entry = log.entries[length - 1]
            if entry.role != "system" and self._by_hash.get(hashes[length]):
                return self._by_hash[hashes[length]].pop(), length
        return None

    def _continued(self, log: Log) -> tuple[Log, int] | None:
        """The conversation of a request that holds only what is new."""
        start = len(_opening(log))
        if log.previous_response_id in self._by_response:
            return self._by_response.pop(log.previous_response_id), start
        asked = log.entries[start : log.request_length]
        if any(entry.role == "assistant" for entry in asked):
            return None
        conversation = self._by_thread.get(log.thread)
        if any(entry.has_results for entry in asked):
            conversation = conversation or self._by_trace.get(log.trace)
        elif conversation and _instructions(log) not in ([], _instructions(conversation)):
            return None  # A request on the side, such as for a title.
        if conversation is None:
            return None
        return conversation, start
