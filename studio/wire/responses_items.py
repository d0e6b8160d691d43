"""Reads the items of the Responses API."""

from studio.domain.messages import Call, Message, Part, Text, Thinking
from studio.domain.values import Json
from studio.wire.openai_shared import end_early, read_content, text_of
from studio.wire.values import Reply

_BILLED_BY_THE_CALL = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")


def read_call(item: dict[str, Json]) -> Call:
    return Call.read(item.get("call_id"), item.get("name"), item.get("arguments"))


def _read_reasoning(item: dict[str, Json]) -> list[Part]:
    pieces = item.get("content") or item.get("summary")
    if not isinstance(pieces, list):
        return [Thinking(text_of(pieces))]
    return [Thinking(text_of([piece])) for piece in pieces]


def _read_message(output: list[Json]) -> Message:
    """Commentary is no answer. It counts as text only where it leads up to a call."""
    calls = [read_call(item) for item in output if item.get("type") == "function_call"]
    has_final_answer = any(item.get("phase") == "final_answer" for item in output)
    thoughts: list[Part] = []
    texts = []
    for item in output:
        if item.get("type") == "reasoning":
            thoughts += _read_reasoning(item)
        elif item.get("type") == "message":
            parts = read_content(item.get("content"))
            thoughts += [part for part in parts if isinstance(part, Thinking)]
            text = Message("assistant", parts).text
            if item.get("phase") == "commentary" and (has_final_answer or not calls):
                thoughts.append(Thinking(text))
            else:
                texts.append(text)
    return Message("assistant", [*thoughts, Text("\n".join(filter(None, texts)))], calls, raw=output)


def _is_refusal(item: dict[str, Json]) -> bool:
    parts = item.get("content") if item.get("type") == "message" else None
    return any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts or ())


def read_output(body: dict[str, Json]) -> Reply:
    """A response's items as one reply, without its usage."""
    output = body["output"]
    reply = Reply(_read_message(output))
    reply.has_other_charges = any(item.get("type") in _BILLED_BY_THE_CALL for item in output)
    if any(map(_is_refusal, output)):
        reply.finish = "filtered"
    elif body.get("status") == "incomplete":
        end_early(reply, (body.get("incomplete_details") or {}).get("reason") or "incomplete")
    return reply
