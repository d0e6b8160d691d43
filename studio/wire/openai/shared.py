"""What Chat Completions and Responses share: content parts, function tools, options, usage and what models demand."""

import re
from dataclasses import dataclass, field, replace

from studio.domain.events import Finish
from studio.domain.messages import Attachment, ForeignPart, Part, Text, Thinking
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, as_text, without
from studio.wire.accepted import UNKNOWN, accepted_by
from studio.wire.strict_schemas import of_arguments, why_not_strict
from studio.wire.values import NO_PARAMETERS, OUTPUT, OutputFormat, Prompt, Reply, ToolOffer, token_count, tool_field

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
    "prompt_cache_options",
    "safety_identifier",
)
# These shape the request that the studio writes, and are not sent themselves.
SHAPING_OPTIONS = ("strict_json_schema", "system_message_mode")
# They steer parts of the AI SDK that the studio has no counterpart of.
_OPTIONS_WITHOUT_EFFECT = ("force_reasoning", "pass_through_unsupported_files", "include_web_search_sources")
_WHOLE = (
    *("stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed", "finished", "normal"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
)
_TRUNCATED = (
    *("length", "model_length", "max_tokens", "max_output_tokens"),
    *("context_length_exceeded", "model_context_window_exceeded"),
)
_FILTERED = (
    *("content_filter", "content_filtered", "refusal", "safety", "sensitive", "recitation"),
    *("prohibited_content", "blocklist", "spii", "guardrail_intervened"),
)
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(_WHOLE, "reply"),
    **dict.fromkeys(_TRUNCATED, "truncated"),
    **dict.fromkeys(_FILTERED, "filtered"),
}
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_THINKING_TYPES = ("thinking", "reasoning", "reasoning_text")

_HOSTS = re.compile(r"api\.openai\.com|\.openai\.azure\.com")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs")

_DOLLARS_PER_TICK = 1e-10


def read_finish(reason: Json) -> Finish:
    """Only a reason that is known to be good, or none, is a whole reply. Gemini adds a detail after a colon."""
    if not reason:
        return "reply"
    return _FINISHES.get(str(reason).partition(":")[0].lower(), "unfinished")


def end_early(reply: Reply, reason: Json) -> None:
    """Marks a reply as not whole. A last call without arguments would otherwise pass for one that needs none."""
    reply.finish_reason = str(reason)
    reply.finish = read_finish(reason)
    if reply.finish == "reply":
        reply.finish = "unfinished"
    for call in reply.message.calls[-1:]:
        if not call.args:
            call.mark_unfinished(reason)


def text_of(content: Json) -> str:
    """All the text in a string or a list of parts, whatever their types. Cloudflare sends JSON already parsed."""
    if content is None:
        return ""
    if not isinstance(content, list):
        return as_text(content)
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


@dataclass
class Tools:
    """The tools of an agent's request, by what they mean for the mocks."""

    functions: list[ToolOffer] = field(default_factory=list)
    hosted: list[str] = field(default_factory=list)
    """The types of those that run outside the mocks."""
    finders: list[str] = field(default_factory=list)
    """The types of those that only find or group other tools."""

    def read(self, tools: Json) -> None:
        for tool in tools or ():
            kind = tool.get("type")
            if kind == "function" or (not kind and ("function" in tool or "name" in tool)):
                self.functions.append(_read_function(tool.get("function") or tool))
            elif kind in ("namespace", "tool_search"):
                self.finders.append(kind)
                self.read(tool.get("tools"))
            else:
                self.hosted.append(str(kind or next(iter(tool), "")))


def _read_function(function: dict[str, Json]) -> ToolOffer:
    return ToolOffer.read(
        function["name"], function.get("description"), function.get("parameters"), function.get("strict")
    )


def write_function(tool: ToolOffer) -> dict[str, Json]:
    parameters = tool.parameters
    if tool.strict and parameters == NO_PARAMETERS:
        parameters = {**parameters, "required": [], "additionalProperties": False}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def write_shared_option(name: str, value: Json) -> dict[str, Json] | None:
    """As `Wire.write_option`."""
    if name in _OPTIONS_WITHOUT_EFFECT:
        return {}
    if name == "strict_json_schema" and not isinstance(value, bool):
        raise Invalid("`strictJsonSchema` should be true or false")
    if name == "system_message_mode" and value not in ("system", "developer"):
        raise Invalid("`systemMessageMode` should be `system` or `developer`, since the instructions are always sent")
    return None


def shaped(options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], Prompt]:
    """The options that are sent, and the prompt as the others make it."""
    fields = without(options, *SHAPING_OPTIONS)
    if not options.get("strict_json_schema"):
        return fields, prompt
    tools = [replace(tool, strict=True) for tool in prompt.tools]
    output = replace(prompt.output, strict=True) if prompt.output else None
    return fields, replace(prompt, tools=tools, output=output)


