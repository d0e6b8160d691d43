"""Tools with state: a conversation's calls, answered by the user's own Python in a host."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from studio.agents.hosting import Hosting
from studio.agents.processes.child import drop
from studio.agents.python.hosts import PythonHost
from studio.agents.python.shared import STATE_PREFIX
from studio.checks.code_checks import CodeCheck, State
from studio.domain import limits
from studio.domain.case import JOINED, Case
from studio.domain.checks import Check
from studio.domain.events import ENVIRONMENT, StateChange, ToolCall, Turn
from studio.domain.problems import SourceError, StudioError
from studio.domain.suite import Export, PythonName, Suite, Tool
from studio.domain.values import Json
from studio.engine.mocks import limit_error
from studio.loading.files import Dependent
from studio.loading.mocks import output_violations


def state_folder(case: Case) -> AbstractContextManager[str | None]:
    """Where the states wait for the case's scorers, if it has any, so that none passes through the studio."""
    if case.environment and case.scorers:
        return TemporaryDirectory(prefix=STATE_PREFIX)
    return nullcontext()


def _parameters_of(tool: Tool | None) -> list[str] | None:
    schema = tool.input_schema.document if tool and tool.input_schema else {}
    return list(schema.get("properties", ())) or None


class OpenEnvironment:
    """The environment of one conversation. It has its host to itself, so a crash harms no other."""

    def __init__(self, case: Case, suite: Suite, hosting: Hosting, host: PythonHost) -> None:
        assert case.environment
        self._case = case
        self._environment = case.environment
        self._suite = suite
        self._hosting = hosting
        self._host = host
        self._checks = [placed for placed in case.checks if isinstance(placed.check, State | CodeCheck)]
        self._one_at_a_time = asyncio.Lock()
        self._executions: Counter[str] = Counter()
        self._last_answers: dict[Hashable, Json] = {}
        self._failure: StudioError | SourceError | None = None

    async def _ask(self, operation: str, *args: Json, target: PythonName | None = None) -> Json:
        """After one failure the state is unknown, so every later request fails too."""
        async with self._one_at_a_time:
            if self._failure:
                raise self._failure
            seconds = self._case.suite.project.spec.python_timeout
            reader = Dependent.fixture(self._case.file)
            target = target or self._environment.factory
            self._failure = SourceError("a call of the environment was broken off", self._environment.source)
            try:
                value = await self._host.call_within(seconds, reader, operation, target, *args)
            except StudioError as error:
                self._host.is_spoiled = True
                self._failure = error if error.problems[0].file else SourceError(str(error), self._environment.source)
                raise self._failure from None
            self._failure = None
            return value

    async def start(self) -> None:
        kept_turns = sorted({placed.turn for placed in self._checks if placed.turn is not None})
        await self._ask("start_environment", self._environment.args, kept_turns)

    async def answer(self, call: ToolCall) -> bool:
        """True if the same call got another answer last time, so that it is no repeat."""
        tool = self._case.suite.tools.get(call.name)
        parameters = _parameters_of(tool)
        answer = await self._ask(
            "call_environment", call.turn, call.name, call.args, parameters, limits.STATE_CHANGES + 1
        )
        call.mock = ENVIRONMENT
        call.result = answer["result"]
        call.error = answer["error"]
        call.changes = [StateChange(*change) for change in answer["changes"]]
        self._executions[call.name] += 1
        # Production has no such limit, so the call has had its effect on the state all the same.
        if tool and tool.cap is not None and self._executions[call.name] > tool.cap:
            call.result = None
            call.error = limit_error(call.name, tool.cap)
            return False
        if call.error is None:
            await self._patch_and_validate(call)
        outcome = (call.result, call.error)
        previous = self._last_answers.get((call.turn, call.signature), outcome)
        self._last_answers[call.turn, call.signature] = outcome
        return bool(previous != outcome)

    async def _patch_and_validate(self, call: ToolCall) -> None:
        patcher = self._suite.patcher
        reader = Dependent.fixture(self._case.file)
        if isinstance(patcher, Export):
            (call.result,) = await self._hosting.call(self._suite, reader, "patch", patcher, call.name, [call.result])
        elif patcher:
            (call.result,) = await self._ask("patch", call.name, [call.result], target=patcher)
        tool = self._case.suite.tools.get(call.name)
        if not tool or not tool.output_schema:
            return
        (violations,) = await output_violations(tool, [call.result], partial(self._hosting.call, self._suite, reader))
        if why := "; ".join(map(str, violations[:5])):
            message = f"the environment's answer to {call.name} breaks its outputSchema: {why}"
            self._failure = SourceError(message, self._environment.source)
            raise self._failure

    async def _read(self, turn: int | str, checks: list[Check], folder: str | None) -> Json:
        paths = [path for check in checks if isinstance(check, State) for path in check.conditions]
        has_scorer = any(isinstance(check, CodeCheck) for check in checks)
        return await self._ask("read_environment", turn, paths, folder if has_scorer else None)

    async def note_states(self, turns: list[Turn], folder: str | None) -> None:
        """Gives the end of each turn what the checks read of the state, and no more."""
        if self._failure:
            raise self._failure
        for turn in turns:
            places = (turn.index, None) if turn is turns[-1] else (turn.index,)
            checks = [placed.check for placed in self._checks if placed.turn in places]
            if checks and turn.end:
                turn.end.state = await self._read(turn.index, checks, folder)

    async def note_joined_state(self, turns: list[Turn], folder: str | None) -> None:
        """It opens another environment, so this one may be closed by now."""
        checks = [placed.check for placed in self._checks if placed.turn is None]
        end = turns[-1].end
        if not checks or not end:
            return
        calls = [call for turn in turns for call in turn.calls.values() if call.changes is not None]
        async with open_environment(self._case, self._suite, self._hosting, drop) as fresh:
            for call in calls:
                await fresh.answer(replace(call))
            end.joined_state = await fresh._read(JOINED, checks, folder)


@asynccontextmanager
async def open_environment(
    case: Case, suite: Suite, hosting: Hosting, log: Callable[[str], None]
) -> AsyncIterator[OpenEnvironment]:
    """A fresh environment, from the code of `suite`."""
    assert case.environment

    async def start(host: PythonHost) -> OpenEnvironment:
        environment = OpenEnvironment(case, suite, hosting, host)
        await environment.start()
        return environment

    pool = hosting.environment_pool(suite, case.environment.factory)
    async with pool.use(Dependent.fixture(case.file), log, start) as environment:
        yield environment
