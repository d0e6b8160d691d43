"""The process of a `command` agent, for one conversation."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass

from studio.agents.child import Child, Exited
from studio.agents.connection import AgentConnection
from studio.agents.crashes import explain_crash
from studio.agents.gateway import Gateway, new_token
from studio.agents.hosting import Hosting
from studio.agents.observing import Observation, Readings
from studio.agents.processes import AgentProcess, agent_environment, conversation_variables
from studio.agents.spares import Launched, package_stamps
from studio.domain.case import Case
from studio.domain.problems import StudioError
from studio.domain.results import Trial, new_thread_id
from studio.domain.suite import Suite
from studio.domain.values import Json, as_text

_SECONDS_TO_LEAVE = 0.2


@dataclass
class _Command:
    child: Child
    suite: Suite

    @property
    def is_running(self) -> bool:
        return self.child.is_running

    async def say(self, text: str, files: list[Json]) -> str:
        self.child.send({"input": text, "files": files} if files else {"input": text})
        try:
            message = await self.child.receive(lambda keys: keys == {"output"})
        except Exited as exited:
            raise explain_crash(self.child.last_words, exited, self.suite.project.root) from None
        return "" if message["output"] is None else as_text(message["output"])

    async def overdue(self, message: str) -> StudioError:
        return StudioError(f'{message}. It should write one line, {{"output": "…"}}, for each turn')


class _Launcher:
    def __init__(self, case: Case, gateway: Gateway, address: str, hosting: Hosting, readings: Readings) -> None:
        self._case = case
        self._gateway = gateway
        self._address = address
        self._hosting = hosting
        self._readings = readings

    def _environment(self, thread_id: str, token: str) -> dict[str, str]:
        environment = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        environment |= agent_environment(self._case.suite, self._address, token)
        return environment | conversation_variables(self._case, thread_id, self._address, token)

    async def launch(self, thread_id: str) -> Launched:
        suite = self._case.suite
        root = self._case.file.root
        command = suite.agent.command or []
        observer = self._hosting.observer
        token = new_token()
        environment = self._environment(thread_id, token)
        packages = package_stamps(root)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(observer.new_journal(self._readings, command)))
            declared = stack.enter_context(self._gateway.reserve(token))
            try:
                child = await Child.start(command, root, journal.hooked(environment, observer.offline))
            except (OSError, ValueError) as error:
                raise StudioError(f"cannot start `{command[0]}`: {getattr(error, 'strerror', error)}") from None
            log: list[str] = []
            child.log = log.append
            return Launched(suite, environment, packages, journal, declared, child, log, stack.pop_all())

    async def take_spare(self) -> Launched | None:
        """One that was started with all that this fixture would give it."""
        spare = await self._hosting.spares.take(self._case.suite, self._readings)
        if spare is None:
            return None
        given = spare.environment
        if given == self._environment(given["STUDIO_THREAD_ID"], given["OPENAI_API_KEY"]):
            return spare
        await spare.stop()
        return None

    async def prepare_for_a_save(self) -> None:
        spares = self._hosting.spares
        if self._hosting.starters.is_watching and spares.wants(self._case.suite, self._readings):
            with suppress(StudioError):
                await spares.keep(await self.launch(new_thread_id()))


@asynccontextmanager
async def run_command(
    connection: AgentConnection, trial: Trial, gateway: Gateway, hosting: Hosting, observation: Observation
) -> AsyncIterator[AgentProcess]:
    conversation = connection.conversation
    owner = observation.readings.dependent
    launcher = _Launcher(conversation.case, gateway, await gateway.address(), hosting, observation.readings)
    launched = await launcher.take_spare() or await launcher.launch(trial.thread_id)
    trial.thread_id = launched.environment["STUDIO_THREAD_ID"]
    trial.resource_id = launched.environment["STUDIO_RESOURCE_ID"]
    connection.calls.declared.add(launched.declared)
    connection.calls.on_real_tools = launched.journal.mark_real_tools
    launched.child.log = conversation.log
    for line in launched.log:
        conversation.log(line)
    token = launched.environment["OPENAI_API_KEY"]
    grace = 0.0
    hosting.spares.running[owner] += 1
    with launched.closing, hosting.observer.conversing(launched.journal, observation), gateway.admit(token, connection):
        try:
            yield _Command(launched.child, conversation.case.suite)
            grace = _SECONDS_TO_LEAVE
        finally:
            hosting.spares.running[owner] -= 1
            await launched.child.stop(grace)
    await launcher.prepare_for_a_save()
