"""The requests that the studio writes: options in any API's spelling, their fields, and the last changes."""

from studio.domain.problems import Invalid
from studio.domain.values import Json, brief
from studio.wire.accepted import LEVELS, NO_SIGNATURE, accepted_by, is_before_gemini_3
from studio.wire.google.spelling import as_response_schema, camel, camel_throughout, fields_of, list_of, parts_of
from studio.wire.values import Prompt

_GENERATION = (
    *("temperature", "top_p", "top_k", "max_output_tokens", "stop_sequences", "seed"),
    *("presence_penalty", "frequency_penalty", "response_logprobs", "thinking_config", "response_modalities"),
    *("media_resolution", "image_config", "speech_config", "audio_timestamp", "enable_enhanced_civic_answers"),
)
_TOP_LEVEL = ("safety_settings", "cached_content", "labels", "service_tier", "continuation_token")
# They have no field of their own. `write_fields` turns them into others, once it has them all.
_RESOLVED_LATER = ("threshold", "structured_outputs", "reasoning_effort")
PLACES = {
    **{name: f"generationConfig.{camel(name)}" for name in _GENERATION},
    **{name: camel(name) for name in (*_TOP_LEVEL, *_RESOLVED_LATER)},
    "max_tokens": "generationConfig.maxOutputTokens",
    "max_completion_tokens": "generationConfig.maxOutputTokens",
    "stop": "generationConfig.stopSequences",
    "logprobs": "generationConfig.responseLogprobs",
    "top_logprobs": "generationConfig.logprobs",
    "retrieval_config": "toolConfig.retrievalConfig",
    "tool_choice": "toolConfig.functionCallingConfig",
}
_VERTEX_HEADERS = {
    "shared_request_type": "X-Vertex-AI-LLM-Shared-Request-Type",
    "request_type": "X-Vertex-AI-LLM-Request-Type",
}
_ASK_FOR_THE_DEFAULT = (
    ("parallel_tool_calls", True),
    ("candidate_count", 1),
    ("service_tier", "auto"),
    ("service_tier", "default"),
    ("reasoning", "provider-default"),
)
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY", "any": "ANY"}
_HARMS = ("HATE_SPEECH", "DANGEROUS_CONTENT", "HARASSMENT", "SEXUALLY_EXPLICIT")
# The budgets are those of Google's own compatible endpoint.
_THINKING_BUDGETS = {"none": 0, "minimal": 1024, "low": 1024, "medium": 8192, "high": 24576}
_LEAST_BUDGET = 128


def forced_call(name: str) -> Json:
    return {"mode": "ANY", "allowedFunctionNames": [name]}


def _calling_config(choice: Json) -> Json:
    kind = choice
    if isinstance(choice, dict):
        fields = camel_throughout(choice)
        function = fields.get("function")
        if isinstance(function, dict):
            fields = function
        if name := fields.get("toolName") or fields.get("name"):
            return forced_call(name)
        kind = fields.get("type")
    if str(kind) not in _MODES:
        raise Invalid(f"`toolChoice` should be auto, none, required or a tool; got {brief(choice)}")
    return {"mode": _MODES[kind]}


def _spelt(name: str, value: Json) -> Json:
    if name == "labels":
        return value
    if name == "tool_choice":
        return _calling_config(value)
    if name in ("stop", "stop_sequences"):
        return list_of(value)
    if name == "reasoning_effort" and value not in LEVELS:
        raise Invalid(f"for Gemini, `reasoningEffort` should be one of {', '.join(LEVELS)}")
    if name == "thinking_config" and not isinstance(value, dict):
        raise Invalid("`thinkingConfig` should be a mapping")
    return camel_throughout(value)


def write_option(name: str, value: Json) -> dict[str, Json] | None:
    """None for an option that the API does not have. Raises Invalid."""
    # How arguments are streamed has no effect on the reply.
    if (name, value) in _ASK_FOR_THE_DEFAULT or name == "stream_function_call_arguments":
        return {}
    if name == "candidate_count":
        raise Invalid("the studio takes one reply, so `candidateCount` must be 1")
    if name in _VERTEX_HEADERS:
        raise Invalid(f"`{camel(name)}` is a header. Put {_VERTEX_HEADERS[name]} in the provider's `headers`")
    if name == "reasoning":
        name = "reasoning_effort"
    if name == "logprobs" and type(value) is int:
        return {"generationConfig": {"responseLogprobs": True, "logprobs": value}}
    if name not in PLACES:
        return None
    holder, _, key = PLACES[name].rpartition(".")
    fields = {key: _spelt(name, value)}
    return {holder: fields} if holder else fields


