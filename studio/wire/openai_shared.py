"""What Chat Completions and Responses spell alike: content parts, function tools and some options."""

from studio.domain.messages import Attachment, ForeignPart, Part, Text, Thinking
from studio.domain.values import Json
from studio.wire.values import OutputFormat, ToolOffer

SHARED_OPTIONS = (
    "temperature",
    "top_p",
    "tool_choice",
    "parallel_tool_calls",
    "service_tier",
    "user",
    "metadata",
    "top_logprobs",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
)
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_THINKING_TYPES = ("thinking", "reasoning", "reasoning_text")


def text_of(content: Json) -> str:
    """All the text in a string or a list of parts, whatever their types."""
    if content is None:
        return ""
    if not isinstance(content, list):
        return str(content)
    return "".join([str(part.get("text") or part.get("refusal") or "") for part in content if isinstance(part, dict)])


def _read_part(part: dict[str, Json]) -> Part:
    kind = part.get("type") or "text"
    if kind in _THINKING_TYPES or part.get("thought") is True:
        return Thinking(text_of(part.get("thinking") or part.get("text")))
    if kind in _TEXT_TYPES or part.get("text"):
        return Text(text_of([part]))
    if image := part.get("image_url"):
        return Attachment("image", image.get("url", "") if isinstance(image, dict) else image)
    file = part["file"] if isinstance(part.get("file"), dict) else part
    if url := file.get("file_data") or file.get("file_url"):
        return Attachment("file", url, file.get("filename") or "")
    return ForeignPart(kind)


def read_content(content: Json) -> list[Part]:
    if isinstance(content, list):
        return [_read_part(part) for part in content if isinstance(part, dict)]
    return [Text(text_of(content))]


def read_tools(tools: Json) -> tuple[list[ToolOffer], list[str]]:
    """The functions, and the types of the other tools."""
    functions = []
    hosted = []
    for tool in tools or ():
        if tool.get("type") != "function":
            hosted.append(str(tool.get("type") or next(iter(tool), "")))
            continue
        function = tool.get("function", tool)
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        description = function.get("description") or ""
        functions.append(ToolOffer(function["name"], description, parameters, bool(function.get("strict"))))
    return functions, hosted


def read_output_format(shape: Json) -> OutputFormat | None:
    if not shape or "schema" not in shape:
        return None
    return OutputFormat(shape["schema"], shape.get("name") or "output", bool(shape.get("strict")))


def write_output_format(output: OutputFormat) -> dict[str, Json]:
    return {"name": output.name, "schema": output.schema, "strict": output.strict}
