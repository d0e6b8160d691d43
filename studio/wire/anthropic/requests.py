"""The requests that the studio writes: their fields, what each Claude and the API demand of them, and their caching."""

import re
from dataclasses import replace

from studio.domain.problems import Invalid, StudioError
from studio.domain.providers import Route
from studio.domain.values import Json, without
from studio.wire.accepted import Accepted, accepted_by
from studio.wire.anthropic.blocks import THINKING_TYPES, blocks_of, text_block
from studio.wire.anthropic.replies import ANSWER_TOOL
from studio.wire.strict_schemas import enforceable, of_arguments, why_not_enforceable
from studio.wire.values import NO_PARAMETERS, Prompt, ToolOffer, ask_for_format, tool_field

BETA_HEADER = "anthropic-beta"
_FORCED_WITH_A_BUDGET = "the Messages API cannot force a tool call while `thinking` has a budget. Leave one of them out"
_DEFAULT_MAX_TOKENS = 32_000
_SMALLEST_BUDGET = 1024

MARK = "cache_control"
_FIVE_MINUTES = {"type": "ephemeral"}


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
        raise StudioError(_FORCED_WITH_A_BUDGET)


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


def _thinking_type(thinking: dict[str, Json], accepted: Accepted) -> Json:
    stated = thinking.get("type") or ("enabled" if "budget_tokens" in thinking else "adaptive")
    if stated == "disabled" and "between_tools" in (accepted.thinking_types or ()):
        return "between_tools"  # That model's way of not thinking before it answers.
    return stated


def fit_to_model(body: dict[str, Json], route: Route) -> None:
    accepted = accepted_by("anthropic", route.name)
    if (thinking := body.get("thinking")) is not None:
        thinking["type"] = _thinking_type(thinking, accepted)
        if thinking["type"] in ("disabled", "between_tools"):
            accepted = replace(accepted, levels=accepted.levels_without_thinking or accepted.levels)
    config = body.get("output_config") or {}
    if "effort" in config:
        config["effort"] = accepted.nearest_level(config["effort"])


def _check_thinking(route: Route, accepted: Accepted) -> Json:
    """Gives the type of thinking that the options ask for."""
    options = route.options
    kinds = accepted.thinking_types
    kind = _thinking_type(options["thinking"], accepted) if "thinking" in options else None
    advice = "Leave this option out"
    if "enabled" in (kinds or ()):
        advice = "Use `thinking: {type: enabled, budgetTokens: 2000}` or the like"
    elif "adaptive" in (kinds or ()):
        advice = "Use `reasoningEffort: low` or the like"
    if kind and kinds and kind not in kinds:
        raise Invalid(f"`{route.name}` has no `thinking` of the type `{kind}`. {advice}", "thinking")
    for field, holder in (("effort", options), ("output_config.effort", options.get("output_config", {}))):
        if "effort" in holder and accepted.levels == ():
            raise Invalid(f"`{route.name}` has no levels of reasoning. {advice}", field)
    return kind


def _field_that_forces_a_tool(options: dict[str, Json], prompt: Prompt) -> str | None:
    if prompt.output and options.get("structured_output_mode") == "jsonTool":
        return "structured_output_mode"
    if prompt.tools and options.get("tool_choice", {}).get("type") in ("any", "tool"):
        return "tool_choice"
    return None


def check_model(route: Route, prompt: Prompt) -> None:
    accepted = accepted_by("anthropic", route.name)
    thinking_type = _check_thinking(route, accepted)
    if field := _field_that_forces_a_tool(route.options, prompt):
        if not accepted.forced_tool:
            raise Invalid(f"`{route.name}` cannot be forced to call a tool, so leave this option out", field)
        if thinking_type == "enabled":
            raise Invalid(_FORCED_WITH_A_BUDGET, field)
    for index, tool in enumerate(prompt.tools):
        if tool.strict and (why := why_not_enforceable(of_arguments(tool.parameters), route.name)):
            raise Invalid(f"`{route.name}` cannot hold `{tool.name}` to a strict schema: {why}", tool_field(index))


