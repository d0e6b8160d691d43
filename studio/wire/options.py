"""Model options, spelt as Mastra, the AI SDK or an API spells them, put into one provider's own spelling.

An option reaches the provider or is refused by name.
"""

import re
from collections.abc import Iterable, Iterator

from pydantic.alias_generators import to_camel

from studio.domain.problems import Invalid, KeyPath
from studio.domain.providers import Provider, Route
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.wire.registry import WIRES
from studio.wire.values import Prompt, tool_field

_KNOWN_OPTIONS = {name: None for wire in WIRES.values() for name in wire.option_places}
# Hosted providers whose options are known. Any other server gets the rest of its `providerOptions` as written.
_EXTRA_PLACES = {
    "openai": {},
    "ollama": {"reasoning": "reasoning"},
    "anthropic": {"thinking": "thinking"},
    "google": {
        "thinking_config": "extra_body.google.thinking_config",
        "cached_content": "extra_body.google.cached_content",
        "extra_body": "extra_body",
    },
}
_ONLY_OPENAIS = (
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
)
_IGNORED_BY = {
    "openai": {"top_k"},
    "google": {"top_k", *_ONLY_OPENAIS},
    "ollama": {"top_k", "logit_bias", "tool_choice", "user"},
    "anthropic": {
        *("seed", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"),
        *("reasoning_effort", "service_tier", "store", "user", "metadata"),
        *("strict_json_schema", "verbosity", "text_verbosity", *_ONLY_OPENAIS),
    },
}
_USE_ITS_OWN_API = "To use its own API, take `api: chat` out of its entry in studio.yaml"
_REMEDIES = {
    "anthropic": _USE_ITS_OWN_API,
    "google": _USE_ITS_OWN_API,
    "ollama": "Set it with PARAMETER in a Modelfile or, for the context's length, with OLLAMA_CONTEXT_LENGTH",
}
_SET_BY_THE_STUDIO = {
    *("model", "messages", "input", "instructions", "tools", "stream", "stream_options"),
    *("response_format", "n", "previous_response_id"),
}
_OLLAMA_PORT = ":11434/"
_WITH_LISTS_OF_SETTINGS = ("context_management", "fallbacks")
_WITH_USERS_OWN_KEYS = ("metadata", "logit_bias")


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()


def _snake_keys(value: Json, in_lists: bool = False) -> Json:
    if isinstance(value, list) and in_lists:
        return [_snake_keys(each, in_lists) for each in value]
    if not isinstance(value, dict):
        return value
    return {_snake(key): _snake_keys(child, in_lists) for key, child in value.items()}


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


def _places(fields: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    for key, value in fields.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict) and key not in _WITH_USERS_OWN_KEYS:
            yield from _places(value, f"{prefix}{key}.")


class _GatheredOptions:
    """The options of one request, as they are gathered."""

    def __init__(self, provider: Provider) -> None:
        self.fields: dict[str, Json] = {}
        self.paths: dict[str, KeyPath] = {}
        """For each field, by its dotted place: the option that set it."""
        self._provider = provider
        self._wire = WIRES[provider.spec.api]
        self._is_openais_api = self._wire.vendor == "openai"
        self._vendor = "ollama" if _OLLAMA_PORT in provider.url else provider.name

    def add(self, path: KeyPath, value: Json) -> None:
        """`path` leads to the option in the user's file, and ends in its name."""
        before = dict(_places(self.fields))
        self._add(path, value)
        for place, now in _places(self.fields):
            if place not in before or (now != before[place] and not isinstance(now, dict)):
                self.paths[place] = path

    def _add(self, path: KeyPath, value: Json) -> None:
        key = str(path[-1])
        name = _snake(key)
        is_never_stored = name == "store" and value is False and "store" not in self._wire.option_places
        if value is None or is_never_stored:
            return
        if name in _SET_BY_THE_STUDIO:
            raise Invalid(f"the option `{key}` is not allowed: the studio sets it", *path)
        is_for_this_provider = "providerOptions" in path
        if self._is_openais_api and name == "reasoning" and isinstance(value, str) and not is_for_this_provider:
            name = "reasoning_effort"
        if self._is_openais_api and name in _IGNORED_BY.get(self._vendor, ()) and value != "auto":
            raise self._not_taken(path)
        try:
            fields = self._wire.write_option(name, value)
        except Invalid as error:
            raise Invalid(str(error), *path) from None
        if fields is None:
            self._place(path, name, value)
        else:
            self.fields = _merged(self.fields, fields)

    def _place(self, path: KeyPath, name: str, value: Json) -> None:
        key = str(path[-1])
        is_for_this_provider = "providerOptions" in path
        extras = _EXTRA_PLACES.get(self._vendor, {}) if is_for_this_provider and self._is_openais_api else {}
        place = extras.get(name) or self._wire.option_places.get(name)
        takes_any = is_for_this_provider and self._vendor not in _EXTRA_PLACES and name != "store"
        if place is None and takes_any:
            self.fields[name] = value if key == name else _snake_keys(value)
            return
        if place is None and (name in _KNOWN_OPTIONS or (is_for_this_provider and self._remedy)):
            raise self._not_taken(path)
        if place is None:
            raise Invalid(f"unknown option `{key}`. {suggest(key, map(to_camel, (*_KNOWN_OPTIONS, *extras)))}", *path)
        if self._is_openais_api and self._is_openai():
            if place == "max_tokens" and key != place:
                place = "max_completion_tokens"
            elif place == "logprobs" and type(value) is int:
                self.fields["top_logprobs"] = value
                value = True
        self._put(place.split("."), self._spelt(name, value))

    @property
    def _remedy(self) -> str | None:
        """For an option that a vendor's compatible endpoint would ignore."""
        return _REMEDIES.get(self._vendor) if self._is_openais_api else None

    def _not_taken(self, path: KeyPath) -> Invalid:
        message = f"`{self._provider.name}` does not take the option `{path[-1]}` through the {self._wire.title} API"
        if self._remedy:
            message += f". {self._remedy}"
        elif "providerOptions" not in path:
            message += ". Move it under `providerOptions`, for a provider that does"
        return Invalid(message, *path)

    def _is_openai(self) -> bool:
        return self._provider.name == "openai" or ".azure." in self._provider.url

    def _spelt(self, name: str, value: Json) -> Json:
        if name in _WITH_USERS_OWN_KEYS:
            return value
        value = _snake_keys(value, in_lists=name in _WITH_LISTS_OF_SETTINGS)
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


def check_strict_tools(provider: Provider, prompt: Prompt) -> None:
    """Raises Invalid, with the tool's field as its path, if the provider would ignore its `strict`."""
    for index, tool in enumerate(prompt.tools):
        if tool.strict and provider.name == "anthropic" and provider.spec.api == "chat":
            message = f"`anthropic` ignores `strict` through the Chat Completions API. {_USE_ITS_OWN_API}"
            raise Invalid(message, tool_field(index))


def _gathered(written: dict[str, Json], provider: Provider, known_providers: Iterable[str]) -> _GatheredOptions:
    options = _GatheredOptions(provider)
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
    return options


def wire_options(written: dict[str, Json], provider: Provider, known_providers: Iterable[str]) -> dict[str, Json]:
    """The fields of a request to `provider`. Raises Invalid."""
    return _gathered(written, provider, known_providers).fields


def add_options(route: Route, written: dict[str, Json], known_providers: Iterable[str]) -> dict[str, KeyPath]:
    """Each replaces the same option of the route. Gives the path of the option that set each field. Raises Invalid."""
    options = _gathered(written, route.provider, known_providers)
    places = WIRES[route.provider.spec.api].option_places.values()
    holders = {place.partition(".")[0] for place in places if "." in place}
    for key, value in options.fields.items():
        earlier = route.options.get(key)
        is_shared = key in holders and isinstance(earlier, dict) and isinstance(value, dict)
        route.options[key] = {**route.options[key], **value} if is_shared else value
    return options.paths
