"""Which models a suite's requests go to, and with which options."""

from dataclasses import dataclass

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
    provider, name = project.split_model(model)
    return Route(provider, name, price=project.spec.prices.get(model))


@dataclass
class ModelChoice:
    """A suite's models and options, and where they are written."""

    project: LoadedProject
    entries: list[ModelEntry]
    entries_at: tuple[Document, KeyPath]
    options: dict[str, Json]
    options_at: tuple[Document, KeyPath]

    @property
    def max_steps(self) -> int | None:
        steps = self.options.get("maxSteps", self.options.get("max_steps"))
        if steps is not None and (type(steps) is not int or steps < 1):
            raise self.options_at[0].error("`maxSteps` should be a whole number above 0", *self.options_at[1])
        return steps

    def with_options(self, route: Route) -> Route:
        document, path = self.options_at
        with document.at(*path):
            route.options = wire_options(self.options, route.provider, self.project.providers)
        return route

    def routes(self, override: str | None) -> list[Route]:
        if override:
            return [] if override == SCRIPTED else [self.with_options(route_to(override, self.project))]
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
    suite = references.suite
    agent, here = suite.agent, suite.source
    local_options = (here, ("agent", "defaultOptions"))
    if not (reference := agent.model_config_ref):
        entries_at = (here, ("agent", "model"))
        return ModelChoice(suite.project, agent.model or [], entries_at, agent.default_options or {}, local_options)
    base: KeyPath = ("agent", "modelConfig")
    with here.at(*base):
        if is_python_name(reference):
            document, value = here, await references.call("config", references.target(reference))
        else:
            document, base = references.document(reference), ()
            value = document.parse()
    config = document.validate(ModelConfig, value, *base)
    options, options_at = config.default_options, (document, (*base, "defaultOptions"))
    if agent.default_options is not None:
        options, options_at = agent.default_options, local_options
    return ModelChoice(suite.project, config.model, (document, (*base, "model")), options, options_at)


def gateway_routes(suite: LoadedSuite, override: str | None) -> list[Route]:
    name = suite.agent.provider or ""
    if (override or name) == SCRIPTED:
        return []
    if override:
        return [route_to(override, suite.project)]
    with suite.source.at("agent", "provider"):
        return [Route(suite.project.provider(name), "")]