def _lift_instructions(body: dict[str, Json]) -> None:
    """Other APIs list instructions among the messages."""
    rest = []
    for item in body["messages"]:
        is_text = all(block.get("type") == "text" for block in item["content"])
        if item["role"] == "system" and is_text and set(item) == {"role", "content"}:
            body["system"] = [*blocks_of(body.get("system")), *item["content"]]
        else:
            rest.append(item)
    body["messages"] = rest


def _alternating(items: list[Json]) -> list[Json]:
    merged: list[Json] = []
    for item in items:
        if merged and merged[-1]["role"] == item["role"] and item["role"] != "system":
            merged[-1]["content"] += item["content"]
        else:
            merged.append(item)
    return merged


def _mend_call_ids(blocks: list[Json]) -> None:
    """Another provider's ids may repeat, or hold characters that this API refuses."""
    taken: set[str] = set()
    awaited: dict[str, list[str]] = {}
    for block in blocks:
        if block.get("type") == "tool_use":
            mended = re.sub(r"[^a-zA-Z0-9_-]", "_", block["id"]) or "call"
            while mended in taken:
                mended += f"_{len(taken)}"
            taken.add(mended)
            awaited.setdefault(block["id"], []).append(mended)
            block["id"] = mended
        elif block.get("type") == "tool_result" and awaited.get(block["tool_use_id"]):
            block["tool_use_id"] = awaited[block["tool_use_id"]].pop(0)


def _turn_began_without_thinking(items: list[Json]) -> bool:
    """As it did if another provider made the turn's first calls."""
    opening = None
    for item in reversed(items):
        kinds = [block.get("type") for block in item["content"]]
        if item["role"] == "assistant":
            opening = kinds
        elif item["role"] == "user" and "tool_result" not in kinds:
            break
    return opening is not None and not any(kind in THINKING_TYPES for kind in opening)


def _name_past_tools(body: dict[str, Json], blocks: list[Json]) -> None:
    """A history with calls needs `tools`, even in a request that allows no more of them."""
    names = dict.fromkeys(block["name"] for block in blocks if block.get("type") == "tool_use")
    if names and not body.get("tools"):
        body["tools"] = [{"name": name, "input_schema": NO_PARAMETERS} for name in names]
        body["tool_choice"] = {"type": "none"}


def mend_history(body: dict[str, Json]) -> None:
    """Holds `body`, in place, to the API's rules for a history as a whole, which no single message can keep."""
    _lift_instructions(body)
    items = _alternating(body["messages"])
    body["messages"] = items
    if not body.pop("send_reasoning", True):
        for item in items:
            item["content"] = [block for block in item["content"] if block.get("type") not in THINKING_TYPES]
    blocks = [block for item in items for block in item["content"]]
    _mend_call_ids(blocks)
    _name_past_tools(body, blocks)
    # Thinking with a budget cannot start in the middle of a turn.
    if (body.get("thinking") or {}).get("type") == "enabled" and _turn_began_without_thinking(items):
        del body["thinking"]


def _has_marks(body: dict[str, Json]) -> bool:
    blocks = [*body.get("tools", ()), *body.get("system", ())]
    for item in body["messages"]:
        blocks += item["content"]
    return any(block.get(MARK) for block in blocks)


def _will_grow(body: dict[str, Json]) -> bool:
    """Nothing follows a judge's request or a finalization, so to cache their messages would only cost."""
    if body.get("tools"):
        return (body.get("tool_choice") or {}).get("type") != "none"
    return len(body["messages"]) > 1


def mark_for_caching(body: dict[str, Json]) -> None:
    """Sets at most three of the four marks that a request may have, in place. Marks of the user's own come first.

    A write to the cache costs more than plain input, and a read far less.
    """
    own = body.get(MARK)
    if own is False:
        del body[MARK]
        return
    if body.get("system"):
        body["system"] = blocks_of(body["system"])
    else:
        body.pop("system", None)
    if _has_marks(body):
        return
    # Tools come before instructions in the prompt, so one mark covers both.
    if shared := body.get("system") or body.get("tools"):
        shared[-1][MARK] = own or _FIVE_MINUTES
    if own or not _will_grow(body):
        return
    # The provider looks back only 20 blocks from a mark, so the end of the previous request keeps its own.
    from_the_user = [item for item in body["messages"] if item["role"] == "user" and item["content"]]
    for item in from_the_user[-2:]:
        item["content"][-1][MARK] = _FIVE_MINUTES
