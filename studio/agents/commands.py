"""The process of a `command` agent for one conversation, and what it wrote if it died."""

import os
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from urllib.parse import unquote

from studio.agents.gateway.connection import AgentConnection
from studio.agents.gateway.server import Gateway
from studio.agents.hosting import Hosting
from studio.agents.processes.child import AgentRaised, Child, Exited
from studio.agents.processes.journals import Journals, Observation, Readings, package_stamps
from studio.agents.processes.variables import agent_environment, conversation_variables, new_token
from studio.agents.warm_start.spares import Launched
from studio.domain.case import Case
from studio.domain.problems import Problem, StudioError
from studio.domain.results import Trial
from studio.domain.suite import Suite
from studio.domain.text import clip
from studio.domain.values import Json, as_text
from studio.loading.discovery import relative

_PYTHON_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_OTHER_FRAME = re.compile(r"(?:file://)?(/[^\s():]+):(\d+)")
_ERROR_LINE = re.compile(r"(Uncaught )?[\w.]*(Error|Exception)\b")
_NODE_CARET = re.compile(r"\s*\^+\s*")
_PYTHON_TRACEBACK = "Traceback (most recent call last):"
_LIBRARY = re.compile("site-packages|node_modules")
_SECONDS_TO_LEAVE = 0.2


def _after_last(lines: list[str], positions: list[int]) -> list[str]:
    return lines[positions[-1] + 1 :] if positions else []


def _carets(lines: list[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if _NODE_CARET.fullmatch(line)]


def _thrown_by_node(report: list[str]) -> str:
    """A thrown object that is no Error may take many lines."""
    if report[0] in ("{", "["):
        return " ".join(line.strip() for line in report if not line.startswith("Node.js v"))
    return next((line for line in report if _ERROR_LINE.match(line)), report[0])


def _without_earlier_logs(lines: list[str]) -> list[str]:
    """An error that the agent caught and logged has frames too. Node's report starts two lines above its caret."""
    carets = _carets(lines)
    if not carets or _PYTHON_TRACEBACK in lines:
        return lines
    return lines[max(0, carets[-1] - 2) :]


def _error_line(lines: list[str]) -> str | None:
    """Python ends a traceback with its error. Node points at the source, then prints the error and much else."""
    traceback = _after_last(lines, [index for index, line in enumerate(lines) if line == _PYTHON_TRACEBACK])
    if traceback:
        return next((line for line in traceback if not line[0].isspace()), None)
    report = _after_last(lines, _carets(lines))
    if report:
        return _thrown_by_node(report)
    return next((line for line in reversed(lines) if _ERROR_LINE.match(line)), None)


def _other_frames(text: str) -> list[tuple[str, str]]:
    """Node names an ES module by its URL, in which a space is escaped."""
    return [(unquote(file), line) for file, line in _OTHER_FRAME.findall(text)]


def _place_in_project(text: str, root: str) -> tuple[str | None, int | None]:
    """The innermost frame, which Python prints last and others first."""
    for file, line in _PYTHON_FRAME.findall(text)[::-1] or _other_frames(text):
        path = os.path.join(root, file)
        if path.startswith(root) and os.path.isfile(path) and not _LIBRARY.search(path[len(root) :]):
            return relative(path, root), int(line)
    return None, None


def _explain_crash(last_words: Iterable[str], exited: Exited, root: str) -> StudioError:
    lines = _without_earlier_logs([line for line in last_words if line.strip()])
    error = _error_line(lines)
    message = f"the agent {exited} before it answered"
    if lines:
        message += f": {clip((error or lines[-1]).strip(), 300)}"
    problem = Problem(message, *_place_in_project("\n".join(lines), root))
    return AgentRaised(problem, error.strip()) if error else StudioError(problem)


@dataclass
class _CommandAgent:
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
            raise _explain_crash(self.child.last_words, exited, self.suite.project.root) from None
        return "" if message["output"] is None else as_text(message["output"])

    async def overdue(self, message: str) -> StudioError:
        return StudioError(f'{message}. It should write one line, {{"output": "…"}}, for each turn')


class _Launcher:
    def __init__(self, case: Case, gateway: Gateway, address: str, journals: Journals, readings: Readings) -> None:
        self._case = case
        self._gateway = gateway
        self._address = address
        self._journals = journals
        self._readings = readings

    def _environment(self, thread_id: str, token: str) -> dict[str, str]:
        environment = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        environment |= agent_environment(self._case.suite, self._address, token)
        return environment | conversation_variables(self._case, thread_id, self._address, token)

    async def launch(self, thread_id: str) -> Launched:
        suite = self._case.suite
        root = self._case.file.root
        command = suite.agent.command or []
        journals = self._journals
        token = new_token()
        environment = self._environment(thread_id, token)
        packages = package_stamps(root)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(journals.new_journal(self._readings, command)))
            declared = stack.enter_context(self._gateway.reserve(token))
            try:
                child = await Child.start(command, root, journal.hooked(environment, journals.offline))
            except (OSError, ValueError) as error:
                raise StudioError(f"cannot start `{command[0]}`: {getattr(error, 'strerror', error)}") from None
            log: list[str] = []
            child.log = log.append
            return Launched(suite, environment, packages, journal, declared, child, log, stack.pop_all())

    def fits(self, spare: Launched) -> bool:
        """Whether it was started with all that this fixture would give it."""
        given = spare.environment
        return given == self._environment(given["STUDIO_THREAD_ID"], given["OPENAI_API_KEY"])


@asynccontextmanager
async def run_command(
    connection: AgentConnection, trial: Trial, gateway: Gateway, hosting: Hosting, observation: Observation
) -> AsyncIterator[_CommandAgent]:
    conversation = connection.conversation
    suite = conversation.case.suite
    journals = hosting.journals
    readings = observation.readings
    launcher = _Launcher(conversation.case, gateway, await gateway.address(), journals, readings)
    async with hosting.spares.process(suite, readings, trial.thread_id, launcher.launch, launcher.fits) as launched:
        trial.thread_id = launched.environment["STUDIO_THREAD_ID"]
        trial.resource_id = launched.environment["STUDIO_RESOURCE_ID"]
        connection.calls.declared.add(launched.declared)
        connection.calls.on_real_tools = launched.journal.mark_real_tools
        launched.child.log = conversation.log
        for line in launched.log:
            conversation.log(line)
        token = launched.environment["OPENAI_API_KEY"]
        grace = 0.0
        with launched.closing, journals.conversing(launched.journal, observation), gateway.admit(token, connection):
            try:
                yield _CommandAgent(launched.child, suite)
                grace = _SECONDS_TO_LEAVE
            finally:
                await launched.child.stop(grace)
