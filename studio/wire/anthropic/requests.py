"""A request of an agent's own code, read for the gateway and for other APIs."""

from studio.domain.messages import Message
from studio.domain.values import Json, without
from studio.wire.anthropic.blocks import blocks_of
from studio.wire.values import AgentRequest, OutputFormat, Prompt, ToolOffer

_READ_APART = ("model", "messages", "system", "tools", "stream", "tool_choice", "output_config", "output_format")
_WITHOUT_EFFECT_ON_THE_REPLY = ("thread", "cache_control", "metadata", "diagnostics")


def _all_tools(body: dict[str, Json], history: list[Json]) -> list[Json]:
    """A system message may define more tools in the middle of a conversation."""
    tools = list(body.get("tools") or ())
    for item in history:
        for block in blocks_of(item.get("content")) if item["role"] == "system" else ():
            if block.get("type") == "tool_addition" and "definition" in block["tool"]:
                tools.append(block["tool"]["definition"])
    return tools


def _read_options(body: dict[str, Json]) -> dict[str, Json]:
    options = without(body, *_READ_APART, *_WITHOUT_EFFECT_ON_THE_REPLY)
    options["max_output_tokens"] = options.pop("max_tokens", None)
    if options.get("thinking") == {"type": "disabled"}:
        del options["thinking"]
    if options.get("service_tier") == "standard_only":
        options["service_tier"] = "default"
    config = body.get("output_config") or {}
    options["reasoning_effort"] = config.get("effort")
    options |= without(config, "effort", "format")
    choice = body.get("tool_choice") or {}
    if choice.get("type") == "tool":
        options["tool_choice"] = {"type": "tool", "name": choice["name"]}
    elif choice.get("type") == "any":
        options["tool_choice"] = "required"
    else:
        options["tool_choice"] = choice.get("type")
    if choice.get("disable_parallel_tool_use"):
        options["parallel_tool_calls"] = False
    return {key: value for key, value in options.items() if value is not None}


def read_request(body: dict[str, Json], history: list[Json], messages: list[Message]) -> AgentRequest:
    prompt = Prompt("\n\n".join(block["text"] for block in blocks_of(body.get("system"))))
    hosted_tools = []
    for tool in _all_tools(body, history):
        if tool.get("type") in (None, "custom"):
            offer = ToolOffer.read(tool["name"], tool.get("description"), tool.get("input_schema"), tool.get("strict"))
            prompt.tools.append(offer)
        elif tool["type"] != "mcp_toolset":
            hosted_tools.append(str(tool["type"]))
    if body.get("mcp_servers"):
        hosted_tools.append("mcp")
    shape = (body.get("output_config") or {}).get("format") or body.get("output_format")
    if shape and "schema" in shape:
        prompt.output = OutputFormat(shape["schema"])
    return AgentRequest(prompt, messages, _read_options(body), hosted_tools)
