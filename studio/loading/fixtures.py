"""Joins a fixture to its suite, and resolves what only a fixture has, such as a history or a simulated user."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from studio.checks.code_checks import State
from studio.domain.case import Case, Simulation
from studio.domain.case_ids import CaseId, FixtureFile, parts_of
from studio.domain.checks import Mention, PlacedCheck
from studio.domain.messages import Attachment, Message
from studio.domain.problems import Invalid, Source
from studio.domain.providers import Route
from studio.domain.templates import DOLLAR_FIELD, TEMPLATE_FIELD, filled
from studio.domain.text import suggest
from studio.domain.values import Json, brief
from studio.loading.checks import inform_change_checks, inform_output_checks, place_checks, resolve_checks
from studio.loading.documents import Document
from studio.loading.mentions import collect_mentions, refuse_wrong_mentions
from studio.loading.mocks import load_environment, prepare_mocks
from studio.loading.own_agents import refuse_what_the_agent_cannot_do, turn_approvals
from studio.loading.project import LoadedProject
from studio.loading.references import LoadedSuite, References
from studio.loading.routes import ModelChoice, route_to
from studio.loading.specs import FixtureSpec
from studio.wire.registry import WIRES

PLACEHOLDER = "TODO"
_NO_MEMORY = "several turns without memory: each runs alone. Set `memory: true` in the suite's agent"


def _read_message(item: Json, index: int) -> Message:
    try:
        (message,) = WIRES["chat"].read_messages([item])
    except ValueError as error:
        raise Invalid(f"this message cannot be read: {error}", index) from None
    except (AttributeError, LookupError, TypeError):
        raise Invalid(f"expected a Chat Completions message with a `role`, found {brief(item)}", index) from None
    if message.foreign_kinds:
        raise Invalid(f"content of type `{message.foreign_kinds[0]}` cannot be in a history", index)
    if not (message.text or message.attachments or message.calls or message.role == "tool"):
        raise Invalid("this message needs a `content` that is text", index)
    return message


def _refuse_unpaired(messages: list[Message]) -> None:
    """Providers refuse a call without a result, and a result without a call."""
    waiting: list[str] = []
    asked_at = 0
    for index, message in enumerate(messages):
        if message.role == "tool":
            if message.call_id not in waiting:
                raise Invalid(f"no call with the id {brief(message.call_id)} waits for this result", index)
            waiting.remove(message.call_id)
            continue
        if waiting:
            break
        waiting = [call.id for call in message.calls]
        asked_at = index
        if not all(waiting):
            raise Invalid("each call needs an `id`, which its result names in `tool_call_id`", index)
    if waiting:
        raise Invalid(f"the call {brief(waiting[0])} needs a `tool` message with its result", asked_at)


def _earlier_messages(spec: FixtureSpec, is_own_agent: bool, document: Document) -> list[Message]:
    """The messages that `history` lists. Raises StudioError."""
    if not isinstance(spec.history, list):
        return []
    with document.at("history"):
        if is_own_agent:
            raise Invalid(
                "a list of messages cannot reach the memory of an agent's own code. "
                "Write them as turns with a `script`, and set `history: script`"
            )
        messages = [_read_message(item, index) for index, item in enumerate(spec.history)]
        _refuse_unpaired(messages)
    return messages


def _system_messages(spec: FixtureSpec, is_own_agent: bool, document: Document) -> dict[int, str]:
    """By turn. Raises StudioError."""
    messages = {index: turn.system for index, turn in enumerate(spec.turns or ()) if turn.system}
    if messages and is_own_agent:
        message = "`system` has no effect here: the agent's own code writes its system messages"
        raise document.error(message, "turns", min(messages), "system")
    return messages


def _refuse_state_checks(checks: list[PlacedCheck], document: Document) -> None:
    """For a case without an environment. Raises StudioError."""
    for placed in checks:
        if placed.check.key == State.key:
            path = placed.source.path if placed.source.file == document.file else ()
            raise document.error("a `state` check needs an `environment`, in the fixture or its suite", *path)


def _load_simulation(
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


@dataclass(slots=True)
class SkippedCase(Case):
    """A case that is validated and listed, but not run."""

    reason: str = field(kw_only=True)


def tier_routes(tier: str, suite: LoadedSuite, choice: ModelChoice | None, document: Document) -> list[Route]:
    """The routes of a fixture that names a model tier. They take the suite's options."""
    project = suite.project
    if tier not in project.spec.tiers:
        message = f"no tier `{tier}` under `tiers` in studio.yaml. {suggest(tier, project.spec.tiers)}"
        raise document.error(message, "metadata", "modelTier")
    if tier not in suite.tier_routes:
        with project.source.at("tiers", tier):
            route = route_to(project.spec.tiers[tier], project)
        if choice:
            route = choice.with_options(route)
        suite.tier_routes[tier] = [route]
    return suite.tier_routes[tier]


def _instructions(resource: str | None, references: References, warnings: list[str]) -> str:
    """The agent's instructions, followed by what it remembers of the fixture's user."""
    suite = references.suite
    resources = suite.spec.resources
    if resource in resources:
        with suite.source.at("resources", resource):
            return f"{suite.instructions.rstrip()}\n\n{references.document(resources[resource]).text}"
    if resource and resources:
        warnings.append(f"the suite's `resources` has no file for `{resource}`. {suggest(resource, resources)}")
    return suite.instructions


