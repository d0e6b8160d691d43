"""Finds the setting, in the user's files, that a provider's refusal is about."""

import re
from contextlib import suppress

from studio.domain.providers import Route, Setting
from studio.domain.values import decode
from studio.wire.errors import describe_error, error_in
from studio.wire.values import OUTPUT, tool_field

_OPENING_PATH = re.compile(r"[*\s]*(\w+(?:[.\[][\w.\[\]$-]+)?):")
_TOOL = re.compile(r"(?:function_?declarations|tools)[.\[](\d+)", re.IGNORECASE)
_OUTPUT = re.compile(r"(?i)response_format|(text|output_config)\.format|output_format|response_?(json_?)?schema")
_HISTORY = re.compile(r"(\w+Request\.)?(messages|input|contents)\b")
# In a sentence these name an option only in quotes.
_PLAIN_WORDS = ("user", "stop", "include", "store", "text", "type", "mode", "context", "summary", "name", "model")
# The fields that some options become only when the request is written.
_SENT_AS = {
    "reasoningEffort": ("thinkingLevel", "thinkingBudget"),
    "threshold": ("safetySettings",),
    "max_output_tokens": ("max_tokens",),
    "max_tokens": ("max_completion_tokens",),
    "anthropic_beta": ("anthropic-beta",),
}


def _pattern(name: str) -> str:
    """Providers write `thinkingLevel` as `thinking_level` or as "Thinking level" too."""
    if name in _PLAIN_WORDS:
        return rf"""(?<=['"`]){name}(?=['"`])"""
    words = re.split(r"_|(?<=[a-z])(?=[A-Z])", name)
    return rf"\b{'[_ ]?'.join(map(re.escape, words))}\b"


def _named_in(text: str, route: Route) -> Setting | None:
    if tools := _TOOL.findall(text):
        return route.settings.get(tool_field(int(tools[-1])))
    if _OUTPUT.search(text):
        return route.settings.get(OUTPUT)
    mentions = []
    for field in route.settings:
        for name in {field, field.rpartition(".")[2], *_SENT_AS.get(field, ())}:
            if match := re.search(_pattern(name), text, re.IGNORECASE):
                mentions.append((match.start(), -match.end(), field))
    return route.settings[min(mentions)[2]] if mentions else None


def refused_setting(route: Route, body: str) -> Setting | None:
    """A field that the error points at counts alone, since its words may quote anything."""
    said = describe_error(body)
    field = None
    with suppress(ValueError):
        field = (error_in(decode(body)) or {}).get("param")
    if not field and (opening := _OPENING_PATH.match(said)) and _HISTORY.match(opening[1]):
        return None
    return _named_in(f"`{field}`" if field else said, route)
