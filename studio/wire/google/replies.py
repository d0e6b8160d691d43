"""Whole replies: why each ended, and the tokens that it took."""

from studio.domain.events import Finish
from studio.domain.values import Json, brief, decode
from studio.wire.errors import with_detail
from studio.wire.google.reading import read_model_parts
from studio.wire.google.spelling import fields_of, parts_of
from studio.wire.values import BadReply, Reply, token_count

_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "PUP_LIMITED_DISABLED"),
)
_FINISH_REASONS: dict[Finish, str] = {"reply": "STOP", "truncated": "MAX_TOKENS", "filtered": "SAFETY"}


def is_blocked(body: dict[str, Json]) -> bool:
    """Whether the prompt itself was refused."""
    reason = fields_of(body.get("promptFeedback")).get("blockReason")
    return bool(reason) and not str(reason).endswith("_UNSPECIFIED")


def _finish(body: dict[str, Json], candidate: dict[str, Json]) -> Finish:
    reason = candidate.get("finishReason")
    if reason in _FILTERS or is_blocked(body):
        return "filtered"
    if reason is None and not parts_of(candidate.get("content")):
        raise BadReply(f"it has neither content nor a finish reason: {brief(body, 200)}")
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return "truncated"
    return "reply" if reason in ("STOP", None) else "unfinished"


def _describe_finish(body: dict[str, Json], candidate: dict[str, Json]) -> str:
    if is_blocked(body):
        feedback = fields_of(body["promptFeedback"])
        return with_detail(f"the prompt was blocked for {feedback['blockReason']}", feedback.get("blockReasonMessage"))
    return with_detail(str(candidate.get("finishReason")), candidate.get("finishMessage"))


def _has_searched(candidate: dict[str, Json]) -> bool:
    """Searches of the web and of maps have a fee. Reading an address or a file has none."""
    grounding = fields_of(candidate.get("groundingMetadata"))
    if grounding.get("webSearchQueries") or grounding.get("imageSearchQueries"):
        return True
    return any(chunk.get("maps") for chunk in grounding.get("groundingChunks", ()))


def _modalities(details: Json) -> set[Json]:
    return {each.get("modality") for each in map(fields_of, details or ()) if each.get("tokenCount")}


def _has_dearer_tokens(usage: dict[str, Json]) -> bool:
    """Audio costs more than text either way, and an image does when the model makes it."""
    taken = _modalities(usage.get("promptTokensDetails"))
    made = _modalities(usage.get("candidatesTokensDetails"))
    return "AUDIO" in taken or bool(made & {"AUDIO", "IMAGE", "VIDEO"})


def _sum(usage: dict[str, Json], *names: str) -> int:
    return sum(token_count(usage.get(name)) or 0 for name in names)


def read_reply(body: dict[str, Json]) -> Reply:
    """Raises BadReply."""
    body = fields_of(body)
    candidate = fields_of(body["candidates"][0]) if body.get("candidates") else {}
    reply = Reply(read_model_parts(parts_of(candidate.get("content"))), _finish(body, candidate))
    if reply.finish != "reply":
        reply.finish_reason = _describe_finish(body, candidate)
    usage = fields_of(body.get("usageMetadata"))
    reply.has_other_charges = _has_searched(candidate) or _has_dearer_tokens(usage)
    reply.service_tier = usage.get("serviceTier")
    if "promptTokenCount" in usage:  # Any other count is left out when it is zero.
        reply.input_tokens = _sum(usage, "promptTokenCount", "toolUsePromptTokenCount")
        reply.output_tokens = _sum(usage, "candidatesTokenCount", "thoughtsTokenCount")
        reply.cached_tokens = _sum(usage, "cachedContentTokenCount")
    return reply


def write_reply(reply: Reply, model: str, number: int) -> dict[str, Json]:
    message = reply.message
    parts: list[Json] = []
    if message.text or not message.calls:
        parts.append({"text": message.text})
    for call in message.calls:
        parts.append({"functionCall": {"id": call.id, "name": call.name, "args": decode(call.arguments)}})
    reason = _FINISH_REASONS.get(reply.finish, "OTHER")
    if any(call.fault for call in message.calls):
        # The API cannot carry such arguments, and the call must not run without them.
        parts = [part for part in parts if "text" in part]
        reason = "MALFORMED_FUNCTION_CALL"
    inputs = reply.input_tokens or 0
    outputs = reply.output_tokens or 0
    usage = {"promptTokenCount": inputs, "candidatesTokenCount": outputs, "totalTokenCount": inputs + outputs}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": 0}],
        "usageMetadata": usage,
        "modelVersion": model,
        "responseId": f"studio-{number}",
    }