def _thinking(effort: str, model: str, stated: dict[str, Json]) -> dict[str, Json]:
    if stated.keys() & {"thinkingBudget", "thinkingLevel"}:
        return stated
    if is_before_gemini_3(model):
        return stated | {"thinkingBudget": _THINKING_BUDGETS.get(effort, _THINKING_BUDGETS["high"])}
    return stated | {"thinkingLevel": "minimal" if effort == "none" else effort}


def fit_thinking(body: dict[str, Json], model: str) -> None:
    """Gives a request the nearest thinking that its model has."""
    accepted = accepted_by("google", model)
    config = body.get("generationConfig", {})
    thinking = config.get("thinkingConfig", {})
    level = str(thinking.get("thinkingLevel", "")).lower()
    if accepted.levels == ():
        config.pop("thinkingConfig", None)
    elif level in LEVELS and accepted.is_before_gemini_3:
        del thinking["thinkingLevel"]
        thinking.setdefault("thinkingBudget", _THINKING_BUDGETS[accepted.nearest_level(level)])
    elif level in LEVELS and accepted.nearest_level(level) != level:
        thinking["thinkingLevel"] = accepted.nearest_level(level)
    elif (
        thinking.get("thinkingBudget") == 0 and accepted.is_before_gemini_3 and accepted.nearest_level("none") != "none"
    ):
        thinking["thinkingBudget"] = _LEAST_BUDGET


def check_thinking(options: dict[str, Json], model: str) -> None:
    """Raises Invalid if the options ask a model to think that cannot."""
    if accepted_by("google", model).levels != ():
        return
    message = f"`{model}` does not reason, so leave this option out"
    if options.get("reasoningEffort", "none") != "none":
        raise Invalid(message, "reasoningEffort")
    if any(options.get("generationConfig", {}).get("thinkingConfig", {}).values()):
        raise Invalid(message, "generationConfig.thinkingConfig")


def _generation_config(fields: dict[str, Json], prompt: Prompt) -> dict[str, Json]:
    config = fields_of(fields.get("generationConfig"))
    if effort := fields.get("reasoningEffort"):
        config["thinkingConfig"] = _thinking(effort, fields["model"], config.get("thinkingConfig", {}))
    if prompt.output:
        config.pop("responseSchema", None)
        config.pop("responseFormat", None)
        config["responseMimeType"] = "application/json"
        if fields.get("structuredOutputs", True):
            config["responseJsonSchema"] = as_response_schema(prompt.output.schema)
    return config


def _tool_config(fields: dict[str, Json], prompt: Prompt) -> dict[str, Json]:
    if not prompt.tools:
        return {}  # The API refuses one without tools.
    config = fields_of(fields.get("toolConfig"))
    mode = config.get("functionCallingConfig", {}).get("mode", "AUTO")
    if mode == "AUTO" and any(tool.strict for tool in prompt.tools):
        config["functionCallingConfig"] = {"mode": "VALIDATED"}
    return config


def write_fields(options: dict[str, Json], prompt: Prompt) -> dict[str, Json]:
    """All of a request but its contents."""
    fields = fields_of(options)
    fields["generationConfig"] = _generation_config(fields, prompt)
    fields["toolConfig"] = _tool_config(fields, prompt)
    if threshold := fields.get("threshold"):
        settings = [{"category": f"HARM_CATEGORY_{harm}", "threshold": threshold} for harm in _HARMS]
        fields.setdefault("safetySettings", settings)
    for name in _RESOLVED_LATER:
        fields.pop(camel(name), None)
    if prompt.instructions:
        fields["systemInstruction"] = {"parts": [{"text": prompt.instructions}]}
    if prompt.tools:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in prompt.tools
        ]
        fields["tools"] = [{"functionDeclarations": declarations}]
    return {key: value for key, value in fields.items() if value != {}}


def _sign_first_call(parts: list[Json]) -> None:
    """Gemini 3 refuses a step whose first call has no signature."""
    calls = [part for part in parts if "functionCall" in part]
    if calls:
        calls[0].setdefault("thoughtSignature", NO_SIGNATURE)


def _move_files_out_of_results(parts: list[Json]) -> None:
    """Earlier models take files only beside the results."""
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    for result in results:
        parts += result.pop("parts", [])


def finish_request(request: dict[str, Json]) -> None:
    """Changes it in place. Its `model` was there for the hash alone, since the address names that."""
    is_earlier_model = is_before_gemini_3(request.pop("model"))
    instructions = []
    contents = []
    for content in request["contents"]:
        if content["role"] == "system":
            instructions += content["parts"]
            continue
        contents.append(content)
        if is_earlier_model:
            _move_files_out_of_results(content["parts"])
        else:
            _sign_first_call(content["parts"])
    if instructions:
        request["systemInstruction"] = {"parts": parts_of(request.get("systemInstruction")) + instructions}
    request["contents"] = contents or [{"role": "user", "parts": [{"text": ""}]}]
