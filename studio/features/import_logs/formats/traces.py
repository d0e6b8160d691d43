"""Finds the requests to the model in OpenTelemetry traces, and the conversations that they belong to."""

import re
from collections.abc import Iterator
from dataclasses import replace

from studio.domain.messages import Call
from studio.domain.values import brief
from studio.features.import_logs.formats.entries import (
    MISSHAPEN,
    Entry,
    LoggedChat,
    Piece,
    StepStart,
    Unreadable,
    first,
)
from studio.features.import_logs.formats.joining import fingerprints, opening
from studio.features.import_logs.formats.spans import (
    Span,
    ToolRun,
    instructions_of,
    is_tool_span,
    read_exchange,
    read_lone_reply,
    read_tool_span,
)

_SpanRequest = tuple[Span, LoggedChat]
_THREADS = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
_NOT_A_TOOL = "(merged tools)"  # ADK's span around parallel calls.


class _Trace:
    """The spans of one trace, in the order of their time."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = list({span.id or id(span): span for span in spans}.values())  # An export may repeat a span.
        self._by_id = {span.id: span for span in spans if span.id}

    def _ancestors(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            span = self._by_id[span.parent]
            seen.add(span.id)
            yield span

    def _owner(self, span: Span) -> str:
        """The id of the tool's span that this one ran in. An agent that a tool runs has a conversation of its own."""
        return next((each.id for each in self._ancestors(span) if is_tool_span(each)), "")

    def _thread(self, span: Span) -> str:
        for each in (span, *self._ancestors(span)):
            if thread := first(each.attributes, *_THREADS):
                return str(thread)
        return ""

    def _agents_around(self, span: Span) -> list[Span]:
        """The spans around it that belong to the same conversation, from the nearest on."""
        owner = self._owner(span)
        return [each for each in self._ancestors(span) if self._owner(each) == owner and not is_tool_span(each)]

    def requests(self) -> list[_SpanRequest]:
        """The innermost spans that have messages, since an agent's span only sums them up. Raises Unreadable."""
        found = []
        bare = []
        for span in self._spans:
            if is_tool_span(span):
                continue
            if log := read_exchange(span):
                log.id = self._owner(span) or self._thread(span)
                log.thread = log.id
                log.trace = span.trace
                log.has_its_prompt = span.request is not None
                found.append((span, log))
            else:
                bare.append(span)
        # The model did not answer these, and a retry has a span of its own.
        failed = [span for span, log in found[:-1] if span.error is not None and log.request_length == len(log.entries)]
        found = [(span, log) for span, log in found if not any(span is each for each in failed)]
        outer = {each.id for span, _ in found for each in self._agents_around(span)}
        summaries = {span.id: log for span, log in found if span.id in outer}
        requests = _without_twins([(span, log) for span, log in found if span.id not in outer])
        for span, log in requests:
            self._inherit(span, log, summaries)
        if requests:
            self._add_tool_runs(requests)
            _account_for_summaries([*summaries.values(), *map(read_lone_reply, bare)], requests)
        return requests

    def _inherit(self, span: Span, log: LoggedChat, summaries: dict[str, LoggedChat]) -> None:
        """The prompt and the tools may be on the agent's span only."""
        for agent in self._agents_around(span):
            summary = summaries.get(agent.id)
            if not opening(log):
                instructions = opening(summary) if summary else instructions_of(agent)
                log.entries[:0] = instructions
                log.request_length = (log.request_length or 0) + len(instructions)
            if summary:
                log.tools = log.tools or summary.tools

    def _tool_runs(self) -> list[ToolRun]:
        """Two instrumentors give one run a span each, one inside the other."""
        runs: dict[str, ToolRun] = {}
        for span in filter(is_tool_span, self._spans):
            run = read_tool_span(span)
            outer = runs.get(self._owner(span))
            if outer and outer.call.name == run.call.name:
                fuller = outer if outer.has_arguments else run._replace(span=outer.span)
                runs[outer.span.id] = fuller._replace(result=outer.result or run.result)
            elif run.call.name != _NOT_A_TOOL:
                runs[span.id or str(id(span))] = run
        return list(runs.values())

    def _add_tool_runs(self, requests: list[_SpanRequest]) -> None:
        """They have the results that no later request repeats, and the calls that an agent's span leaves out."""
        by_owner: dict[str, list[_SpanRequest]] = {}
        for span, log in requests:
            by_owner.setdefault(self._owner(span), []).append((span, log))
        unclaimed = {owner: _calls_of(members) for owner, members in by_owner.items()}
        for run in self._tool_runs():
            owner = self._owner(run.span)
            if owner not in by_owner:
                message = f"left out a call of `{run.call.name}` that no model asked for"
                requests[0][1].remark(message, run.span.place)
            elif call := _claim(run, unclaimed[owner]):
                if run.result:
                    by_owner[owner][0][1].spare_results.append(replace(run.result, call_id=call.id))
            else:
                _insert(_inferred_call(run, by_owner[owner]), run.span, by_owner[owner])


