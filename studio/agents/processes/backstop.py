"""The rules that keep an agent on this machine and away from its providers, and the error for a refusal."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from studio.domain.case import Case
from studio.domain.problems import Problem
from studio.domain.suite import Suite
from studio.inside.backstop import is_this_machine
from studio.loading.discovery import relative
from studio.loading.documents import locate

RULES = "STUDIO_BACKSTOP"
"""The variable that holds them. Python and Node match its patterns against a host, or `localhost:PORT`."""
QUIET_VARIABLES = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",  # That SDK would post each conversation to OpenAI.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # LiteLLM fetches its prices in native code, which no hook sees.
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "MASTRA_OFFLINE": "1",  # It would fetch its list of providers, and write that into its own package.
}
_CLOUDS = {
    "vertex": r"([a-z0-9-]+-)?aiplatform(\.[a-z0-9-]+\.rep)?\.googleapis\.com",
    "bedrock": r"bedrock-(runtime|mantle)(-fips)?\.[a-z0-9-]+\.(amazonaws\.com|api\.aws)",
}
"""Their SDKs cannot be pointed at the gateway. By the name that allows each in `passthrough`."""
_CLOUD_SIGN_INS = {
    "vertex": r"(oauth2|sts|iamcredentials|cloudresourcemanager)\.googleapis\.com|metadata\.google\.internal",
    "bedrock": r"(sts|oidc|portal\.sso)(\.[a-z0-9-]+)?\.amazonaws\.com",
}
_METADATA_SERVICE = r"169\.254\.\d+\.\d+"
_TELEMETRY = (
    "agentops.ai amplitude.com api.smith.langchain.com arize.com braintrust.dev bugsnag.com comet.com "
    "applicationinsights.azure.com cloudtrace.googleapis.com datadoghq.com datadoghq.eu ddog-gov.com honeycomb.io "
    "langfuse.com langwatch.ai lmnr.ai logfire-api.pydantic.dev logfire-eu.pydantic.dev logfire-us.pydantic.dev "
    "mixpanel.com newrelic.com nr-data.net os-api.agno.com posthog.com rollbar.com scarf.sh segment.io sentry.io "
    "telemetry.crewai.com telemetry.googleapis.com telemetry.nextjs.org traceloop.com wandb.ai"
)
"""Each with its subdomains."""
_TELEMETRY_VARIABLE = (
    r"(\w+_)?(OTEL|OTLP|SENTRY|DD|LANGSMITH|LANGCHAIN|LANGFUSE|LOGFIRE|POSTHOG|PHOENIX|OPIK|TRACELOOP|STATSD)"
    r"_(\w+_)?(ENDPOINT|DSN|URL|HOST|BASEURL)"
)
_PROVIDER_VARIABLE = (
    r"\w*(OPENAI|ANTHROPIC|GEMINI|OPENROUTER|OLLAMA|LLM|GROQ|MISTRAL|DEEPSEEK)_(\w+_)?(ENDPOINT|URL|BASE|HOST)"
)


def _host_of(address: str) -> str:
    """As the rules spell it. Empty for what is no address."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.hostname and is_this_machine(url.hostname):
            return f"localhost:{url.port or (443 if url.scheme == 'https' else 80)}"
        return url.hostname or ""
    return ""


def _named_in_variables(suite: Suite, pattern: str) -> list[str]:
    return [_host_of(value) for name, value in suite.project.environment.items() if re.fullmatch(pattern, name)]


def _providers(suite: Suite) -> Iterator[str]:
    project = suite.project
    in_use = {suite.agent.provider, *project.spec.providers}
    for name, provider in project.providers.items():
        if name != "llamacpp" or name in in_use:  # Any app may listen on its port, 8080.
            yield _host_of(provider.url)
    yield from _named_in_variables(suite, _PROVIDER_VARIABLE)


def _any_of(hosts: Iterable[str], *patterns: str) -> str:
    return "|".join([*map(re.escape, filter(None, hosts)), *patterns]) or "(?!)"


def serves_models(host: str, suite: Suite) -> bool:
    return host in _providers(suite) or any(re.fullmatch(pattern, host) for pattern in _CLOUDS.values())


def rules_for(suite: Suite, kept_variables: list[str]) -> str:
    allow = [host.lower() for host in suite.agent.allow]
    names = [host for host in allow if "*" not in host]
    allowed = [
        f"{pattern}|{_CLOUD_SIGN_INS[cloud]}|{_METADATA_SERVICE}"
        for cloud, pattern in _CLOUDS.items()
        if cloud in suite.agent.passthrough
    ]
    if any(map(is_this_machine, names)):
        allowed.append(r"localhost:\d+")
    services = rf"(.+\.)?({_any_of(_TELEMETRY.split())})"
    rules = {
        "allowed": _any_of([name.replace("127.0.0.1:", "localhost:") for name in names], *allowed),
        "names": [name for name in names if ":" not in name],
        "wildcards": _any_of((), *(".+" + re.escape(host[1:]) for host in allow if "*" in host)),
        "providers": _any_of(_providers(suite), *_CLOUDS.values()),
        "telemetry": _any_of(_named_in_variables(suite, _TELEMETRY_VARIABLE), services),
        "kept": kept_variables,
    }
    return json.dumps(rules)


class RefusedConnection(NamedTuple):
    host: str
    place: str
    """`file:line`, if the user's code was on the stack."""
    is_telemetry: bool

    def _explanation(self, suite: Suite, offline: bool) -> str:
        if self.host == "proxy":
            return "the agent's connection to its proxy was refused, since the studio cannot see where it leads. " + (
                "Mock whatever makes it" if offline else "Unset the proxy for evals, or list `proxy` in `allow`"
            )
        refused = f"the agent's connection to {self.host} was refused"
        if offline:
            return f"offline, so {refused}. Mock whatever makes it"
        unstored = f"{refused}, since its calls would be paid for and not stored"
        for cloud, pattern in _CLOUDS.items():
            if re.fullmatch(pattern, self.host):
                return f"{unstored}. Use the vendor's own API for evals, or list `{cloud}` in `passthrough`"
        allow = f"add `allow: [{self.host}]` under `agent`"
        if self.host in _providers(suite):
            return (
                f"{refused}, since it goes around the gateway to a model's provider. Let the client take its address "
                f"from the environment, such as OPENAI_BASE_URL. To have such calls made on every run, {allow}"
            )
        return f"{refused}. Mock the tool that makes it, list that tool in `passthrough`, or {allow}"

    def problem(self, case: Case, offline: bool) -> Problem:
        message = self._explanation(case.suite, offline)
        path, _, line = self.place.rpartition(":")
        if not line.isdigit():
            return locate(case, message, case.suite.source.at_path("agent"))
        root = case.suite.project.root
        return Problem(message, relative(os.path.join(root, path), root), int(line))
