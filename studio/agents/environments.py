"""Tools with state: a conversation's calls, answered by the user's own Python in a host."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from tempfile import TemporaryDirectory

from studio.agents.hosting import Host, Hosting
from studio.domain.case import Case
from studio.domain.events import ENVIRONMENT, StateChange, ToolCall, Turn
from studio.domain.problems import SourceError, StudioError
from studio.domain.suite import Suite
from studio.domain.values import Json
from studio.loading.files import Dependent
from studio.scoring.python_check import Python
from studio.scoring.state_check import State


def state_folder(case: Case) -> AbstractContextManager[str | None]:
    """Where the states wait for the case's Python scorers, if it has any, so that none passes through the studio."""
    if case.environment and case.scorers:
        return TemporaryDirectory(prefix="studio-state-")
    return nullcontext()


class OpenEnvironment:
    """The environment of one conversation. It has its host to itself, so a crash harms no other."""

    def __init__(self, case: Case, host: Host, lists_changes: bool) -> None:
        assert case.environment
        self._case = case
        self._environment = case.environment
        self._host = host
        self._lists_changes = lists_changes
        self._checks = [placed for placed in case.checks if isinstance(placed.check, State | Python)]
        self._one_at_a_time = asyncio.Lock()
        self._last_answers: dict[Hashable, Json] = {}
        self._failure: StudioError | SourceError | None = None

    async def _ask(self, operation: str, *args: Json) -> Json:
        """After one failure the state is unknown, so every later request fails too."""
        async with self._one_at_a_time:
            if self._failure:
                raise self._failure
            seconds = self._case.suite.project.spec.python_timeout
            reader = Dependent.fixture(self._case.file)
            self._failure = SourceError("a call of the environment was broken off", self._environment.source)
            try:
                value = await self._host.call_within(seconds, reader, operation, self._environment.factory, *args)
            except StudioError as error:
                self._host.is_spoiled = True
                self._failure = error if error.problems[0].file else SourceError(str(error), self._environment.source)
                raise self._failure from None
            self._failure = None
            return value

    async def start(self) -> bool:
        """False if an earlier conversation of this host has left its mark on the state."""
        kept_turns = sorted({placed.turn for placed in self._checks if placed.turn is not None})
        return bool(await self._ask("start_environment", self._environment.args, kept_turns))

    async def answer(self, call: ToolCall) -> bool:
        """True if the same call got another answer last time, so that it is no repeat."""
        answer = await self._ask("call_environment", call.turn, call.name, call.args, self._lists_changes)
        call.mock = ENVIRONMENT
        call.result = answer["result"]
        call.error = answer["error"]
        call.changes = [StateChange(*change) for change in answer["changes"]]
        outcome = (call.result, call.error)
        previous = self._last_answers.get((call.turn, call.signature), outcome)
        self._last_answers[call.turn, call.signature] = outcome
        return bool(previous != outcome)

    async def note_states(self, turns: list[Turn], folder: str | None) -> None:
        """Gives the end of each turn what the checks read of the state, and no more."""
        if self._failure:
            raise self._failure
        for turn in turns:
            places = (turn.index, None) if turn is turns[-1] else (turn.index,)
            checks = [placed.check for placed in self._checks if placed.turn in places]
            if not checks or not turn.end:
                continue
            paths = [path for check in checks if isinstance(check, State) for path in check.conditions]
            has_scorer = any(isinstance(check, Python) for check in checks)
            turn.end.state = await self._ask("read_environment", turn.index, paths, folder if has_scorer else None)


@asynccontextmanager
async def open_environment(
    case: Case, suite: Suite, hosting: Hosting, log: Callable[[str], None], *, lists_changes: bool = True
) -> AsyncIterator[OpenEnvironment]:
    """A fresh environment, from the code of `suite`."""
    while True:
        async with hosting.environment_pool(suite).lease(log) as host:
            environment = OpenEnvironment(case, host, lists_changes)
            if await environment.start():
                yield environment
                return
            host.is_spoiled = True
