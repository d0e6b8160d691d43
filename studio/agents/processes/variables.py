"""The variables that lead an agent's process to the gateway, and hold no real key."""

import secrets

from studio.agents.processes.backstop import QUIET_VARIABLES, RULES, rules_for
from studio.domain.case import Case
from studio.domain.providers import VENDORS
from studio.domain.suite import Suite
from studio.domain.values import dumps
from studio.wire.registry import WIRES


def new_token() -> str:
    return f"studio-{secrets.token_hex(24)}"


def _gateway_variables(address: str, token: str) -> dict[str, str]:
    variables = {"STUDIO_TOOLS_URL": f"{address}/tools/{token}"}
    variables |= {name: token for vendor in VENDORS.values() for name in vendor.key_variables}
    for wire in WIRES.values():
        variables |= {name: address + path for name, path in wire.address_variables.items()}
    return variables


def agent_environment(suite: Suite, address: str, token: str) -> dict[str, str]:
    """An environment in which every vendor's SDK calls the gateway, and finds no real key."""
    environment = QUIET_VARIABLES | suite.project.environment_without_keys
    environment["STUDIO_PYTHON"] = suite.project.python
    environment["STUDIO_FUNCTIONS"] = dumps(suite.definitions)
    environment.pop("ANTHROPIC_AUTH_TOKEN", None)  # That SDK takes it as a second key.
    no_proxy = ",".join(filter(None, ["127.0.0.1", environment.get("no_proxy") or environment.get("NO_PROXY")]))
    gateway = _gateway_variables(address, token)
    return environment | gateway | {"NO_PROXY": no_proxy, "no_proxy": no_proxy, RULES: rules_for(suite, list(gateway))}


def conversation_variables(case: Case, thread_id: str, address: str, token: str) -> dict[str, str]:
    """They hold the gateway's again, with the conversation's own token."""
    return _gateway_variables(address, token) | {
        "STUDIO_THREAD_ID": thread_id,
        "STUDIO_RESOURCE_ID": case.resource_id(thread_id),
        "STUDIO_METADATA": dumps(case.metadata),
        "STUDIO_NOW": case.now or "",
    }
