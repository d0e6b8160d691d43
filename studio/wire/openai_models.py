"""What OpenAI's models demand of a request, on Chat Completions and Responses alike."""

import re

from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.values import Json, without
from studio.wire.accepted import UNKNOWN, accepted_by
from studio.wire.closed_schemas import has_type, is_object, of_arguments, parts_of_schema, why_not_closed
from studio.wire.openai_shared import shaped
from studio.wire.values import OUTPUT, Prompt, tool_field

_HOSTS = re.compile(r"api\.openai\.com|\.openai\.azure\.com")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs")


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


def _can_always_be_given(schema: Json) -> bool:
    """A model that must give this property can still say that it has no value for it."""
    if not isinstance(schema, dict):
        return False
    return "default" in schema or has_type(schema, "null") or any(map(_can_always_be_given, schema.get("anyOf", ())))


def _why_not_strict(schema: Json) -> str | None:
    if why := why_not_closed(schema):
        return why
    for _, part in parts_of_schema(schema):
        for name, inner in part.get("properties", {}).items():
            if name not in part.get("required", ()) and not _can_always_be_given(inner):
                return f"`{name}` is optional, and has neither a `default` nor the type `null`"
    return None


def close_if_strict(holder: dict[str, Json], key: str) -> None:
    """Changes the schema at `key` of a function or an output format, unless it would lose its meaning."""
    if not holder.get("strict"):
        return
    if _why_not_strict(of_arguments(holder[key]) if key == "parameters" else holder[key]):
        return
    for _, part in list(parts_of_schema(holder[key])):
        if is_object(part):
            part["required"] = list(dict.fromkeys([*part.get("required", ()), *part.setdefault("properties", {})]))
            part["additionalProperties"] = False
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
            part.pop("discriminator", None)
        if "default" in part and part["default"] is None:
            del part["default"]


def check_openai_model(route: Route, prompt: Prompt, field: str, *, asks_to_reason: bool) -> None:
    """As `Wire.check_model`. `field` is where the API has the level of reasoning."""
    if asks_to_reason and accepted_by("openai", route.name).levels == ():
        raise Invalid(f"`{route.name}` does not reason, so leave this option out", field)
    if not is_openais(route):
        return
    _, prompt = shaped(route.options, prompt)
    for index, tool in enumerate(prompt.tools):
        if tool.strict and (why := _why_not_strict(of_arguments(tool.parameters))):
            raise Invalid(f"OpenAI cannot hold `{tool.name}` to a strict schema: {why}", tool_field(index))
    if prompt.output and prompt.output.strict and (why := _why_not_strict(prompt.output.schema)):
        raise Invalid(f"OpenAI cannot hold the output to a strict schema: {why}", OUTPUT)
