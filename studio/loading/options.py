"""Model options, spelt as Mastra, the AI SDK or the wire spell them, put into one provider's wire spelling.

An option reaches the provider or is refused by name.
"""

import re
from collections.abc import Iterable

from pydantic.alias_generators import to_camel

from studio.domain.problems import Invalid, KeyPath
from studio.domain.providers import Provider
from studio.domain.text import suggest
from studio.domain.values import Json

_SAME_ON_BOTH = (
    "temperature top_p tool_choice parallel_tool_calls service_tier user metadata top_logprobs "
    "prompt_cache_key prompt_cache_retention safety_identifier"
)
_CHAT_ONLY = "seed presence_penalty frequency_penalty logit_bias logprobs top_k stop store"
_RESPONSES_ONLY = "reasoning text include truncation max_tool_calls"
# A name in snake case, and its dotted place in a Chat Completions and in a Responses request.
_PLACES: dict[str, tuple[str | None, str | None]] = {
    **{name: (name, name) for name in _SAME_ON_BOTH.split()},
    **{name: (name, None) for name in _CHAT_ONLY.split()},
    **{name: (None, name) for name in _RESPONSES_ONLY.split()},
    "max_output_tokens": ("max_tokens", "max_output_tokens"),
    "max_tokens": ("max_tokens", "max_output_tokens"),
    "max_completion_tokens": ("max_completion_tokens", "max_output_tokens"),
    "stop_sequences": ("stop", None),
    "reasoning_effort": ("reasoning_effort", "reasoning.effort"),
    "reasoning_summary": (None, "reasoning.summary"),
    "verbosity": ("verbosity", "text.verbosity"),
    "text_verbosity": ("verbosity", "text.verbosity"),
}
# Hosted providers whose options are known. Any other server gets the rest of its `providerOptions` as written.
_EXTRAS = {
    "openai": {},
    "anthropic": {"thinking": "thinking"},
    "google": {
        "thinking_config": "extra_body.google.thinking_config",
        "cached_content": "extra_body.google.cached_content",
        "extra_body": "extra_body",
    },
}
_IGNORED_BY = {
    "openai": "top_k",
    "google": "top_k",
    "ollama": "top_k logit_bias tool_choice user",
    "anthropic": "seed presence_penalty frequency_penalty logit_bias logprobs top_logprobs reasoning_effort "
    "service_tier store user metadata",
}
_STUDIOS_OWN = "model messages input instructions tools stream stream_options response_format n previous_response_id"
_USERS_OWN_KEYS = ("metadata", "logit_bias")


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()


def _snake_keys(value: Json) -> Json:
    return {_snake(key): _snake_keys(child) for key, child in value.items()} if isinstance(value, dict) else value


def _mapping(value: Json, path: KeyPath) -> dict[str, Json]:
    if not isinstance(value, dict | None):
        raise Invalid(f"`{path[-1]}` should be a mapping", *path)
    return value or {}


def _tool_choice(value: Json, is_chat: bool) -> Json:
    if not isinstance(value, dict):
        return value
    name = value.get("tool_name") or value.get("name") or _mapping(value.get("function"), ("function",)).get("name")
    if not name:
        return value
    return {"type": "function", "function": {"name": name}} if is_chat else {"type": "function", "name": name}


def _put(body: dict[str, Json], keys: list[str], value: Json) -> None:
    for key in keys[:-1]:
        body[key] = dict(body[key]) if isinstance(body.get(key), dict) else {}
        body = body[key]
    previous = body.get(keys[-1])
    body[keys[-1]] = previous | value if isinstance(previous, dict) and isinstance(value, dict) else value


def _add(body: dict[str, Json], provider: Provider, path: KeyPath, value: Json) -> None:
    key = str(path[-1])
    name, is_chat, is_for_this_provider = _snake(key), provider.spec.api == "chat", "providerOptions" in path
    if value is None or (name == "store" and value is False and not is_chat):
        return
    if name in _STUDIOS_OWN.split():
        raise Invalid(f"the option `{key}` is not allowed: the studio sets it", *path)
    extras = _EXTRAS.get(provider.name, {}) if is_for_this_provider else {}
    place = extras.get(name) or _PLACES.get(name, (None, None))[not is_chat]
    if place is None and is_for_this_provider and provider.name not in _EXTRAS and name != "store":
        body[name] = value if key == name else _snake_keys(value)
        return
    if place is None and name not in _PLACES:
        raise Invalid(f"unknown option `{key}`. {suggest(key, map(to_camel, (*_PLACES, *extras)))}", *path)
    if place is None or (name in _IGNORED_BY.get(provider.name, "").split() and value != "auto"):
        api = "Chat Completions" if is_chat else "Responses"
        hint = "" if is_for_this_provider else ". Move it under `providerOptions`, for a provider that does"
        raise Invalid(f"`{provider.name}` does not take the option `{key}` through the {api} API{hint}", *path)
    if place == "max_tokens" and key != place and (provider.name == "openai" or ".azure." in provider.url):
        place = "max_completion_tokens"
    value = value if name in _USERS_OWN_KEYS else _snake_keys(value)
    _put(body, place.split("."), _tool_choice(value, is_chat) if name == "tool_choice" else value)


def wire_options(options: dict[str, Json], provider: Provider, known_providers: Iterable[str]) -> dict[str, Json]:
    body: dict[str, Json] = {}
    for key, value in options.items():
        if _snake(key) == "model_settings":
            for name, setting in _mapping(value, (key,)).items():
                _add(body, provider, (key, name), setting)
        elif _snake(key) not in ("provider_options", "max_steps"):
            _add(body, provider, (key,), value)
    for spelling in ("providerOptions", "provider_options"):
        for name, own in _mapping(options.get(spelling), (spelling,)).items():
            if name not in known_providers:
                raise Invalid(f"unknown provider `{name}`. {suggest(name, known_providers)}", spelling, name)
            if name == provider.name:
                for key, value in _mapping(own, (spelling, name)).items():
                    _add(body, provider, ("providerOptions", name, key), value)
    return body
