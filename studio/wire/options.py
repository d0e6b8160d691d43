"""Model options, spelt as Mastra, the AI SDK or an API spells them, put into one provider's own spelling.

An option reaches the provider or is refused by name.
"""

import re
from collections.abc import Iterable

from pydantic.alias_generators import to_camel

from studio.domain.problems import Invalid, KeyPath
from studio.domain.providers import Provider
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.wire.registry import WIRES

_KNOWN_OPTIONS = {name: None for wire in WIRES.values() for name in wire.option_places}
# Hosted providers whose options are known. Any other server gets the rest of its `providerOptions` as written.
_EXTRA_PLACES = {
    "openai": {},
    "anthropic": {"thinking": "thinking"},
    "google": {
        "thinking_config": "extra_body.google.thinking_config",
        "cached_content": "extra_body.google.cached_content",
        "extra_body": "extra_body",
    },
}
_IGNORED_BY = {
    "openai": {"top_k"},
    "google": {"top_k"},
    "ollama": {"top_k", "logit_bias", "tool_choice", "user"},
    "anthropic": {
        *("seed", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"),
        *("reasoning_effort", "service_tier", "store", "user", "metadata"),
    },
}
_SET_BY_THE_STUDIO = {
    *("model", "messages", "input", "instructions", "tools", "stream", "stream_options"),
    *("response_format", "n", "previous_response_id"),
}
_WITH_USERS_OWN_KEYS = ("metadata", "logit_bias")


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()


def _snake_keys(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return {_snake(key): _snake_keys(child) for key, child in value.items()}


def _mapping(value: Json, path: KeyPath) -> dict[str, Json]:
    if not isinstance(value, dict | None):
        raise Invalid(f"`{path[-1]}` should be a mapping", *path)
    return value or {}


def _forced_tool_name(choice: Json) -> Json:
    if not isinstance(choice, dict):
        return None
    return choice.get("tool_name") or choice.get("name") or _mapping(choice.get("function"), ("function",)).get("name")


def _merged(base: Json, more: Json) -> Json:
    if not isinstance(base, dict) or not isinstance(more, dict):
        return more
    return base | {key: _merged(base.get(key), value) for key, value in more.items()}


class _Options:
    """The options of one request, as they are gathered."""

    def __init__(self, provider: Provider) -> None:
        self.fields: dict[str, Json] = {}
        self._provider = provider
        self._wire = WIRES[provider.spec.api]

    def add(self, path: KeyPath, value: Json) -> None:
        """`path` leads to the option in the user's file, and ends in its name."""
        key = str(path[-1])
        name = _snake(key)
        is_never_stored = name == "store" and value is False and "store" not in self._wire.option_places
        if value is None or is_never_stored:
            return
        if name in _SET_BY_THE_STUDIO:
            raise Invalid(f"the option `{key}` is not allowed: the studio sets it", *path)
        try:
            fields = self._wire.write_option(name, value)
        except Invalid as error:
            raise Invalid(str(error), *path) from None
        if fields is not None:
            self.fields = _merged(self.fields, fields)
            return
        is_for_this_provider = "providerOptions" in path
        is_openais_api = self._wire.vendor == "openai"
        extras = _EXTRA_PLACES.get(self._provider.name, {}) if is_for_this_provider and is_openais_api else {}
        place = extras.get(name) or self._wire.option_places.get(name)
        takes_any = is_for_this_provider and self._provider.name not in _EXTRA_PLACES and name != "store"
        if place is None and takes_any:
            self.fields[name] = value if key == name else _snake_keys(value)
            return
        if place is None and name not in _KNOWN_OPTIONS:
            raise Invalid(f"unknown option `{key}`. {suggest(key, map(to_camel, (*_KNOWN_OPTIONS, *extras)))}", *path)
        is_ignored = is_openais_api and name in _IGNORED_BY.get(self._provider.name, ()) and value != "auto"
        if place is None or is_ignored:
            message = f"`{self._provider.name}` does not take the option `{key}` through the {self._wire.title} API"
            if not is_for_this_provider:
                message += ". Move it under `providerOptions`, for a provider that does"
            raise Invalid(message, *path)
        if place == "max_tokens" and key != place and is_openais_api and self._is_openai():
            place = "max_completion_tokens"
        self._put(place.split("."), self._spelt(name, value))

    def _is_openai(self) -> bool:
        return self._provider.name == "openai" or ".azure." in self._provider.url

    def _spelt(self, name: str, value: Json) -> Json:
        if name in _WITH_USERS_OWN_KEYS:
            return value
        value = _snake_keys(value)
        if name == "tool_choice" and (tool := _forced_tool_name(value)):
            return self._wire.forced_tool(tool)
        return value

    def _put(self, keys: list[str], value: Json) -> None:
        """Mappings on the way are copied, since they may be the user's own values."""
        holder = self.fields
        for key in keys[:-1]:
            inner = holder.get(key)
            holder[key] = dict(inner) if isinstance(inner, dict) else {}
            holder = holder[key]
        previous = holder.get(keys[-1])
        if isinstance(previous, dict) and isinstance(value, dict):
            value = previous | value
        holder[keys[-1]] = value


def _sections_for(provider: Provider) -> tuple[str, ...]:
    """The parts of `providerOptions` that reach a provider. A vendor's own API takes that vendor's, at any address."""
    vendor = WIRES[provider.spec.api].vendor
    return (provider.name,) if vendor == "openai" else (provider.name, vendor)


def wire_options(written: dict[str, Json], provider: Provider, known_providers: Iterable[str]) -> dict[str, Json]:
    """The fields of a request to `provider`. Raises Invalid."""
    options = _Options(provider)
    for key, value in written.items():
        if _snake(key) == "model_settings":
            for name, setting in _mapping(value, (key,)).items():
                options.add((key, name), setting)
        elif _snake(key) not in ("provider_options", "max_steps"):
            options.add((key,), value)
    for spelling in ("providerOptions", "provider_options"):
        for name, own in _mapping(written.get(spelling), (spelling,)).items():
            if name not in known_providers:
                raise Invalid(f"unknown provider `{name}`. {suggest(name, known_providers)}", spelling, name)
            if name in _sections_for(provider):
                for key, value in _mapping(own, (spelling, name)).items():
                    options.add(("providerOptions", name, key), value)
    return options.fields
