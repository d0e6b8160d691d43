"""The generateContent API, with the reading of an agent's own requests into terms that every API shares."""

import re
from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import quote

import msgspec

from studio.domain.messages import Message
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, encode, without
from studio.wire.accepted import is_before_gemini_3
from studio.wire.base import Address, Wire
from studio.wire.google import replies, requests
from studio.wire.google.contents import read_contents, read_instructions, with_steady_ids, write_content, write_result
from studio.wire.google.spelling import as_json_schema, fields_of, list_of, parts_of
from studio.wire.values import AgentRequest, OutputFormat, Prompt, Reply, ToolOffer, token_count

_NOT_OPTIONS = ("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig")
_DEFAULTS: tuple[tuple[str, Json], ...] = (
    ("responseModalities", ["TEXT"]),
    ("responseMimeType", "text/plain"),
    ("serviceTier", "standard"),
    ("safetySettings", []),
    ("labels", {}),
)

_STREAM = ":streamGenerateContent"
_NAME_A_TOOL = ("functionCall", "functionResponse")
_ADDRESS = re.compile(r".*/(?P<resource>(models|tunedModels)/[^/]+)(?P<method>:\w+)")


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


def _read_request(body: dict[str, Json], history: list[Json]) -> AgentRequest:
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


def _resource(model: str) -> str:
    return model if model.startswith(("models/", "tunedModels/")) else f"models/{model}"


def _path(model: str, method: str) -> str:
    return f"/{quote(_resource(model), safe='/@')}{method}"


class GenerateContent(Wire):
    """Its `path` and `side_paths` follow the name of a model."""

    api = "gemini"
    title = "generateContent"
    path = ":generateContent"
    side_paths = (":countTokens", ":embedContent", ":batchEmbedContents")
    vendor = "google"
    address_variables: ClassVar = {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"}
    key_header = "x-goog-api-key"
    refused_in_tool_names = re.compile(r"^(?=[^a-zA-Z_])|[^a-zA-Z0-9_.:-]")
    history_key = "contents"
    stream_fields: ClassVar = {}
    option_places: ClassVar = requests.PLACES

    def write_path(self, model: str, stream: bool) -> str:
        return _path(model, f"{_STREAM}?alt=sse" if stream else self.path)

    def takes_schema_with_tools(self, model: str) -> bool:
        return not is_before_gemini_3(model)

    def write_head(self, options: dict[str, Json], prompt: Prompt) -> tuple[dict[str, Json], list[Json]]:
        return requests.write_fields(options, prompt), []

    def write_message(self, message: Message, verbatim: bool) -> list[Json]:
        return write_content(message, verbatim)

    def write_results(self, results: list[Message]) -> list[Json]:
        return [{"role": "user", "parts": [write_result(result) for result in results]}]

    def finish_body(self, body: bytes) -> bytes:
        request = msgspec.json.decode(body)
        requests.finish_request(request)
        return encode(request)

    def fit_to_model(self, body: dict[str, Json], route: Route) -> None:
        requests.fit_thinking(body, route.name)

    def check_model(self, route: Route, prompt: Prompt) -> None:
        requests.check_thinking(route.options, route.name)

    def tool_names_in(self, body: dict[str, Json]) -> Iterator[tuple[Json, str | int]]:
        named = [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]
        for content in body["contents"]:
            named += [part[key] for part in content["parts"] for key in _NAME_A_TOOL if key in part]
        yield from ((each, "name") for each in named if "name" in each)
        allowed = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("allowedFunctionNames", ())
        yield from ((allowed, index) for index in range(len(allowed)))

    def write_option(self, name: str, value: Json) -> dict[str, Json] | None:
        return requests.write_option(name, value)

    def forced_tool(self, name: str) -> Json:
        return requests.forced_call(name)

    def read_reply(self, body: Json) -> Reply:
        return replies.read_reply(body)

    def read_side_reply(self, body: Json) -> Reply:
        inputs = token_count((body.get("usageMetadata") or {}).get("promptTokenCount"))
        if "totalTokens" in body:
            inputs = 0  # Counting is free.
        return Reply(Message("assistant", []), input_tokens=inputs, output_tokens=0)

    def stream_reader(self) -> replies.GeminiStreamReader:
        return replies.GeminiStreamReader()

    def read_address(self, path: str, data: bytes) -> Address | None:
        """Any version of the API will do. The provider's `baseUrl` decides which one is called."""
        match = _ADDRESS.fullmatch(path)
        if match is None:
            return None
        model = match["resource"].removeprefix("models/")
        method = match["method"]
        if method in self.side_paths:
            return Address(model, side_path=_path(model, method))
        if method in (self.path, _STREAM):
            return Address(model, streams=method == _STREAM)
        return None

    def with_model(self, body: dict[str, Json], model: str) -> dict[str, Json]:
        """Some clients repeat the model in the body."""
        if "model" not in body or _resource(str(body["model"])) == _resource(model):
            return body
        return {**body, "model": _resource(model)}

    def history_of(self, body: dict[str, Json], earlier: dict[str, list[Json]]) -> list[Json]:
        return with_steady_ids(list_of(body["contents"]), earlier)

    def remember(self, history: list[Json], reply: dict[str, Json]) -> dict[str, list[Json]]:
        """The ids of the reply's calls, which tell them from those that the agent makes up."""
        parts = [part for candidate in reply.get("candidates") or () for part in parts_of(candidate.get("content"))]
        ids = [part["functionCall"].get("id") for part in parts if "functionCall" in part]
        return {call_id: [] for call_id in ids if call_id}

    def read_messages(self, items: list[Json]) -> list[Message]:
        return read_contents(items)

    def read_request(self, body: dict[str, Json], history: list[Json]) -> AgentRequest:
        return _read_request(body, history)

    def write_reply(self, reply: Reply, model: str, number: int) -> dict[str, Json]:
        return replies.write_reply(reply, model, number)

    def write_stream(self, body: dict[str, Json]) -> bytes:
        return replies.write_stream(body)
