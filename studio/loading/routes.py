"""Which models a suite's requests go to, and with which options."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from studio.domain.agent_spec import ModelEntry
from studio.domain.events import SCRIPTED
from studio.domain.problems import Invalid, KeyPath, Problem, StudioError
from studio.domain.providers import Route, Setting
from studio.domain.values import Json
from studio.loading.documents import Document
from studio.loading.project import LoadedProject
from studio.loading.references import LoadedSuite, References, is_code
from studio.loading.specs import ModelConfig
from studio.loading.tool_files import tool_path
from studio.wire.options import add_options, check_strict_tools
from studio.wire.registry import WIRES
from studio.wire.values import OUTPUT, OutputFormat, Prompt, ToolOffer, tool_field


def route_to(model: str, project: LoadedProject) -> Route:
    """The route to `provider:name`, with its price and without options."""
    provider, name = project.split_model(model)
    return Route(provider, name, price=project.spec.prices.get(model))


class _WrittenAt(NamedTuple):
    """Where a setting is written, for its errors."""

    document: Document
    path: KeyPath

    def setting(self, *keys: str | int) -> Setting:
        path = (*self.path, *keys)
        return Setting(str(path[-1]), partial(self.document.problem, path=path))


def _problem_in_tool_file(document: Document, index: int, message: str) -> Problem:
    return document.problem(message, tool_path(document, index))


def _offered(references: References) -> tuple[Prompt, dict[str, Setting]]:
    """The suite's tools and output schema, and where each is written."""
    suite = references.suite
    agent = _WrittenAt(suite.source, ("agent",))
    prompt = Prompt(output=OutputFormat(suite.output_schema.document) if suite.output_schema else None)
    settings = {OUTPUT: agent.setting("structuredOutput")}
    file = references.document(suite.agent.tools) if isinstance(suite.agent.tools, str) else None
    for index, tool in enumerate(suite.tools.values()):
        prompt.tools.append(ToolOffer.of(tool))
        if file:
            settings[tool_field(index)] = Setting(tool.name, partial(_problem_in_tool_file, file, index))
        else:
            settings[tool_field(index)] = agent.setting("tools", tool.name)
    return prompt, settings


@dataclass
class ModelChoice:
    """A suite's models and options, and where they are written."""

    references: References
    entries: list[ModelEntry]
    entries_at: _WrittenAt
    options: dict[str, Json]
    options_at: _WrittenAt

    @property
    def project(self) -> LoadedProject:
        return self.references.suite.project

    @property
    def max_steps(self) -> int | None:
        steps = self.options.get("maxSteps", self.options.get("max_steps"))
        if steps is not None and (type(steps) is not int or steps < 1):
            document, path = self.options_at
            raise document.error("`maxSteps` should be a whole number above 0", *path)
        return steps

    def _add_options(self, route: Route, options: dict[str, Json], at: _WrittenAt) -> None:
        with at.document.at(*at.path):
            paths = add_options(route, options, self.project.providers)
        route.settings |= {field: at.setting(*path) for field, path in paths.items()}

    def _checked(self, route: Route) -> Route:
        """Raises StudioError, at its line, for what the model is known to refuse."""
        prompt, settings = _offered(self.references)
        route.settings |= settings
        try:
            check_strict_tools(route.provider, prompt)
            WIRES[route.provider.spec.api].check_model(route, prompt)
        except Invalid as error:
            raise StudioError(route.settings[str(error.path[0])].problem(str(error))) from None
        return route

    def with_options(self, route: Route) -> Route:
        """Gives the route the suite's options, as its provider spells them."""
        self._add_options(route, self.options, self.options_at)
        return self._checked(route)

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
                route = route_to(entry.model, self.project)
            own = {"modelSettings": entry.model_settings, "providerOptions": entry.provider_options}
            self._add_options(route, self.options, self.options_at)
            self._add_options(route, own, _WrittenAt(document, (*path, index)))
            route.max_retries = entry.max_retries
            routes.append(self._checked(route))
        return routes


async def model_choice(references: References) -> ModelChoice:
    """Reads a built-in agent's models from the suite or from its `modelConfig`. The suite's own options win."""
    suite = references.suite
    agent = suite.agent
    agent_options_at = _WrittenAt(suite.source, ("agent", "defaultOptions"))
    reference = agent.model_config_ref
    if not reference:
        entries_at = _WrittenAt(suite.source, ("agent", "model"))
        return ModelChoice(references, agent.model or [], entries_at, agent.default_options or {}, agent_options_at)
    base: KeyPath = ("agent", "modelConfig")
    with suite.source.at(*base):
        if is_code(reference):
            document = suite.source
            value = await references.call("config", references.code_name(reference))
        else:
            document = references.document(reference)
            base = ()
            value = document.parse()
    config = document.validate(ModelConfig, value, *base)
    entries_at = _WrittenAt(document, (*base, "model"))
    if agent.default_options is not None:
        return ModelChoice(references, config.model, entries_at, agent.default_options, agent_options_at)
    options_at = _WrittenAt(document, (*base, "defaultOptions"))
    return ModelChoice(references, config.model, entries_at, config.default_options, options_at)


def gateway_routes(suite: LoadedSuite, override: str | None) -> list[Route]:
    """Where the requests of a user's own agent go. Empty for the scripted model."""
    name = suite.agent.provider or "openai"  # Without one, the gateway picks the vendor for each request.
    if (override or name) == SCRIPTED:
        return []
    if override:
        return [route_to(override, suite.project)]
    with suite.source.at("agent", "provider"):
        return [Route(suite.project.provider(name), "")]
