"""Options as the AI SDK, Mastra and the other APIs spell them.

Each becomes a flat field, so that a model's options can override its suite's one by one. `requests.py` nests them.
"""

from studio.domain.problems import Invalid
from studio.domain.values import Json

_AS_NAMED = (
    *("temperature", "top_p", "top_k", "stop_sequences", "max_tokens", "max_output_tokens", "tool_choice"),
    *("thinking", "effort", "task_budget", "output_config", "cache_control", "metadata", "service_tier", "speed"),
    *("inference_geo", "fallbacks", "safeguards", "context_management", "anthropic_beta"),
    *("disable_parallel_tool_use", "send_reasoning", "structured_output_mode"),
)
PLACES = {name: name for name in _AS_NAMED} | {
    "max_completion_tokens": "max_tokens",
    "betas": "anthropic_beta",
    "user": "metadata.user_id",
}
_KINDS: dict[str, tuple[type, str]] = {
    "thinking": (dict, "a mapping, such as {type: adaptive}"),
    "output_config": (dict, "a mapping"),
    "context_management": (dict, "a mapping"),
    "metadata": (dict, "a mapping"),
    "anthropic_beta": (list, "a list of names"),
    "betas": (list, "a list of names"),
    "max_tokens": (int, "a whole number"),
    "max_output_tokens": (int, "a whole number"),
    "max_completion_tokens": (int, "a whole number"),
    "send_reasoning": (bool, "true or false"),
    "disable_parallel_tool_use": (bool, "true or false"),
}
# They change how the AI SDK hands a reply to its caller, or concern messages that the studio never writes.
_FOR_THE_CLIENT = ("tool_streaming", "include_pings", "mid_conversation_system_messages")
_REFUSED = {
    "mcp_servers": "the option `mcpServers` is not allowed: its tools would run for real, not from mocks",
    "container": "the option `container` is not allowed: its code would run for real, not from mocks",
    "thread": "the option `thread` is not allowed: the studio sends each conversation whole",
    "compaction": "the option `compaction` is not allowed: it asks for a summary in place of a reply",
    "system": "the option `system` is not allowed: the studio sets it",
}
_CHOICES = {"auto": "auto", "none": "none", "required": "any", "any": "any"}
_TIERS = {"default": "standard_only", "standard": "standard_only", "priority": "auto"}
_EFFORTS = {"minimal": "low"}
_OUTPUT_MODES = ("auto", "outputFormat", "jsonTool")


def _tool_choice(value: Json) -> dict[str, Json]:
    choice = value if isinstance(value, dict) else {"type": value}
    fields = {}
    if "disable_parallel_tool_use" in choice:
        fields["disable_parallel_tool_use"] = choice["disable_parallel_tool_use"]
    function = choice.get("function")
    name = choice.get("toolName") or choice.get("tool_name") or choice.get("name")
    if isinstance(function, dict):
        name = function.get("name")
    if name:
        return fields | {"tool_choice": {"type": "tool", "name": name}}
    kind = _CHOICES.get(str(choice.get("type")))
    if kind is None:
        raise Invalid("`toolChoice` should be auto, none, required or {type: tool, toolName: NAME}")
    return fields | {"tool_choice": {"type": kind}}


def _metadata(value: dict[str, Json]) -> dict[str, Json]:
    for key in value:
        if key not in ("userId", "user_id"):
            raise Invalid(f"the Messages API takes only `userId` in `metadata`, not `{key}`")
    user = value.get("userId") or value.get("user_id")
    return {"metadata": {"user_id": user}} if user else {}


def _check(name: str, value: Json) -> None:
    if name in _REFUSED:
        raise Invalid(_REFUSED[name])
    if name in _KINDS and not isinstance(value, _KINDS[name][0]):
        raise Invalid(f"this option should be {_KINDS[name][1]}")
    if name == "structured_output_mode" and value not in _OUTPUT_MODES:
        raise Invalid("`structuredOutputMode` should be auto, outputFormat or jsonTool")
    if name == "thinking" and not isinstance(value.get("budgetTokens", value.get("budget_tokens", 0)), int):
        raise Invalid("`budgetTokens` should be a whole number")


def write_option(name: str, value: Json) -> dict[str, Json] | None:
    _check(name, value)
    match name:
        case _ if name in _FOR_THE_CLIENT:
            return {}
        case "tool_choice":
            return _tool_choice(value)
        case "metadata":
            return _metadata(value)
        case "parallel_tool_calls":
            return {"disable_parallel_tool_use": not value}
        case "stop":
            return {"stop_sequences": [value] if isinstance(value, str) else value}
        case "service_tier" if value in ("flex", "scale"):
            raise Invalid(f"the Messages API has no `{value}` tier. Use auto or standard_only")
        case "service_tier":
            return {"service_tier": _TIERS.get(str(value), value)}
        case "reasoning" if value == "provider-default":
            return {}
        case "reasoning" if isinstance(value, str) and value != "none":
            return {"thinking": {"type": "adaptive"}, "effort": _EFFORTS.get(value, value)}
        case "reasoning" | "reasoning_effort" if value == "none":
            return {"thinking": {"type": "disabled"}}
        case "reasoning_effort":
            return {"effort": _EFFORTS.get(str(value), value)}
        case "presence_penalty" | "frequency_penalty" | "logprobs" if not value:
            return {}  # Some frameworks always send these, set to do nothing.
    return None
