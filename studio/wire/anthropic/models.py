"""What each Claude demands of a request."""

from dataclasses import replace

from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json
from studio.wire.accepted import Accepted, accepted_by
from studio.wire.anthropic.head import FORCED_WITH_A_BUDGET
from studio.wire.anthropic.schemas import why_not_enforceable
from studio.wire.closed_schemas import of_arguments
from studio.wire.values import Prompt, tool_field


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
            raise Invalid(FORCED_WITH_A_BUDGET, field)
    for index, tool in enumerate(prompt.tools):
        if tool.strict and (why := why_not_enforceable(of_arguments(tool.parameters), route.name)):
            raise Invalid(f"`{route.name}` cannot hold `{tool.name}` to a strict schema: {why}", tool_field(index))