def _without_twins(requests: list[_SpanRequest]) -> list[_SpanRequest]:
    """Two instrumentors may each record a request, with the same reply."""
    kept: dict[object, _SpanRequest] = {}
    for span, log in requests:
        said = (*(entry.text for entry in opening(log)), *fingerprints(log.entries))
        kept.setdefault((log.id, said, *(call.id for call in log.calls)), (span, log))
    return list(kept.values())


def _calls_of(requests: list[_SpanRequest]) -> list[Call]:
    """Those of the replies, and then those that only the requests hold."""
    calls = [call for _, log in requests for entry in log.entries[log.request_length :] for call in entry.calls]
    for _, log in requests:
        known = list(calls)
        for call in log.calls:
            twin = next((each for each in known if (each.name, each.args) == (call.name, call.args)), None)
            if twin:
                known.remove(twin)
            else:
                calls.append(call)
    return calls


def _claim(run: ToolRun, calls: list[Call]) -> Call | None:
    """Takes the call that a span ran out of `calls`. A framework may have changed its id or filled in arguments."""
    named = [call for call in calls if call.name == run.call.name]
    by_id = [call for call in calls if call.id and call.id == run.call.id]
    by_arguments = [call for call in named if call.args == run.call.args]
    candidates = [*(call for call in by_id if call in named), *by_id, *by_arguments, *named]
    if not candidates:
        return None
    calls.remove(candidates[0])
    return candidates[0]


def _inferred_call(run: ToolRun, requests: list[_SpanRequest]) -> Entry:
    """For a run that no message asks for. Raises Unreadable."""
    name = run.call.name
    written = re.compile(rf"""\b{re.escape(name)}\(|(?:Action ?: *|["'<]){re.escape(name)}\b""")
    for span, log in requests:
        if span.end <= run.span.start and any(written.search(each.text) for each in log.entries[log.request_length :]):
            raise Unreadable(f"the model calls `{name}` in its text or code, which a fixture cannot replay", span.place)
    if not run.has_arguments:
        raise Unreadable(f"the arguments of a call of `{name}` are in no message, nor in its span", run.span.place)
    pieces: list[Piece] = [StepStart(), run.call]
    if run.result:
        pieces.append(run.result)
    return Entry("assistant", pieces, run.span.place, is_inferred=True)


def _account_for_summaries(summaries: list[LoggedChat], requests: list[_SpanRequest]) -> None:
    """Names what only these hold. Raises Unreadable for a call, which the test would forbid."""
    called = {call.name for _, log in requests for call in log.calls}
    said = {entry.text for _, log in requests for entry in log.entries}
    for summary in summaries:
        last_turn = max((index for index, entry in enumerate(summary.entries) if entry.is_question), default=0)
        for entry in summary.entries[last_turn:]:
            if entry.is_question and not any(entry.text.strip() in text for text in said):
                requests[0][1].remark(f"left out {brief(entry.text, 40)}, which no request holds", summary.place)
            for call in entry.calls:
                if call.name not in called:
                    raise Unreadable(f"a call of `{call.name}` is in no request to the model", summary.place)


def _insert(call: Entry, tool_span: Span, requests: list[_SpanRequest]) -> None:
    """Puts a call before the first reply that ended after it began."""
    for span, log in requests:
        if span.end >= tool_span.start:
            position = log.request_length or 0
            while position < len(log.entries) and log.entries[position].is_inferred:
                position += 1
            log.entries.insert(position, call)
            return
    requests[-1][1].entries.append(call)


def _shows_a_model_at_work(span: Span) -> bool:
    if span.attributes.get("gen_ai.operation.name") == "create_agent":
        return False
    return any(key.startswith(("gen_ai.", "llm.")) for key in span.attributes)


def read_traces(spans: list[Span]) -> list[LoggedChat | Unreadable]:
    """The requests of all traces, in the order of their time, after the traces that cannot be read."""
    traces: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        traces.setdefault(span.trace, []).append(span)
    refused = []
    empty = []
    requests = []
    for members in traces.values():
        try:
            found = _Trace(members).requests()
        except Unreadable as error:
            refused.append(Unreadable(str(error), error.place or members[0].place))
        except MISSHAPEN:
            refused.append(Unreadable("its spans hold messages in no known form", members[0].place))
        else:
            requests += found
            if not found:
                empty.append(members)
    # A service's other traces, such as those of its database, are no conversations.
    for members in empty:
        if platform := members[0].platform:
            message = f"this trace from {platform} has no request to a model. Export its steps too, with their content"
            refused.append(Unreadable(message, members[0].place))
        elif any(map(_shows_a_model_at_work, members)) or not (requests or refused):
            message = "this trace holds no messages. Turn on the capture of message content where it is recorded"
            refused.append(Unreadable(message, members[0].place))
    requests.sort(key=lambda request: request[0].start)
    return [*refused, *(log for _, log in requests)]
