"""Why a request failed, and what that means for trying again.

A provider's refusal is also read for how long it asks to be left alone, and for the user's setting that it is about.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from studio.domain.providers import Route, Setting
from studio.domain.text import clip
from studio.domain.values import Json, decode, dumps
from studio.wire.errors import describe_error, error_in, status_of
from studio.wire.values import OUTPUT, BadReply, tool_field

_BAD_KEY = re.compile(r"(?i)api[ _-]?key (is )?(not valid|invalid|expired)|(valid|incorrect|missing) api[ _-]?key")
_UNKNOWN_MODEL = re.compile(
    r"(?i)model_not_found|(unknown|invalid|not a valid) model\b|model \S+ (not found|does not exist)"
)
_USED_UP = re.compile(
    r"insufficient_quota|exceeded_current_quota|spend_limit_reached|free-models-per-day|quotaId\W+\w*PerDay|limit: 0\b"
)
_NO_CREDIT = re.compile(r"(?i)credit balance is too low|specified (workspace )?API usage limits|FAILED_PRECONDITION")
_FORGOTTEN_ITEM = re.compile(r"(?i)\b(item|response)\b.{0,120}(not[ _]found|expired|does not exist)")
_NO_ENDPOINT_FOR_THIS_REQUEST = re.compile(r"No endpoints found that")
_OVERLOADED = re.compile(r"(?i)overload|high demand|slow[ _]down|unavailable")
_WORTH_RETRYING = (408, 409, 429, 498)

# Google's RetryInfo and OpenRouter's metadata. The quotes are escaped where one error is wrapped in another.
_DELAY_FIELD = re.compile(r'"(?:retryDelay|retry_after_seconds|retry_after)\\*":\s*\\*"?(\d+(?:\.\d+)?)')
_DELAY_IN_WORDS = re.compile(r"(?i)(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+)+)")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)")
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}

_OPENING_PATH = re.compile(r"[*\s]*(\w+(?:[.\[][\w.\[\]$-]+)?):")
_TOOL_FIELD = re.compile(r"(?:function_?declarations|tools)[.\[](\d+)", re.IGNORECASE)
_OUTPUT_FIELD = re.compile(r"(?i)response_format|(text|output_config)\.format|output_format|response_?(json_?)?schema")
_HISTORY_FIELD = re.compile(r"(\w+Request\.)?(messages|input|contents)\b")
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


@dataclass
class ProviderFault(Exception):
    """One attempt that gave no reply."""

    message: str
    transient: bool = False
    """The next model of a list may be tried."""
    lasting: bool = False
    """Every request to this model would meet it."""
    unreachable: bool = False
    rate_limited: bool = False
    overloaded: bool = False
    retry_after: float | None = None
    status: int | None = None
    """The HTTP status, if the provider refused the request."""
    refuses_streaming: bool = False
    forgot_an_item: bool = False
    """The request names something by id that the provider no longer keeps."""
    is_mid_reply: bool = False
    """The refusal came after the model had begun."""
    body: str = ""
    """What the provider refused it with."""
    setting: Setting | None = None
    """What the refusal names in the user's files."""

    @property
    def is_of_the_setup(self) -> bool:
        """Such as a wrong key or an unknown model, which no fallback should hide."""
        return self.lasting and not self.transient

    @property
    def may_be_billed(self) -> bool:
        """The provider took the request, and its reply never arrived whole."""
        return self.is_mid_reply or (self.status is None and not self.unreachable)


def status_fault(route: Route, status: int, headers: Mapping[str, str], body: str) -> ProviderFault:
    said = describe_error(body).strip()
    message = f"status {status}: {clip(said, 600)}"
    if status in (400, 404) and _FORGOTTEN_ITEM.search(said) and not _UNKNOWN_MODEL.search(body):
        return ProviderFault(message, status=status, forgot_an_item=True)
    fault = _classify(route, status, headers, body, message)
    fault.status = status
    fault.body = body
    fault.overloaded = status == 529 or (status >= 500 and bool(_OVERLOADED.search(body)))
    if status in (400, 422) and not fault.lasting:
        fault.setting = _refused_setting(route, body)
    fault.refuses_streaming = status in (400, 422) and bool(re.search(r"(?i)\bstream", said))
    return fault


