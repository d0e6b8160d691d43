"""Resolves an `environment` and a simulated `user`."""

from studio.checks.state_check import State
from studio.domain.checks import PlacedCheck
from studio.domain.problems import Invalid
from studio.domain.simulation import Environment, Simulation
from studio.loading.documents import Document
from studio.loading.fixture_spec import EnvironmentSpec, FixtureSpec
from studio.loading.project import LoadedProject
from studio.loading.references import References
from studio.loading.routes import route_to


async def load_environment(
    spec: EnvironmentSpec | None, document: Document, references: References
) -> Environment | None:
    """It imports the factory, so that no model is paid for a conversation that could not start."""
    if spec is None:
        return None
    with document.at("environment", "factory"):
        factory = references.target(spec.factory)
        await references.call("function", factory)
    return Environment(factory, spec.args, document.at_path("environment"), references.depend_on(factory))


def refuse_state_checks(checks: list[PlacedCheck], document: Document) -> None:
    """For a case without an environment. Raises StudioError."""
    for placed in checks:
        if placed.check.key == State.key:
            path = placed.source.path if placed.source.file == document.file else ()
            raise document.error("a `state` check needs an `environment`, in the fixture or its suite", *path)


def load_simulation(
    spec: FixtureSpec, document: Document, project: LoadedProject, ends_turns: bool
) -> Simulation | None:
    """Raises StudioError."""
    user = spec.user
    if user is None:
        return None
    if spec.history == "script":
        raise document.error("`history: script` needs fixed turns, so it cannot go with a simulated `user`", "history")
    if ends_turns:
        raise document.error("`endsTurn` would leave the simulated `user` without an answer. Take one out", "user")
    if len(spec.user_messages) > user.max_turns:
        raise document.error("the fixture's own turns are more than `maxTurns`", "user", "maxTurns")
    model = user.model or project.spec.simulator
    if model is None:
        raise document.error("a simulated user needs a model: set `simulator` in studio.yaml, or its `model`", "user")
    with document.at("user", "model") if user.model else project.source.at("simulator"):
        if ":" not in model:
            raise Invalid(f"a simulator is `provider:name`, not `{model}`")
        return Simulation(user.goal, user.persona, user.max_turns, route_to(model, project))
