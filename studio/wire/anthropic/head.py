"""The fields of a request that the studio writes, beside its history."""

from studio.domain.problems import StudioError
from studio.domain.values import Json, without
from studio.wire.accepted import accepted_by
from studio.wire.anthropic.blocks import blocks_of, text_block
from studio.wire.anthropic.replies import ANSWER_TOOL
from studio.wire.anthropic.schemas import enforceable, why_not_enforceable
from studio.wire.closed_schemas import of_arguments
from studio.wire.values import Prompt, ToolOffer, ask_for_format

BETA_HEADER = "anthropic-beta"
FORCED_WITH_A_BUDGET = "the Messages API cannot force a tool call while `thinking` has a budget. Leave one of them out"
_DEFAULT_MAX_TOKENS = 32_000
_SMALLEST_BUDGET = 1024


def _write_tool(tool: ToolOffer, model: str) -> Json:
    schema = {"type": "object", **tool.parameters}
    written = {"name": tool.name, "description": tool.description, "input_schema": schema}
    if tool.strict and not why_not_enforceable(of_arguments(schema), model):
        return written | {"input_schema": enforceable(schema), "strict": True}
    return written


def _settle_thinking(fields: dict[str, Json]) -> None:
    """Leaves out the sampling options that the API would refuse, as the AI SDK does in production."""
    thinking = fields.get("thinking") or {}
    if thinking.get("type") == "enabled":
        fields["thinking"] = {"type": "enabled", "budget_tokens": _SMALLEST_BUDGET} | thinking
    sampling = accepted_by("anthropic", fields["model"]).sampling
    if sampling == "always":
        return
    if thinking.get("type") not in (None, "disabled") or sampling == "never":
        for name in ("temperature", "top_p", "top_k"):
            fields.pop(name, None)
    elif "temperature" in fields:
        fields.pop("top_p", None)


def _allow_other_tools(fields: dict[str, Json]) -> None:
    """Newer models refuse thinking that was signed under other tools, as it is around a finalization."""
    if not accepted_by("anthropic", fields["model"]).binds_thinking:
        return
    thinking = fields.get("thinking") or {}
    if thinking.get("type") in (None, "adaptive"):
        fields["thinking"] = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | thinking


def _settle_max_tokens(fields: dict[str, Json]) -> None:
    """The API's `max_tokens` includes the budget for thinking, and the AI SDK's `maxOutputTokens` does not."""
    budget = (fields.get("thinking") or {}).get("budget_tokens") or 0
    for_the_answer = fields.pop("max_output_tokens", None) or _DEFAULT_MAX_TOKENS
    stated = fields.get("max_tokens") or 0
    if stated > budget:
        return
    wanted = (stated or for_the_answer) + budget
    limit = accepted_by("anthropic", fields["model"]).max_tokens or wanted
    fields["max_tokens"] = min(wanted, limit)


def _add_output(fields: dict[str, Json], prompt: Prompt) -> None:
    config = dict(fields.pop("output_config", None) or {})
    for name in ("effort", "task_budget"):
        if name in fields:
            config[name] = fields.pop(name)
    mode = fields.pop("structured_output_mode", "auto")
    if prompt.output and mode == "jsonTool":
        answer = ToolOffer(ANSWER_TOOL, "Give your final answer as this tool's input.", prompt.output.schema)
        fields["tools"] = [*fields.get("tools", ()), _write_tool(answer, fields["model"])]
        fields["tool_choice"] = {"type": "any"}
        fields["disable_parallel_tool_use"] = True
    elif prompt.output and "output_format" not in fields and "format" not in config:
        if why_not_enforceable(prompt.output.schema, fields["model"]):
            fields["system"] = [*blocks_of(fields.get("system")), text_block(ask_for_format(prompt.output))]
        else:
            config["format"] = {"type": "json_schema", "schema": enforceable(prompt.output.schema)}
    if config:
        fields["output_config"] = config


def _settle_tool_choice(fields: dict[str, Json]) -> None:
    one_at_a_time = fields.pop("disable_parallel_tool_use", False)
    choice = fields.get("tool_choice") or {"type": "auto"}
    if one_at_a_time and fields.get("tools") and choice["type"] != "none":
        fields["tool_choice"] = choice | {"disable_parallel_tool_use": True}
    if choice["type"] in ("any", "tool") and (fields.get("thinking") or {}).get("type") == "enabled":
        raise StudioError(FORCED_WITH_A_BUDGET)


def _needed_betas(fields: dict[str, Json]) -> list[str]:
    thinking = fields.get("thinking") or {}
    edits = (fields.get("context_management") or {}).get("edits") or ()
    needs = {
        "context-management-2025-06-27": "context_management" in fields,
        "compact-2026-01-12": any(isinstance(edit, dict) and edit.get("type") == "compact_20260112" for edit in edits),
        "task-budgets-2026-03-13": "task_budget" in fields.get("output_config", {}),
        "fast-mode-2026-02-01": fields.get("speed") == "fast",
        "thinking-display-updates-2026-08-18": thinking.get("display") == "updates",
        "thinking-binding-controls-2026-08-01": "block_binding" in thinking,
        "server-side-fallback-2026-07-01": fields.get("fallbacks") == "default",
        "server-side-fallback-2026-06-01": isinstance(fields.get("fallbacks"), list),
        "dangerous-tool-use-2026-09-03": bool(fields.get("safeguards")),
    }
    return [beta for beta, is_needed in needs.items() if is_needed]


def write_head(options: dict[str, Json], prompt: Prompt) -> dict[str, Json]:
    """If the request needs `headers`, they come first. They count for its hash, and leave before it is sent."""
    fields = without(options, "thread")
    _settle_thinking(fields)
    _allow_other_tools(fields)
    _settle_max_tokens(fields)
    if prompt.instructions.strip():
        fields["system"] = [text_block(prompt.instructions)]
    if prompt.tools:
        fields["tools"] = [_write_tool(tool, fields["model"]) for tool in prompt.tools]
    _add_output(fields, prompt)
    _settle_tool_choice(fields)
    betas = [*map(str, fields.pop("anthropic_beta", ())), *_needed_betas(fields)]
    if relayed := fields.pop("headers", {}).get(BETA_HEADER):
        betas = [*map(str.strip, relayed.split(",")), *betas]
    if betas:
        return {"headers": {BETA_HEADER: ",".join(dict.fromkeys(betas))}, **fields}
    return fields
