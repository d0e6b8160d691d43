"""Replies, whole or as the chunks of a stream: why each ended, and the tokens that it took."""

import re
from copy import deepcopy

from studio.domain.events import Finish
from studio.domain.values import Json, brief, decode, without
from studio.wire.base import server_sent_event
from studio.wire.errors import STREAM_ENDED_EARLY, error_as_bad_reply, with_detail
from studio.wire.google.contents import read_model_parts
from studio.wire.google.spelling import fields_of, parts_of
from studio.wire.values import BadReply, Reply, token_count

_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "PUP_LIMITED_DISABLED"),
)
_FINISH_REASONS: dict[Finish, str] = {"reply": "STOP", "truncated": "MAX_TOKENS", "filtered": "SAFETY"}

_PATH_STEP = re.compile(r"""\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]|([^.\[]+)""")
_ABOUT_THE_STREAM = ("partialArgs", "willContinue")

# Google's SDK puts each chunk into the history on its own, so an agent must get the chunks as they came.
_CHUNKS = "streamedContents"
_IN_EVERY_CHUNK = ("modelVersion", "responseId", "createTime")


def _is_blocked(body: dict[str, Json]) -> bool:
    """Whether the prompt itself was refused."""
    reason = fields_of(body.get("promptFeedback")).get("blockReason")
    return bool(reason) and not str(reason).endswith("_UNSPECIFIED")


def _finish(body: dict[str, Json], candidate: dict[str, Json]) -> Finish:
    reason = candidate.get("finishReason")
    if reason in _FILTERS or _is_blocked(body):
        return "filtered"
    if reason is None and not parts_of(candidate.get("content")):
        raise BadReply(f"it has neither content nor a finish reason: {brief(body, 200)}")
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return "truncated"
    return "reply" if reason in ("STOP", None) else "unfinished"


def _describe_finish(body: dict[str, Json], candidate: dict[str, Json]) -> str:
    if _is_blocked(body):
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


def _path_steps(path: str) -> list[str | int]:
    found = _PATH_STEP.findall(path.removeprefix("$"))
    return [int(index) if index else "".join(names) for index, *names in found]


def _ensure(holder: Json, step: str | int, default: Json) -> Json:
    """The value at a step, which is `default` if there was none. Raises IndexError for a list with a gap."""
    if isinstance(step, str):
        return holder.setdefault(step, default)
    if step == len(holder):
        holder.append(default)
    return holder[step]


def _add_piece(args: dict[str, Json], piece: dict[str, Json]) -> None:
    steps = _path_steps(piece["jsonPath"])
    holder: Json = args
    for index, step in enumerate(steps[:-1]):
        holder = _ensure(holder, step, [] if isinstance(steps[index + 1], int) else {})
    last = steps[-1]
    if "stringValue" in piece:
        holder[last] = _ensure(holder, last, "") + piece["stringValue"]
    elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
        _ensure(holder, last, None)
        holder[last] = piece.get("numberValue", piece.get("boolValue"))


def _add_to_call(whole: dict[str, Json], part: dict[str, Json]) -> None:
    """Adds a streamed part to the one that holds the whole call. Each piece of an argument has its JSON path."""
    piece = part["functionCall"]
    call = whole["functionCall"]
    whole |= without(part, "functionCall")
    for key, value in piece.items():
        if key not in _ABOUT_THE_STREAM and not call.get(key):
            call[key] = deepcopy(value)
    for argument in piece.get("partialArgs") or ():
        _add_piece(call.setdefault("args", {}), argument)


def _is_plain_text(part: dict[str, Json]) -> bool:
    """A part with a signature is not, since it may never be joined to another."""
    return "text" in part and part.keys() <= {"text", "thought"}


class GeminiStreamReader:
    def __init__(self) -> None:
        self._fields: dict[str, Json] = {}
        self._usage: dict[str, Json] = {}
        self._candidate: dict[str, Json] = {}
        self._parts: list[dict[str, Json]] = []
        self._chunks: list[Json] = []
        self._call_continues = False

    def add(self, event: Json) -> str:
        fields = fields_of(event)
        if fields.get("error"):
            raise error_as_bad_reply(fields)
        candidates = fields.pop("candidates", None)
        usage = fields.pop("usageMetadata", {})
        if "promptTokenCount" in usage:
            self._usage = {}  # Each count of tokens is whole, and leaves out what is zero.
        self._usage |= usage
        self._fields |= fields
        if not candidates:
            return ""
        candidate = fields_of(candidates[0])
        content = candidate.pop("content", None)
        self._chunks.append(content)
        self._candidate |= {key: value for key, value in candidate.items() if value or key not in self._candidate}
        parts = parts_of(content)
        for part in parts:
            self._add_part(dict(part))
        return "".join([part.get("text", "") for part in parts if not part.get("thought")])

    def _add_part(self, part: dict[str, Json]) -> None:
        last = self._parts[-1] if self._parts else {}
        if "functionCall" in part:
            self._add_call(part)
        elif not _is_plain_text(part):
            self._parts.append(part)
        elif _is_plain_text(last) and bool(last.get("thought")) == bool(part.get("thought")):
            last["text"] += part["text"]
        elif part["text"]:
            self._parts.append(part)

    def _add_call(self, part: dict[str, Json]) -> None:
        """A piece with a name starts a call, and one without goes on with the last."""
        piece = part["functionCall"]
        calls = [each for each in self._parts if "functionCall" in each]
        is_the_open_call = (
            self._call_continues and piece.get("id") and piece["id"] == calls[-1]["functionCall"].get("id")
        )
        if not calls or (piece.get("name") and not is_the_open_call):
            calls.append({"functionCall": {}})
            self._parts.append(calls[-1])
        _add_to_call(calls[-1], part)
        self._call_continues = bool(piece.get("willContinue"))

    def body(self) -> Json:
        if not self._candidate.get("finishReason") and not _is_blocked(self._fields):
            raise BadReply(STREAM_ENDED_EARLY)
        body = dict(self._fields)
        if self._usage:
            body["usageMetadata"] = self._usage
        if self._chunks:
            content = {"role": "model", "parts": self._parts}
            body["candidates"] = [{"content": content, **self._candidate}]
            if self._chunks != [content]:
                body[_CHUNKS] = self._chunks
        return body


def write_stream(body: dict[str, Json]) -> bytes:
    """The last event has the finish reason, the usage and whatever else describes the whole reply."""
    if _CHUNKS not in body:
        return server_sent_event(body)
    *earlier, last = body[_CHUNKS]
    shared = {key: body[key] for key in _IN_EVERY_CHUNK if key in body}
    events = [{"candidates": [{"content": content, "index": 0}], **shared} for content in earlier if content]
    ending = without(body, _CHUNKS)
    ending["candidates"] = [fields_of(body["candidates"][0] | {"content": last})]
    return b"".join(map(server_sent_event, [*events, ending]))