def _script_mentions(spec: FixtureSpec, suite: LoadedSuite, document: Document) -> Iterator[tuple[Source, Mention]]:
    """The tools whose results a script refers to."""

    def tool_of(path: str) -> str:
        for name in suite.tools:  # A tool's own name may hold dots.
            if path == name or path.startswith(f"{name}."):
                return name
        return path.partition(".")[0]

    for index, reply in enumerate(spec.script):
        for path in reply.when:
            yield document.at_path("script", index, "when", path), Mention((), tool_of(path))
        for path in TEMPLATE_FIELD.findall(reply.template or ""):
            if path.strip() != DOLLAR_FIELD:
                yield document.at_path("script", index, "template"), Mention((), tool_of(path.strip()))


def _input_files(spec: FixtureSpec, document: Document, references: References) -> dict[int, list[Attachment]]:
    files: dict[int, list[Attachment]] = {}
    for turn, paths in enumerate([each.files for each in spec.turns] if spec.turns else [spec.files]):
        for index, path in enumerate(paths):
            with document.at("turns", turn, "files", index) if spec.turns else document.at("files", index):
                files.setdefault(turn, []).append(references.attachment(path))
    return files


async def load_case(
    file: FixtureFile,
    document: Document,
    spec: FixtureSpec,
    references: References,
    choice: ModelChoice | None,
) -> Case:
    """Checks a fixture against its suite, and merges the suite's defaults into it. Raises StudioError."""
    if spec.input == PLACEHOLDER:
        raise document.error(f"`input` is still the template's {PLACEHOLDER}. Write what the user says", "input")
    suite = references.suite
    metadata = spec.metadata
    resource = spec.memory.resource if spec.memory else None
    warnings = metadata.likely_typos() if metadata else []
    routes = suite.routes
    if metadata and metadata.model_tier and routes and not suite.model_is_forced:
        routes = tier_routes(metadata.model_tier, suite, choice, document)

    threshold = suite.spec.passing_threshold
    per_turn = []
    for index, turn in enumerate(spec.turns or ()):
        per_turn += place_checks(turn, index, document, threshold)
    overall = place_checks(spec, None, document, threshold)
    mocks = await prepare_mocks(spec.mock_tools, document, references)
    refuse_what_the_agent_cannot_do(suite.agent, mocks, per_turn + overall, document)
    if spec.now and not suite.agent.is_own:
        raise document.error("`now` has no effect here: it sets the clock of an agent's own code", "now")
    if spec.variables and suite.agent.is_own:
        message = "`variables` cannot reach an agent's own code. Pass what it needs in `metadata`"
        raise document.error(message, "variables")
    mentions = collect_mentions(mocks, per_turn + overall)
    history_is_script = spec.history == "script"
    if history_is_script and not spec.script and len(spec.user_messages) > 1:
        raise document.error("`history: script` needs a `script` with the replies of the earlier turns", "history")
    if not routes or history_is_script:
        mentions += _script_mentions(spec, suite, document)
    if not suite.agent.is_own:
        refuse_wrong_mentions(mentions, suite.tools, document)
        mentions = []
    if not routes and not spec.script:
        raise document.error("the model is `scripted`, so the fixture needs a `script`. Or pass --model", "script")

    checks = per_turn + sorted(suite.checks + overall, key=lambda check: check.kind)
    turn_ends = inform_change_checks(checks, suite.tools, len(spec.user_messages) - 1)
    if suite.output_schema:
        inform_output_checks(checks, suite.output_schema)
    environment = await load_environment(spec.environment, document, references) or suite.environment
    if environment is None:
        _refuse_state_checks(checks, document)
    make_case: Callable[..., Case] = Case
    declared = parts_of(suite.variant).declared
    if declared is not None and declared not in suite.spec.variants:
        make_case = partial(SkippedCase, reason=f"its suite has no variant `{declared}`")
    elif spec.skip:
        make_case = partial(SkippedCase, reason=spec.skip)
    case = make_case(
        id=CaseId(file.id, variant=suite.variant),
        file=file,
        suite=suite,
        source=document,
        description=spec.description,
        tags=spec.tags,
        inputs=spec.user_messages,
        input_files=_input_files(spec, document, references),
        instructions=filled(_instructions(resource, references, warnings), spec.variables),
        variables=spec.variables,
        routes=routes,
        script=spec.script,
        mocks=suite.mocks | mocks,
        checks=checks,
        scorers=suite.scorers | await resolve_checks(per_turn + overall, document, references),
        mentions=mentions,
        max_steps=(metadata and metadata.max_steps) or suite.max_steps,
        sets_max_steps=bool((metadata and metadata.max_steps) or suite.spec.max_steps),
        resource=resource,
        trials=spec.trials or suite.spec.trials or 1,
        pass_rate=spec.pass_rate or suite.spec.pass_rate,
        warnings=warnings,
        metadata=metadata.as_written() if metadata else {},
        now=spec.now or suite.agent.now,
        history_is_script=history_is_script,
        history=_earlier_messages(spec, suite.agent.is_own, document),
        system_messages=_system_messages(spec, suite.agent.is_own, document),
        turn_ends=turn_ends,
        environment=environment,
        simulation=_load_simulation(spec, document, suite.project, bool(turn_ends)),
        approve=spec.approve,
        turn_approvals=turn_approvals(spec, suite.agent, document),
    )
    if suite.judges and any(placed.check.traits.is_judged for placed in checks) and references.labels(file):
        opening = case.opening
        case.labels = [label for label in references.labels(file) if opening in (None, label.opening)]
    if case.forgets:
        warnings.append(_NO_MEMORY)
    return case
