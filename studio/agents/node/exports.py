"""Uses what a suite names as `FILE#EXPORT`, other than its target: schemas, models, a patcher and scorers."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from studio.agents.gateway.connection import AgentConnection, provider_at, run_until_quiet
from studio.agents.gateway.incoming import Incoming, side_path_request
from studio.agents.gateway.server import Gateway
from studio.agents.node.hosts import NO_GATEWAY, NodeHosts, NodeRun
from studio.agents.processes.child import MustStartAgain
from studio.agents.processes.journals import Readings
from studio.agents.processes.variables import conversation_variables, new_token
from studio.domain.events import SCRIPTED
from studio.domain.problems import Invalid, Problem, StudioError
from studio.domain.providers import VENDORS, Route
from studio.domain.results import Trial
from studio.domain.suite import Export, Project, Suite
from studio.domain.values import Json, decode
from studio.engine.conversation import Conversation
from studio.loading.discovery import relative
from studio.loading.files import Dependent
from studio.source_code.javascript import exported_names
from studio.wire.base import Address, Wire


class _ScorerConnection(AgentConnection):
    """A scorer's own model calls. They are a judge's, so no script, `--model` or tier answers them."""

    def __init__(self, conversation: Conversation, trial: Trial, variables: dict[str, str]) -> None:
        # On a branch, so that it changes nothing of what is being graded.
        super().__init__(conversation.branch(conversation.case, lambda: None, lambda: False), trial)
        self.variables = variables
        self._graded = conversation

    def _judge_route(self, wire: Wire, address: Address) -> Route:
        """A client with no address of its own goes where the agent's would, if that is the project's own server."""
        provider = self._graded.case.suite.agent.provider
        is_own_server = provider not in (*VENDORS, SCRIPTED) and not address.meant_for
        self._count_other_request()
        return self._named_route(provider if is_own_server else None, wire, address)

    async def answer_side_path(self, wire: Wire, address: Address, data: bytes) -> Json:
        request = side_path_request(self._judge_route(wire, address), address, data)
        return decode((await self._graded.send([request], "judge")).body)

    async def answer(self, wire: Wire, address: Address, data: bytes, has_hung_up: Callable[[], bool]) -> Json:
        try:
            incoming = Incoming.read(wire, address, data, self._earlier, self._trial.thread_id)
            route = self._judge_route(wire, address)
            request = incoming.to(route, self._graded.trial, provider_has_the_state=False)
        except Invalid as error:
            raise StudioError(f"the gateway refused a request of the scorer's: {error}") from None
        answer = await self._graded.send([request], "judge")
        is_translated = not answer.body or route.provider.spec.api != wire.api
        body = self._write_reply(incoming, answer.reply) if is_translated else decode(answer.body)
        self._earlier |= wire.remember(incoming.history, body)
        return body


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
    run: NodeRun, suite: Suite, connection: _ScorerConnection | None, operation: str, target: Export, *args: Json
) -> Json:
    """Waiting for a model does not count."""
    use = run.call(target.name, "useExport", operation, target.path, target.name, *args)
    using = await run_until_quiet(use, suite.project.spec.python_timeout, connection)
    if using.cancelled():
        raise await _overdue(run, suite, target)
    return using.result()


async def use_export(
    hosts: NodeHosts,
    suite: Suite,
    reader: Dependent,
    operation: str,
    target: Export,
    *args: Json,
    log: Callable[[str], None],
    connection: _ScorerConnection | None = None,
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
    connection = _ScorerConnection(conversation, trial, variables)
    reader = Dependent.fixture(case.file)
    with gateway.admit(token, connection):
        return await use_export(
            hosts, suite, reader, "score", scorer, *args, log=conversation.log, connection=connection
        )
