"""Uses what a suite names as `FILE#EXPORT`, other than its target: schemas, models, a patcher and scorers."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from studio.agents.agent_pool import MustStartAgain
from studio.agents.connection import provider_at
from studio.agents.gateway import Gateway, new_token
from studio.agents.node.hosts import NO_GATEWAY, NodeHosts, NodeRun
from studio.agents.node.scorer_calls import ScorerConnection
from studio.agents.observing import Readings
from studio.agents.processes import conversation_variables
from studio.domain.problems import Invalid, Problem, StudioError
from studio.domain.project import Project
from studio.domain.results import Trial
from studio.domain.suite import Export, Suite
from studio.domain.values import Json, decode
from studio.engine.conversation import Conversation
from studio.loading.discovery import relative
from studio.loading.files import Dependent
from studio.loading.javascript_exports import exported_names


def _model_name(model: Json, project: Project) -> str:
    """A model with an address goes to the provider there, whichever client the app reaches it with."""
    url = model.get("url")
    if not url or urlsplit(url).netloc == urlsplit(NO_GATEWAY[0]).netloc:
        return str(model["name"])
    try:
        return f"{provider_at(url, project)}:{model['name'].partition(':')[2]}"
    except Invalid as error:
        raise Invalid(f"the model {model['name']} cannot be used: {error}") from None


def _state_of(run: Json) -> Json:
    folder = run.get("state_folder")
    return folder and decode(Path(folder, str(run["last_turn"])).read_bytes())


async def _overdue(run: NodeRun, suite: Suite, target: Export) -> StudioError:
    message = f"{target.name} took more than {suite.project.spec.python_timeout:g} s (`pythonTimeout` in studio.yaml)"
    await run.overdue(message)
    line = exported_names(Path(target.path).read_text("utf-8"), target.path).get(target.name.partition(".")[0])
    return StudioError(Problem(message, relative(target.path, suite.project.root), line))


async def _use_in_time(
    run: NodeRun, suite: Suite, connection: ScorerConnection | None, operation: str, target: Export, *args: Json
) -> Json:
    """Waiting for a model does not count."""
    seconds = suite.project.spec.python_timeout
    started = time.monotonic()
    using = asyncio.create_task(run.call(target.name, "useExport", operation, target.path, target.name, *args))
    endings: list[asyncio.Future[Json]] = [using, connection.failure] if connection else [using]
    try:
        while not any(ending.done() for ending in endings):
            quiet = min(time.monotonic() - started, connection.quiet_seconds if connection else seconds)
            if quiet >= seconds:
                raise await _overdue(run, suite, target)
            await asyncio.wait(endings, timeout=seconds - quiet, return_when=asyncio.FIRST_COMPLETED)
    finally:
        using.cancel()
        await asyncio.gather(using, return_exceptions=True)
    if connection and connection.failure.done():
        raise connection.failure.result()
    return using.result()


async def use_export(
    hosts: NodeHosts,
    suite: Suite,
    reader: Dependent,
    operation: str,
    target: Export,
    *args: Json,
    log: Callable[[str], None],
    connection: ScorerConnection | None = None,
) -> Json:
    """`reader` depends on the files that it reads. Only with a `connection` can it call a model."""
    readings = Readings(reader)
    while True:
        try:
            async with hosts.run(suite, readings, connection.variables if connection else None) as run:
                run.log = log
                run.handlers["state"] = lambda: _state_of(args[0])
                value = await _use_in_time(run, suite, connection, operation, target, *args)
            break
        except MustStartAgain:
            continue  # It now gets a process of its own.
    for entry in value["model"] if operation == "config" else ():
        entry["model"] = _model_name(entry["model"], suite.project)
    return value


async def score_with_models(
    conversation: Conversation,
    trial: Trial,
    gateway: Gateway,
    hosts: NodeHosts,
    suite: Suite,
    scorer: Export,
    *args: Json,
) -> Json:
    """The scorer's code is that of `suite`."""
    case = conversation.case
    token = new_token()
    variables = conversation_variables(case, trial.thread_id, await gateway.address(), token)
    connection = ScorerConnection(conversation, trial, variables)
    reader = Dependent.fixture(case.file)
    with gateway.admit(token, connection):
        return await use_export(
            hosts, suite, reader, "score", scorer, *args, log=conversation.log, connection=connection
        )
