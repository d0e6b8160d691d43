"""A request of an agent's own code, read into terms that every API shares."""

from studio.domain.problems import Invalid
from studio.domain.values import Json, without
from studio.wire.google.reading import read_contents, read_instructions
from studio.wire.google.schemas import as_json_schema
from studio.wire.google.spelling import fields_of, list_of
from studio.wire.values import AgentRequest, OutputFormat, Prompt, ToolOffer

_NOT_OPTIONS = ("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig")
_DEFAULTS: tuple[tuple[str, Json], ...] = (
    ("responseModalities", ["TEXT"]),
    ("responseMimeType", "text/plain"),
    ("serviceTier", "standard"),
    ("safetySettings", []),
    ("labels", {}),
)


def _read_function(declaration: dict[str, Json]) -> ToolOffer:
    parameters = declaration.get("parametersJsonSchema") or as_json_schema(declaration.get("parameters"))
    return ToolOffer.read(declaration["name"], declaration.get("description"), parameters)


def _read_tools(tools: Json) -> tuple[list[ToolOffer], list[str]]:
    """The functions, and the kinds of the other tools."""
    functions = []
    hosted: list[str] = []
    for tool in map(fields_of, list_of(tools)):
        functions += [_read_function(fields_of(each)) for each in list_of(tool.pop("functionDeclarations", None))]
        hosted += tool
    return functions, hosted


def _take_output(config: dict[str, Json]) -> OutputFormat | None:
    """Removes from `config` what it reads."""
    schema = config.pop("responseJsonSchema", None) or as_json_schema(config.pop("responseSchema", None))
    for each in list_of(config.get("responseFormat")):
        if stated := fields_of(each.get("text")).get("schema"):
            schema = stated
            config.pop("responseFormat", None)
    if not schema:
        return None
    if config.get("responseMimeType") == "application/json":
        del config["responseMimeType"]
    return OutputFormat(schema)


def _thinking_options(thinking: dict[str, Json]) -> dict[str, Json]:
    """A level has its like in other APIs, and a budget has none. Showing thoughts does not change the answer."""
    options: dict[str, Json] = {}
    if "thinkingLevel" in thinking:
        options["reasoning_effort"] = str(thinking["thinkingLevel"]).lower()
    if "thinkingBudget" in thinking:
        options["thinkingConfig"] = thinking
    return options


def _choice_options(calling: dict[str, Json], tools: list[ToolOffer]) -> dict[str, Json]:
    mode = str(calling.get("mode")).upper()
    allowed = list_of(calling.get("allowedFunctionNames"))
    if mode == "NONE":
        return {"tool_choice": "none"}
    if mode == "ANY" and len(allowed) == 1:
        return {"tool_choice": {"type": "tool", "name": allowed[0]}}
    options: dict[str, Json] = {}
    if mode == "ANY":
        options["tool_choice"] = "required"
    if allowed and any(tool.name not in allowed for tool in tools):
        options["allowedFunctionNames"] = allowed
    return options


def read_request(body: dict[str, Json], history: list[Json]) -> AgentRequest:
    """Options that no other API has keep their names, so that each is refused by it. Raises Invalid."""
    fields = fields_of(body)
    config = fields_of(fields.get("generationConfig"))
    if config.pop("candidateCount", 1) not in (0, 1):
        raise Invalid("the gateway gives one reply, so `candidateCount` must be 1")
    tools, hosted_tools = _read_tools(fields.get("tools"))
    prompt = Prompt(read_instructions(fields.get("systemInstruction")), tools, _take_output(config))
    tool_config = fields_of(fields.get("toolConfig"))
    options = without(fields, *_NOT_OPTIONS)
    options |= _thinking_options(fields_of(config.pop("thinkingConfig", None)))
    options |= _choice_options(fields_of(tool_config.pop("functionCallingConfig", None)), tools)
    if "logprobs" in config:
        options["top_logprobs"] = config.pop("logprobs")
    if config.pop("responseLogprobs", False):
        options["logprobs"] = True
    options |= config | tool_config
    options = {key: value for key, value in options.items() if (key, value) not in _DEFAULTS}
    return AgentRequest(prompt, read_contents(history), options, hosted_tools)
