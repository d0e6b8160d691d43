"""Why a request failed, and what that means for trying again."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from studio.domain.providers import Route, Setting
from studio.domain.text import clip
from studio.domain.values import Json, decode, dumps
from studio.models.settings import refused_setting
from studio.models.waits import asked_wait
from studio.wire.errors import describe_error, error_in, status_of
from studio.wire.values import BadReply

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
        fault.setting = refused_setting(route, body)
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
        return ProviderFault(message, transient=True, rate_limited=status == 429, retry_after=asked_wait(headers, body))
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
