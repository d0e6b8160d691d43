"""Which models a suite's requests go to, and with which options."""

from dataclasses import dataclass
from typing import NamedTuple

from studio.domain.agent_spec import ModelEntry
from studio.domain.events import SCRIPTED
from studio.domain.problems import KeyPath
from studio.domain.providers import Route
from studio.domain.values import Json
from studio.loading.documents import Document
from studio.loading.loaded_suite import LoadedSuite
from studio.loading.project import LoadedProject
from studio.loading.references import References, is_python_name
from studio.loading.suite_spec import ModelConfig
from studio.wire.options import wire_options


def route_to(model: str, project: LoadedProject) -> Route:
    """The route to `provider:name`, with its price and without options."""
    provider, name = project.split_model(model)
    return Route(provider, name, price=project.spec.prices.get(model))


class _WrittenAt(NamedTuple):
    """Where a setting is written, for its errors."""

    document: Document
    path: KeyPath


@dataclass
class ModelChoice:
    """A suite's models and options, and where they are written."""

    project: LoadedProject
    entries: list[ModelEntry]
    entries_at: _WrittenAt
    options: dict[str, Json]
    options_at: _WrittenAt

    @property
    def max_steps(self) -> int | None:
        steps = self.options.get("maxSteps", self.options.get("max_steps"))
        if steps is not None and (type(steps) is not int or steps < 1):
            document, path = self.options_at
            raise document.error("`maxSteps` should be a whole number above 0", *path)
        return steps

    def with_options(self, route: Route) -> Route:
        """Gives the route the suite's options, as its provider spells them."""
        document, path = self.options_at
        with document.at(*path):
            route.options = wire_options(self.options, route.provider, self.project.providers)
        return route

    def routes(self, override: str | None) -> list[Route]:
        """The models to try in order, or `override` alone. Empty for the scripted model."""
        if override == SCRIPTED:
            return []
        if override:
            return [self.with_options(route_to(override, self.project))]
        document, path = self.entries_at
        enabled = {index: entry for index, entry in enumerate(self.entries) if entry.enabled}
        if not enabled:
            raise document.error("the agent has no model: set `model` or `modelConfig`, or pass --model", *path)
        if [entry.model for entry in enabled.values()] == [SCRIPTED]:
            return []
        routes = []
        for index, entry in enabled.items():
            with document.at(*path, index):
                route = self.with_options(route_to(entry.model, self.project))
                own = {"modelSettings": entry.model_settings, "providerOptions": entry.provider_options}
                route.options |= wire_options(own, route.provider, self.project.providers)
            route.max_retries = entry.max_retries
            routes.append(route)
        return routes


async def model_choice(references: References) -> ModelChoice:
    """Reads a built-in agent's models from the suite or from its `modelConfig`. The suite's own options win."""
    suite = references.suite
    agent = suite.agent
    agent_options_at = _WrittenAt(suite.source, ("agent", "defaultOptions"))
    reference = agent.model_config_ref
    if not reference:
        entries_at = _WrittenAt(suite.source, ("agent", "model"))
        return ModelChoice(suite.project, agent.model or [], entries_at, agent.default_options or {}, agent_options_at)
    base: KeyPath = ("agent", "modelConfig")
    with suite.source.at(*base):
        if is_python_name(reference):
            document = suite.source
            value = await references.call("config", references.target(reference))
        else:
            document = references.document(reference)
            base = ()
            value = document.parse()
    config = document.validate(ModelConfig, value, *base)
    entries_at = _WrittenAt(document, (*base, "model"))
    if agent.default_options is not None:
        return ModelChoice(suite.project, config.model, entries_at, agent.default_options, agent_options_at)
    options_at = _WrittenAt(document, (*base, "defaultOptions"))
    return ModelChoice(suite.project, config.model, entries_at, config.default_options, options_at)


def gateway_routes(suite: LoadedSuite, override: str | None) -> list[Route]:
    """Where the requests of a user's own agent go. Empty for the scripted model."""
    name = suite.agent.provider or "openai"  # Without one, the gateway picks the vendor for each request.
    if (override or name) == SCRIPTED:
        return []
    if override:
        return [route_to(override, suite.project)]
    with suite.source.at("agent", "provider"):
        return [Route(suite.project.provider(name), "")]
