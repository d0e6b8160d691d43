"""Joins the requests of one conversation, each of which repeats or continues the one before."""

from collections.abc import Hashable
from itertools import islice

from studio.domain.messages import Call
from studio.domain.values import brief, identity
from studio.features.import_logs.formats.entries import Entry, LoggedChat, Remark, Result, Unreadable

_RECENT = 100
"""How many conversations that end on the same words may be under way at once."""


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


def _prefix_hashes(log: LoggedChat) -> list[int]:
    """A hash for each number of leading entries, from none to all."""
    hashes = [hash(log.thread)]
    for entry in log.entries:
        value = hashes[-1]
        for mark in fingerprints([entry]):
            value = hash((value, mark))
        hashes.append(value)
    return hashes


def opening(log: LoggedChat) -> list[Entry]:
    """The system messages that a log opens with."""
    entries = []
    for entry in log.entries:
        if entry.role != "system":
            break
        entries.append(entry)
    return entries


def _instructions(log: LoggedChat) -> list[str]:
    return [entry.text for entry in opening(log)]


def _extend(conversation: LoggedChat, request: LoggedChat, start: int) -> None:
    """Adds a request's entries from `start` on."""
    if _instructions(request) not in ([], _instructions(conversation)):
        remark = Remark("the system prompt changes here, as at a hand-off, and only the first is kept")
        conversation.entries.append(Entry("tool", [remark], request.place))
    conversation.entries += request.entries[start:]
    conversation.tools = request.tools | conversation.tools
    conversation.spare_results += request.spare_results


def _questions(entries: list[Entry]) -> list[str]:
    return [entry.text.strip() for entry in entries if entry.is_question]


def _last_reply(log: LoggedChat) -> Entry | None:
    return next((entry for entry in reversed(log.entries) if entry.role == "assistant" and entry.pieces), None)


def _after_answer(conversation: LoggedChat, request: LoggedChat, start: int) -> int | None:
    """Where a request goes on, if it has the conversation's last answer, with or without the calls before that."""
    reply = _last_reply(conversation)
    for position in range(start, request.request_length or 0):
        entry = request.entries[position]
        if entry.is_question:
            break
        if reply and entry.role == "assistant" and not entry.calls and entry.text.strip() == reply.text.strip():
            return position + 1
    return None


def _after_calls(conversation: LoggedChat, request: LoggedChat, start: int, waiting: list[Call]) -> int | None:
    """Where a request goes on within the turn, however it tells of the turn so far. It takes the results."""
    end = request.request_length or 0
    told = [entry for entry in request.entries[start:end] if not entry.is_inferred]
    ids = {call.id for call in waiting} - {""}
    results = [piece for entry in told for piece in entry.pieces if isinstance(piece, Result)]
    own_results = {result.call_id: result for result in results if result.call_id in ids}
    is_same_run = bool(request.trace) and request.trace == conversation.latest_trace
    if not is_same_run or (not own_results and _instructions(request) not in ([], _instructions(conversation))):
        return None
    made = {(call.name, identity(call.args)) for call in conversation.calls}
    for call in (call for entry in told for call in entry.calls):
        if (call.name, identity(call.args)) not in made:
            message = f"a request holds a call of `{call.name}` that no reply before it made"
            conversation.fault = Unreadable(message, request.place)
    conversation.entries.append(Entry("tool", [*own_results.values()], request.place))
    for entry in request.entries[end : end + 1]:
        entry.follows_results = True
    return next((position for position in range(start, end) if request.entries[position].is_question), end)


def _refuse_printed_results(conversation: LoggedChat, request: LoggedChat, start: int) -> None:
    """Within one trace, what answers a call is its result, even if it is in the user's name."""
    reply = _last_reply(conversation)
    if not request.trace or request.trace != conversation.latest_trace or not reply or not reply.calls:
        return
    if conversation.entries[-1].has_results:
        return
    for entry in request.entries[start : request.request_length]:
        if entry.has_results or entry.role == "assistant":
            return
        if entry.is_question:
            message = f"a call is answered by printed text, which is no user's message: {brief(entry.text, 60)}"
            conversation.fault = Unreadable(message, entry.place)


