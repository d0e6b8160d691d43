"""The errors that providers send, in any API: what they say, and which of them are the model's own outcome."""

from studio.domain.events import Finish
from studio.domain.messages import Message
from studio.domain.text import clip
from studio.domain.values import Json, as_text, brief, decode, without
from studio.wire.values import BadReply, Reply

STREAM_ENDED_EARLY = "the stream ended before the reply did"
STREAMED_SO_FAR = "streamedSoFar"
"""In a stored outcome that came inside a stream: the reply up to there."""

_OUTCOMES: dict[str, Finish] = {
    "tool_use_failed": "unfinished",
    "json_validate_failed": "unfinished",
    "output_parse_failed": "unfinished",
    "content_filter": "filtered",
    "content_policy_violation": "filtered",
    "data_inspection_failed": "filtered",
}
_NAMES_BY_STATUS = {
    400: (
        *("invalid_request_error", "invalid_request", "invalid_argument", "invalid_prompt", "invalid_value"),
        *("failed_precondition", "badrequesterror"),
    ),
    401: ("authentication_error", "unauthenticated", "invalid_api_key"),
    402: ("billing_error",),
    403: ("permission_error", "permission_denied"),
    404: ("not_found_error", "not_found", "model_not_found"),
    413: ("request_too_large", "context_length_exceeded"),
    429: ("rate_limit_error", "rate_limit_exceeded", "resource_exhausted", "insufficient_quota", "too_many_requests"),
    500: ("api_error", "server_error", "internal"),
    503: ("unavailable",),
    529: ("overloaded_error",),
}
_STATUS_BY_NAME = {name: status for status, names in _NAMES_BY_STATUS.items() for name in names}


def error_in(body: Json) -> dict[str, Json] | None:
    """The error object of a body or of a stream's event. Google may wrap it in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return None
    error = body.get("error")
    if error and isinstance(error, dict):
        return error
    if error:
        return {**body, "message": body.get("message") or error}
    if "error" in (body.get("type"), body.get("object")):
        return body
    return error_in(body.get("choices"))


def status_of(error: dict[str, Json]) -> int | None:
    """The HTTP status that an error names for itself, by number or by name."""
    marks = [str(error.get(key)).lower() for key in ("status_code", "code", "status", "type")]
    for mark in marks:
        if mark.isdecimal() and 400 <= int(mark) < 600:
            return int(mark)
    return next((_STATUS_BY_NAME[mark] for mark in marks if mark in _STATUS_BY_NAME), None)


def error_as_bad_reply(body: dict[str, Json]) -> BadReply:
    """For an error that came after the status 200. It has the status that it would have had."""
    error = error_in(body) or body
    return BadReply(f"it is an error: {brief(body.get('error') or body, 300)}", status_of(error))


def unknown_role(role: Json) -> ValueError:
    return ValueError(f"it has the unknown role {brief(role)}")


def with_detail(reason: str, detail: Json) -> str:
    """Why a reply is not whole, with the provider's own explanation if it gave one."""
    if not detail:
        return reason
    return f"{reason}: {clip(str(detail), 300)}"


def describe_error(text: str) -> str:
    """What an error's body says, with the cause that a router passes on from the provider behind it."""
    try:
        body = decode(text)
    except ValueError:
        return text
    error = error_in(body) or body
    if not isinstance(error, dict):
        return text
    message = as_text(error.get("message") or error.get("detail") or text)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        origin = metadata.get("provider_name") or "the provider"
        message += f" ({origin}: {describe_error(as_text(metadata['raw']))})"
    return message


def read_outcome(body: Json) -> Reply | None:
    """The reply that an error stands for, if it tells what the model did and not that the request failed."""
    error = error_in(body) or {}
    for key in ("code", "type"):
        name = str(error.get(key))
        if name in _OUTCOMES:
            reason = with_detail(name, error.get("message") or "no reason given")
            if written := error.get("failed_generation"):
                reason += f"; the model wrote {clip(as_text(written), 300)}"
            return Reply(Message("assistant", []), _OUTCOMES[name], finish_reason=reason)
    return None


def is_refusal(body: Json) -> bool:
    """Whether a stored body is an outcome that has the status 400, unless it is streamed."""
    return bool(body.get("error")) and "output" not in body and "choices" not in body


def refusal_body(body: dict[str, Json]) -> dict[str, Json]:
    """A stored outcome as its provider sent it."""
    return without(body, STREAMED_SO_FAR)