def stream_fault(route: Route, error: dict[str, Json]) -> ProviderFault:
    """For an error inside a stream. It is treated as the status that it names."""
    body = dumps({"error": error})
    status = status_of(error)
    if status is None:
        return ProviderFault(f"the reply broke off: {clip(describe_error(body), 600)}", transient=True)
    fault = status_fault(route, status, {}, body)
    fault.refuses_streaming = False
    fault.is_mid_reply = not fault.lasting and not fault.rate_limited
    return fault


def reply_fault(route: Route, body: bytes, bad: BadReply) -> ProviderFault:
    """For a 200 that holds no reply. An error in it is treated as the status that it names."""
    error = None
    with suppress(ValueError):
        error = error_in(decode(body))
    error = error or {"code": bad.status, "message": str(bad)}
    if status := status_of(error):
        return status_fault(route, status, {}, dumps({"error": error}))
    return ProviderFault(f"status 200, but {bad}", transient=True)


def _classify(route: Route, status: int, headers: Mapping[str, str], body: str, message: str) -> ProviderFault:
    provider = route.provider
    if status == 429 and _USED_UP.search(body):
        return ProviderFault(f"{message} (the quota is used up, so it is not retried)", transient=True, lasting=True)
    if status in _WORTH_RETRYING or status >= 500:
        return ProviderFault(
            message, transient=True, rate_limited=status == 429, retry_after=_asked_wait(headers, body)
        )
    if status == 400 and _NO_CREDIT.search(body):
        return ProviderFault(message, lasting=True)
    if status == 404 and _NO_ENDPOINT_FOR_THIS_REQUEST.search(body):
        return ProviderFault(message)
    is_moderated = status == 403 and re.search("(?i)moderat|flagged", body)
    if (status in (401, 403) and not is_moderated) or (status == 400 and _BAD_KEY.search(body)):
        variable = provider.key_variables[0] if provider.key_variables else "`apiKeyEnv` in studio.yaml"
        return ProviderFault(f"{message} (check {variable})", lasting=True)
    if status == 404 or status < 400 or _UNKNOWN_MODEL.search(body):
        return ProviderFault(f"{message} (check the model's name, and the address {provider.endpoint})", lasting=True)
    return ProviderFault(message, lasting=status == 402)


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait_in_body(body: str) -> float | None:
    """The longest that it names, since Google rounds its field down and gives the exact time in words."""
    waits = [float(seconds) for seconds in _DELAY_FIELD.findall(body)]
    for words in _DELAY_IN_WORDS.findall(body):
        if amounts := _AMOUNT.findall(words.lower()):
            waits.append(sum(float(number) * _SECONDS_IN[unit] for number, unit in amounts))
    return max(waits, default=None)


def _asked_wait(headers: Mapping[str, str], body: str) -> float | None:
    """In seconds."""
    wait = _wait_in_headers(headers)
    if wait is None:
        return _wait_in_body(body)
    return wait


def _spellings(name: str) -> str:
    """Providers write `thinkingLevel` as `thinking_level` or as "Thinking level" too."""
    if name in _PLAIN_WORDS:
        return rf"""(?<=['"`]){name}(?=['"`])"""
    words = re.split(r"_|(?<=[a-z])(?=[A-Z])", name)
    return rf"\b{'[_ ]?'.join(map(re.escape, words))}\b"


def _setting_named_in(text: str, route: Route) -> Setting | None:
    if tools := _TOOL_FIELD.findall(text):
        return route.settings.get(tool_field(int(tools[-1])))
    if _OUTPUT_FIELD.search(text):
        return route.settings.get(OUTPUT)
    mentions = []
    for field in route.settings:
        for name in {field, field.rpartition(".")[2], *_SENT_AS.get(field, ())}:
            if match := re.search(_spellings(name), text, re.IGNORECASE):
                mentions.append((match.start(), -match.end(), field))
    return route.settings[min(mentions)[2]] if mentions else None


def _refused_setting(route: Route, body: str) -> Setting | None:
    """A field that the error points at counts alone, since its words may quote anything."""
    said = describe_error(body)
    field = None
    with suppress(ValueError):
        field = (error_in(decode(body)) or {}).get("param")
    if not field and (opening := _OPENING_PATH.match(said)) and _HISTORY_FIELD.match(opening[1]):
        return None
    return _setting_named_in(f"`{field}`" if field else said, route)
