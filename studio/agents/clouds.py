"""Clouds whose SDKs cannot be pointed at the gateway, and pay with credentials that the studio cannot take away."""

import re

from studio.domain.suite import Suite

_HOSTS = {
    "vertex": r"([a-z0-9-]+-)?aiplatform(\.[a-z0-9-]+\.rep)?\.googleapis\.com",
    "bedrock": r"bedrock-(runtime|mantle)(-fips)?\.[a-z0-9-]+\.(amazonaws\.com|api\.aws)",
}
"""By the name that allows each in `passthrough`. Python and Node both read these patterns."""


def _refused(suite: Suite) -> dict[str, str]:
    return {cloud: pattern for cloud, pattern in _HOSTS.items() if cloud not in suite.agent.passthrough}


def refused_hosts(suite: Suite) -> str:
    """A pattern for the whole name of a host."""
    return "|".join(_refused(suite).values())


def cloud_refusal(suite: Suite, hosts: list[str]) -> str | None:
    """Why one of the hosts that an agent tried to reach was refused."""
    for cloud, pattern in _refused(suite).items():
        for host in hosts:
            if re.fullmatch(pattern, host):
                return (
                    f"the agent's connection to {host} was refused, since its calls would be paid for and not stored. "
                    f"Use the vendor's own API for evals, or list `{cloud}` in `passthrough`"
                )
    return None
