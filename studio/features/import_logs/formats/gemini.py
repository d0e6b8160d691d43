"""The parts of Gemini's contents, in camel case or in snake case."""

from studio.domain.values import Json
from studio.features.import_logs.formats.entries import Piece, Result
from studio.wire.google.reading import read_contents, read_model_parts
from studio.wire.google.spelling import fields_of

_KEYS = {"text", "inlineData", "fileData", "thoughtSignature", "executableCode", "codeExecutionResult"}


def read_part(part: dict[str, Json], kind: str) -> list[Piece] | None:
    if kind:
        return None
    fields = fields_of(part)
    if "functionCall" in fields:
        return [*read_model_parts([fields]).calls]
    if "functionResponse" in fields:
        (message,) = read_contents([{"parts": [fields]}])
        result = Result(message.text, message.call_id, message.tool_name, message.is_error)
        return [result, *message.attachments]
    if fields.keys() & _KEYS:
        (message,) = read_contents([{"parts": [fields]}])
        return [*message.content]
    return None
