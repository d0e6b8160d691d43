"""Decides whether an agent may reach a host, as `backstop.cjs` does. `agents/processes/backstop.py` has the rules."""

from __future__ import annotations

import ipaddress
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from . import origins
from .files import JournalWriter, stamp_of

REAL_TOOL_MARK = ".passthrough"
"""The studio keeps a file with the journal's name and this ending for as long as a `passthrough` tool runs."""
_DOING_WITHOUT = (
    "agno.api.",
    "botocore.utils.",
    "crewai_core.version.",
    "ddtrace.internal.telemetry.",
    "ddtrace.internal.writer.",
    "google.auth.compute_engine._metadata.",
    "langsmith._internal._background_thread.",
    "litellm.anthropic_beta_headers_manager.",
    "litellm.litellm_core_utils.get_model_cost_map.",
    "logfire._internal.config.",
    "opentelemetry.exporter.",
    "posthog.consumer.",
    "posthog.request.",
    "sentry_sdk.transport.",
)
"""Modules that connect only to report, or to fetch what they can do without. None wraps the app's own requests."""


class NoTelemetry(Exception):
    """No OSError, since exporters answer that by waiting and trying again."""


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        own_name = socket.gethostname().lower()
        return host in ("", "localhost", own_name, f"{own_name}.local") or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _is_done_without() -> bool:
    return any(f"{frame.f_globals.get('__name__')}.".startswith(_DOING_WITHOUT) for frame in origins.stack())


class Backstop:
    def __init__(self, journal: JournalWriter, rules: dict[str, Any], offline: bool) -> None:
        self.offline = offline
        self._journal = journal
        self._rules = rules
        self._names: dict[str, list[str]] = {}
        """The names that each address was looked up by, the latest first."""

    def remember(self, name: str, found: Sequence[Any]) -> None:
        """Takes what `getaddrinfo` gave."""
        for *_, (address, *_) in found:
            if address != name:
                self._names[address] = list(dict.fromkeys([name, *self._names.get(address, ())]))

    def _is(self, rule: str, host: str) -> bool:
        return re.fullmatch(self._rules[rule], host) is not None

    def _is_allowed(self, host: str) -> bool:
        if self.offline:
            return False
        return self._is("allowed", host) or (self._is("wildcards", host) and not self._is("providers", host))

    def _is_address_of_an_allowed_host(self, address: str) -> bool:
        """A resolver in C, such as aiodns, has looked its name up unseen."""
        for name in () if self.offline else self._rules["names"]:
            with suppress(OSError):
                if any(found[4][0] == address for found in socket.getaddrinfo(name, None)):
                    return True
        return False

    def _is_for_a_real_tool(self, origin: origins.ConnectionOrigin) -> bool:
        if self.offline:
            return False
        if origin.is_real_tool:
            return True
        if _is_done_without() or (origins.real_tools and origin.place):
            return False
        # The tool's work may be done by another process, or by a library's own task, as an MCP client's is.
        return stamp_of(self._journal.path + REAL_TOOL_MARK) != "missing"

    def is_local(self, host: str) -> bool:
        return any(map(is_this_machine, [host, *self._names.get(host, ())]))

    def check(self, host: str, port: object = None) -> None:
        """Raises for a host that the agent may not reach. A look-up has no port."""
        names = self._names.get(host, [host])
        if self.is_local(host):
            host = f"localhost:{port}"
            names = [host]
            if not self._is("providers", host):
                return
        origin = origins.current_origin()
        if any(map(self._is_allowed, [host, *names])) or self._is_for_a_real_tool(origin):
            return
        if is_address(host) and self._is_address_of_an_allowed_host(host):
            return
        message = f"the studio refused a connection to {names[0]}"
        if _is_done_without():
            raise NoTelemetry(message)
        kind = "telemetry" if self._is("telemetry", names[0]) and not self._is("providers", names[0]) else "refused"
        self._journal.note(kind, names[0], origin.place or origins.likely_place())
        raise PermissionError(message)
