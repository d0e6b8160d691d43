"""Why a request failed, and what that means for trying again."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from studio.domain.providers import Route
from studio.domain.text import clip
from studio.domain.values import decode

_BAD_KEY = re.compile(r"(?i)api[ _-]?key (is )?(not valid|invalid|expired)|(valid|incorrect|missing) api[ _-]?key")
_UNKNOWN_MODEL = re.compile(
    r"(?i)model_not_found|(unknown|invalid|not a valid) model\b|model \S+ (not found|does not exist)"
)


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
    retry_after: float | None = None
    status: int | None = None
    """The HTTP status, if the provider refused the request."""
    refuses_streaming: bool = False

    @property
    def may_be_billed(self) -> bool:
        """The provider took the request, and its reply never arrived whole."""
        return self.status is None and not self.unreachable


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * seconds)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _server_message(body: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        value = decode(body)
        error = (value[0] if isinstance(value, list) else value)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    return body


def status_fault(route: Route, status: int, headers: Mapping[str, str], body: str) -> ProviderFault:
    fault = _classify(route, status, headers, body)
    fault.status = status
    fault.refuses_streaming = status == 400 and "stream" in _server_message(body).lower()
    return fault


def _classify(route: Route, status: int, headers: Mapping[str, str], body: str) -> ProviderFault:
    provider = route.provider
    message = f"status {status}: {clip(_server_message(body).strip(), 400)}"
    if status == 429 and "insufficient_quota" in body:
        return ProviderFault(message, transient=True, lasting=True)
    if status in (408, 409, 429) or status >= 500:
        return ProviderFault(message, transient=True, rate_limited=status == 429, retry_after=_retry_after(headers))
    is_moderated = status == 403 and re.search("(?i)moderat|flagged", body)
    if (status in (401, 403) and not is_moderated) or (status == 400 and _BAD_KEY.search(body)):
        variable = provider.key_variables[0] if provider.key_variables else "`apiKeyEnv` in studio.yaml"
        return ProviderFault(f"{message} (check {variable})", lasting=True)
    if status == 404 or status < 400 or _UNKNOWN_MODEL.search(body):
        return ProviderFault(f"{message} (check the model's name, and the address {provider.endpoint})", lasting=True)
    return ProviderFault(message, lasting=status == 402)
