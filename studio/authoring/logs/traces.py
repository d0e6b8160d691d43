"""Finds the requests to the model in OpenTelemetry traces, and the conversations that they belong to."""

from collections.abc import Iterator

from studio.authoring.logs.entries import Entry, Log, Piece, Remark, StepStart, Unreadable, first
from studio.authoring.logs.span_messages import is_tool_span, read_exchange, read_tool_span
from studio.authoring.logs.spans import Span
from studio.domain.messages import Call

_THREADS = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
_NOT_A_TOOL = "(merged tools)"  # ADK's span around parallel calls.


class Trace:
    """The spans of one trace, in the order of their time."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans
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

    def requests(self) -> list[tuple[Span, Log]]:
        """The innermost spans that have messages, since an agent's span only sums them up. Raises Unreadable."""
        found = []
        outer: set[str] = set()
        for span in self._spans:
            log = None if is_tool_span(span) else read_exchange(span)
            if log is None:
                continue
            if span.error is not None and log.request_length == len(log.entries):
                continue  # The model did not answer, and a retry has a span of its own.
            owner = self._owner(span)
            log.id = owner or self._thread(span)
            log.thread = log.id
            log.trace = span.trace
            found.append((span, log))
            outer.update(each.id for each in self._ancestors(span) if self._owner(each) == owner)
        requests = [(span, log) for span, log in found if span.id not in outer]
        if requests:
            self._add_tool_spans(requests)
        return requests

    def _add_tool_spans(self, requests: list[tuple[Span, Log]]) -> None:
        """They have the results that no later request repeats, and the calls that an agent's span leaves out."""
        by_owner: dict[str, list[tuple[Span, Log]]] = {}
        called = set()
        for span, log in requests:
            by_owner.setdefault(self._owner(span), []).append((span, log))
            called |= {piece.name for entry in log.entries for piece in entry.pieces if isinstance(piece, Call)}
        for span in filter(is_tool_span, self._spans):
            call, result = read_tool_span(span)
            siblings = by_owner.get(self._owner(span))
            if not siblings or call.name == _NOT_A_TOOL:
                continue
            if call.name in called:
                if result:
                    siblings[0][1].spare_results.append(result)
                continue
            pieces: list[Piece] = [StepStart(), call]
            if not call.args:
                pieces.append(Remark(f"the span of `{call.name}` has no arguments, which may not have been captured"))
            if result:
                pieces.append(result)
            _insert(Entry("assistant", pieces, span.place, is_inferred=True), span, siblings)


def _insert(call: Entry, tool_span: Span, requests: list[tuple[Span, Log]]) -> None:
    """Puts a call before the first reply that ended after it began."""
    for span, log in requests:
        if span.end >= tool_span.start:
            position = log.request_length or 0
            while position < len(log.entries) and log.entries[position].is_inferred:
                position += 1
            log.entries.insert(position, call)
            return
    requests[-1][1].entries.append(call)


def read_traces(spans: list[Span]) -> list[Log | Unreadable]:
    """The requests of all traces, in the order of their time, after the traces that cannot be read."""
    traces: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        traces.setdefault(span.trace, []).append(span)
    refused = []
    empty = []
    requests = []
    for members in traces.values():
        try:
            found = Trace(members).requests()
        except Unreadable as error:
            refused.append(Unreadable(str(error), error.place or members[0].place))
        except (AttributeError, LookupError, TypeError):
            refused.append(Unreadable("its spans hold messages in no known form", members[0].place))
        else:
            requests += found
            if not found:
                empty.append(members)
    # A service's other traces, such as those of its database, are no conversations.
    for members in empty:
        if not requests or any(key.startswith("gen_ai.") for span in members for key in span.attributes):
            message = "this trace holds no messages. Turn on the capture of message content where it is recorded"
            refused.append(Unreadable(message, members[0].place))
    requests.sort(key=lambda request: request[0].start)
    return [*refused, *(log for _, log in requests)]