class Conversations:
    """Takes logs in the order of their time."""

    def __init__(self) -> None:
        self._by_hash: dict[int, list[LoggedChat]] = {}
        self._latest_hash: dict[int, int] = {}
        """By the `id` of each conversation."""
        self._by_question: dict[tuple[str, str], dict[int, LoggedChat]] = {}
        self._by_response: dict[str, LoggedChat] = {}
        self._by_thread: dict[str, LoggedChat] = {}
        self._by_trace: dict[str, LoggedChat] = {}

    def join(self, log: LoggedChat) -> bool:
        """Adds a request to the conversation that it continues. False if it begins one."""
        if log.request_length is None:
            return False
        hashes = _prefix_hashes(log)
        conversation, start = self._repeated(log, hashes) or self._retold(log) or self._continued(log) or (log, 0)
        if conversation is not log:
            _refuse_printed_results(conversation, log, start)
            _extend(conversation, log, start)
        conversation.latest_trace = log.trace
        self._latest_hash[id(conversation)] = hashes[-1]
        for question in _questions(log.entries)[-1:]:
            self._by_question.setdefault((log.thread, question), {})[id(conversation)] = conversation
        self._by_hash.setdefault(hashes[-1], []).append(conversation)
        if log.response_id:
            self._by_response[log.response_id] = conversation
        if log.thread:
            self._by_thread[log.thread] = conversation
        if log.trace:
            self._by_trace[log.trace] = conversation
        return conversation is not log

    def _repeated(self, log: LoggedChat, hashes: list[int]) -> tuple[LoggedChat, int] | None:
        """The conversation that the request repeats from its start, and how many entries it repeats."""
        for length in range(log.request_length or 0, 0, -1):
            entry = log.entries[length - 1]
            while entry.role != "system" and self._by_hash.get(hashes[length]):
                conversation = self._by_hash[hashes[length]].pop()
                if self._latest_hash[id(conversation)] == hashes[length]:
                    return conversation, length
        return None

    def _retold(self, log: LoggedChat) -> tuple[LoggedChat, int] | None:
        """The conversation of a request that repeats the user's words, but trims or rewrites the rest."""
        asked = log.entries[: log.request_length]
        questions = _questions(asked)
        positions = [position for position, entry in enumerate(asked) if entry.is_question]
        has_inferred_calls = any(entry.is_inferred for entry in log.entries)
        for count in range(len(questions), max(len(questions) - 2, 0), -1):
            start = positions[count - 1] + 1
            if not log.trace and start == len(asked):
                continue
            is_midturn = count == len(questions) and (start < len(asked) or has_inferred_calls)
            candidates = self._by_question.get((log.thread, questions[count - 1]), {})
            for conversation in islice(reversed(candidates.values()), _RECENT):
                if _questions(conversation.entries)[-count:] != questions[:count]:
                    continue
                reply = _last_reply(conversation)
                waiting = reply.calls if reply else []
                if waiting or is_midturn:
                    position = _after_calls(conversation, log, start, waiting)
                else:
                    position = _after_answer(conversation, log, start)
                if position is not None:
                    return conversation, position
        return None

    def _continued(self, log: LoggedChat) -> tuple[LoggedChat, int] | None:
        """The conversation of a request that holds only what is new."""
        start = len(opening(log))
        if log.previous_response_id in self._by_response:
            return self._by_response.pop(log.previous_response_id), start
        asked = log.entries[start : log.request_length]
        if any(entry.role == "assistant" for entry in asked):
            return None
        conversation = self._by_thread.get(log.thread)
        if any(entry.has_results for entry in asked):
            conversation = conversation or self._by_trace.get(log.trace)
        elif conversation and _instructions(log) != _instructions(conversation) and (start or log.has_its_prompt):
            return None  # A request on the side, such as for a title.
        if conversation is None:
            return None
        return conversation, start
