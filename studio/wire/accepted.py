"""What each model accepts. Nothing else in the studio tells the vendors' models apart by name."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from studio.domain.values import Json

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
NO_SIGNATURE = "skip_thought_signature_validator"
"""What Google documents as the thought signature of a call that Gemini did not make."""


@dataclass(frozen=True)
class Accepted:
    """The defaults stand for a model that is not known, which is sent what the user wrote."""

    levels: tuple[str, ...] | None = None
    """Its levels of reasoning, from the lowest."""
    reasons_unasked: bool = False
    sampling: Literal["always", "unless reasoning", "never"] = "always"
    """When it takes `temperature` and the like."""
    max_tokens: int | None = None
    """The most that a request may ask for, on an API that demands a number."""
    forced_tool: bool = True
    schema: bool = True
    """It can be held to a schema, for its output or for a strict tool."""
    thinking_types: tuple[str, ...] | None = None
    levels_without_thinking: tuple[str, ...] | None = None
    """Where these are fewer than `levels`."""
    binds_thinking: bool = False
    """It refuses thinking that was signed under other tools, unless the request says to drop that."""
    is_before_gemini_3: bool = False
    """It thinks by a budget, signs no calls, and takes neither files in results nor a schema beside tools."""

    def nearest_level(self, level: Json) -> Json:
        """The lowest that it has from `level` up, or else its highest. A word that is no level stays as it is."""
        if not self.levels or level not in LEVELS:
            return level
        enough = LEVELS[LEVELS.index(level) :]
        return next((each for each in self.levels if each in enough), self.levels[-1])


def _span(lowest: str, highest: str) -> tuple[str, ...]:
    return LEVELS[LEVELS.index(lowest) : LEVELS.index(highest) + 1]


def _gpt(*levels: str, reasons_unasked: bool = True) -> Accepted:
    return Accepted(levels, reasons_unasked, "unless reasoning")


_CLAUDE = Accepted(sampling="unless reasoning", max_tokens=128_000)
_CLAUDE_3 = replace(_CLAUDE, levels=(), thinking_types=("disabled",), schema=False)
_CLAUDE_4 = replace(_CLAUDE, levels=(), thinking_types=("enabled", "disabled"), max_tokens=64_000)
_NEW_CLAUDE = replace(_CLAUDE, sampling="never")
_CLAUDE_4_7 = replace(_NEW_CLAUDE, levels=_span("low", "max"), thinking_types=("adaptive", "disabled"))
_CLAUDE_5 = replace(_CLAUDE_4_7, levels_without_thinking=_span("low", "high"))
_CLAUDE_5_1 = replace(_CLAUDE_5, thinking_types=("adaptive",), binds_thinking=True, forced_tool=False)
_ONLY_THAT_VERSION = r"(?![-.]?\d{1,2}\b)"

# For each vendor's API, by a pattern for the model's name. The first match counts.
_TABLE = {
    "openai": {
        r"^(ft:)?(gpt-[34]|chatgpt-4o|gpt-5-chat)": Accepted(levels=()),
        r"^(ft:)?(o[134]\b|codex-mini)": _gpt(*_span("low", "high")),
        r"^gpt-5\.[123]-chat": _gpt("medium"),
        r"^gpt-5-pro": _gpt("high"),
        r"^gpt-5\.[245]-pro": _gpt(*_span("medium", "xhigh")),
        r"^gpt-5\.1-codex-max": _gpt(*_span("low", "xhigh")),
        r"^gpt-5(\.1)?-codex": _gpt(*_span("low", "high")),
        r"^gpt-5(-|$)": _gpt(*_span("minimal", "high")),
        r"^gpt-5\.1\b": _gpt("none", *_span("low", "high"), reasons_unasked=False),
        r"^gpt-5\.[234]\b": _gpt("none", *_span("low", "xhigh"), reasons_unasked=False),
        r"^gpt-5\.5\b": _gpt("none", *_span("low", "xhigh")),
        r"^gpt-(5\.6|6-luna|6-sol|6\.1-terra)": _gpt("none", *_span("low", "max")),
        r"^gpt-(6(\.[23])?-astra|6\.[12]-sol)": _gpt(*_span("low", "max")),
        r"^gpt-[5-9]": Accepted(reasons_unasked=True, sampling="unless reasoning"),
    },
    "anthropic": {
        r"claude-3[-.]7": replace(_CLAUDE_4, schema=False),
        r"claude-3[-.]5": replace(_CLAUDE_3, max_tokens=8192),
        r"claude-(3-|2|v1|instant)": replace(_CLAUDE_3, max_tokens=4096),
        r"claude-opus-4[-.]1\b": replace(_CLAUDE_4, max_tokens=32_000),
        r"claude-opus-4[-.]5\b": replace(_CLAUDE_4, levels=_span("low", "high")),
        r"claude-[a-z]+-4[-.]5\b": _CLAUDE_4,
        r"claude-[a-z]+-4[-.]6\b": replace(
            _CLAUDE, levels=(*_span("low", "high"), "max"), thinking_types=("adaptive", "enabled", "disabled")
        ),
        r"claude-[a-z]+-4[-.][78]\b": _CLAUDE_4_7,
        r"claude-(opus-4|4-opus)": replace(_CLAUDE_4, schema=False, max_tokens=32_000),
        r"claude-(sonnet-4|4-sonnet)": replace(_CLAUDE_4, schema=False),
        r"claude-haiku-5[-.]5\b": replace(_CLAUDE_5, binds_thinking=True),
        r"claude-sonnet-5[-.]5\b": replace(_CLAUDE_5_1, thinking_types=("adaptive", "between_tools")),
        r"claude-[a-z]+-5[-.][1256]\b": _CLAUDE_5_1,
        rf"claude-opus-5{_ONLY_THAT_VERSION}": _CLAUDE_5,
        rf"claude-sonnet-5{_ONLY_THAT_VERSION}": _CLAUDE_4_7,
        rf"claude-fable-5{_ONLY_THAT_VERSION}": replace(_CLAUDE_4_7, thinking_types=("adaptive",)),
        r"claude-[a-z]{2}": _NEW_CLAUDE,
        r"claude": _CLAUDE,
    },
    "google": {
        r"gemini-(1\.|2\.0|2\.5-flash-image)": Accepted(levels=(), is_before_gemini_3=True),
        r"gemini-2\.5-pro": Accepted(_span("minimal", "high"), is_before_gemini_3=True),
        r"gemini-2\.": Accepted(_span("none", "high"), is_before_gemini_3=True),
        r"gemini-3-pro-preview": Accepted(("low", "high")),
        r"gemini-3\.1-flash-lite-image|gemma-4": Accepted(("minimal", "high")),
        r"gemini-(3\.1-pro|3\.[78]-flash|4-argon|4-carbon)": Accepted(_span("low", "high")),
        r"gemini-4-(hydrogen|neon)": Accepted(_span("low", "xhigh")),
        r"gemini-(3|4-live)": Accepted(_span("minimal", "high")),
        r"gemma-[23]": Accepted(levels=()),
        r"": Accepted(_span("minimal", "xhigh")),  # All the levels that the API has.
    },
}
UNKNOWN = Accepted()


@cache
def accepted_by(vendor: str, model: str) -> Accepted:
    """`vendor` is the one whose API the request speaks."""
    return next((row for pattern, row in _TABLE[vendor].items() if re.search(pattern, model)), UNKNOWN)


def is_before_gemini_3(model: str) -> bool:
    return accepted_by("google", model).is_before_gemini_3