def other_formats(shape: Json) -> list[str]:
    """The type of an output format that has no schema, such as `json_object`."""
    kind = (shape or {}).get("type")
    if kind in (None, "text", "json_schema"):
        return []
    return [str(kind)]


def read_output_format(shape: Json) -> OutputFormat | None:
    if not shape or "schema" not in shape:
        return None
    return OutputFormat(shape["schema"], shape.get("name") or "output", bool(shape.get("strict")))


def write_output_format(output: OutputFormat) -> dict[str, Json]:
    return {"name": output.name, "schema": output.schema, "strict": output.strict}


def is_openais(route: Route) -> bool:
    """By its name or its address, since the provider `openai` is often pointed at another server."""
    return bool(_HOSTS.search(route.provider.endpoint)) or accepted_by("openai", route.name) is not UNKNOWN


def without_refused_sampling(options: dict[str, Json], level: Json) -> dict[str, Json]:
    """A model refuses these options while it reasons. `level` is the one that is asked for, if any."""
    accepted = accepted_by("openai", options["model"])
    reasons = accepted.reasons_unasked if level is None else accepted.nearest_level(level) != "none"
    if accepted.sampling == "always" or not reasons:
        return options
    return without(options, *_SAMPLING)


def check_openai_model(route: Route, prompt: Prompt, field: str, *, asks_to_reason: bool) -> None:
    """As `Wire.check_model`. `field` is where the API has the level of reasoning."""
    if asks_to_reason and accepted_by("openai", route.name).levels == ():
        raise Invalid(f"`{route.name}` does not reason, so leave this option out", field)
    if not is_openais(route):
        return
    _, prompt = shaped(route.options, prompt)
    for index, tool in enumerate(prompt.tools):
        if tool.strict and (why := why_not_strict(of_arguments(tool.parameters))):
            raise Invalid(f"OpenAI cannot hold `{tool.name}` to a strict schema: {why}", tool_field(index))
    if prompt.output and prompt.output.strict and (why := why_not_strict(prompt.output.schema)):
        raise Invalid(f"OpenAI cannot hold the output to a strict schema: {why}", OUTPUT)


def _first_count(*values: Json) -> int | None:
    return next((value for value in values if token_count(value) is not None), None)


def _largest_count(*values: Json) -> int:
    if not any(values):  # As in most replies.
        return 0
    return max(token_count(value) or 0 for value in values)


def _dollars(value: Json) -> float | None:
    if type(value) in (int, float) and value >= 0:
        return float(value)
    return None


def _billed(usage: dict[str, Json]) -> float | None:
    """OpenRouter, Perplexity and xAI say what a reply cost."""
    if ticks := token_count(usage.get("cost_in_usd_ticks")):
        return ticks * _DOLLARS_PER_TICK
    cost = usage.get("cost")
    if isinstance(cost, dict):
        return _dollars(cost.get("total_cost"))
    fee = _dollars(cost)
    if fee is None or not usage.get("is_byok"):
        return fee
    # With the user's own key, the provider behind the router sends a bill of its own.
    upstream = _dollars((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    if upstream is None:
        return None
    return fee + upstream


def add_usage(reply: Reply, body: dict[str, Json]) -> Reply:
    """Fills in the reply's tokens, its tier and what the provider billed, however that provider spells them."""
    usage = body.get("usage") or (body.get("x_groq") or {}).get("usage") or {}
    inputs = (
        usage.get("prompt_tokens_details")
        or usage.get("input_tokens_details")
        or usage.get("prompt_token_details")
        or {}
    )
    outputs = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    reply.input_tokens = _first_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    reply.output_tokens = _first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    total = token_count(usage.get("total_tokens"))
    if total and reply.input_tokens is not None:
        # Gemini and xAI bill thinking as output, and count it only in the total.
        reply.output_tokens = max(reply.output_tokens or 0, total - reply.input_tokens)
    reply.cached_tokens = _largest_count(
        inputs.get("cached_tokens"),
        usage.get("cached_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("cache_read_input_tokens"),
    )
    reply.cache_write_tokens = _largest_count(
        inputs.get("cache_write_tokens"),
        inputs.get("cache_creation_input_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    reply.service_tier = body.get("service_tier") or usage.get("service_tier")
    reply.billed = _billed(usage)
    half_day_writes = (inputs.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens")
    if half_day_writes or inputs.get("audio_tokens") or outputs.get("audio_tokens") or outputs.get("image_tokens"):
        reply.has_other_charges = True
    return reply
