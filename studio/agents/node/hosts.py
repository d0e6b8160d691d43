"""A Node host serves many runs at once, each with its own copy of the project's modules. So it outlasts saves."""

import asyncio
import inspect
import itertools
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from studio.agents.processes.child import AgentRaised, Child, Exited, MustStartAgain, drop
from studio.agents.processes.journals import NODE_CODE, JournalReader, Journals, Readings, package_stamps
from studio.agents.processes.variables import agent_environment
from studio.domain.problems import Problem, StudioError
from studio.domain.suite import Suite
from studio.domain.values import Json, dumps
from studio.inside.files import stamp_of
from studio.loading.discovery import relative
from studio.source_code.javascript_rewriting import as_function, replace_bodies, with_types_only

_COMMAND = [
    "node",
    "--experimental-import-meta-resolve",
    "--no-warnings",
    "--heap-growing-percent=30",
    os.path.join(NODE_CODE, "host.mjs"),
]
_RECORDS_OF_INSTALLS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")
_MOST_AT_REST = 4
_MOST_RUNS = 2000
"""Some libraries keep a little of every run, so a host is replaced in time."""
_SECONDS_FOR_A_PING = 1
NO_GATEWAY = ("http://127.0.0.1:9", "studio-none")
"""Each run has the gateway's address and a token of its own, in place of these."""


@cache
def _zone_of(now: str) -> str:
    """Node takes only a zone's name. Those of whole hours count westwards."""
    moment = datetime.fromisoformat(now)
    offset = moment.utcoffset() or timedelta()
    hours, minutes = divmod(offset, timedelta(hours=1))
    if not minutes:
        return f"Etc/GMT{-hours:+}"
    zones = (name for name in sorted(available_timezones()) if moment.astimezone(ZoneInfo(name)).utcoffset() == offset)
    return next(zones, "UTC")


class NodeRun:
    """One use of the project's code: a conversation, a score or a look at a schema."""

    def __init__(self, host: "_NodeHost", suite: Suite, journal: JournalReader) -> None:
        self.number = next(host.numbers)
        self.journal = journal
        self.log: Callable[[str], None] = drop
        self.handlers: dict[str, Callable[..., Json]] = {
            "asFunction": as_function,
            "noteManifest": host.note_manifest,
            "withTypesOnly": with_types_only,
            "replaceBodies": self._replace,
        }
        """What the run may ask of the studio."""
        self.crash: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._host = host
        self._suite = suite

    @property
    def is_running(self) -> bool:
        return not self.crash.done()

    def _replace(self, path: str, source: str) -> str:
        tools = {each.name: each.tool for each in self._suite.definitions if each.path == path}
        return replace_bodies(source, path, tools)

    async def call(self, subject: str, operation: str, *args: Json) -> Json:
        """`subject` is the user's name for what runs. Raises StudioError, AgentRaised or MustStartAgain."""
        answer = self._host.ask(self.number, operation, *args)
        try:
            await asyncio.wait([answer, self.crash], return_when=asyncio.FIRST_COMPLETED)
        finally:
            answer.cancel()
        message = (self.crash if self.crash.done() else answer).result()
        if "mustStartAgain" in message:
            raise MustStartAgain
        if "misuse" in message:
            raise StudioError(f"{subject} {message['misuse']}")
        if "raised" not in message:
            return message.get("value")
        path, line = message.get("place") or (None, None)
        problem = Problem(
            f"{subject} threw {message['raised']}", path and relative(path, self._suite.project.root), line
        )
        raise AgentRaised(problem, message["raised"]) if operation == "turn" else StudioError(problem)

    async def overdue(self, message: str) -> StudioError:
        """Raises MustStartAgain if it may have been another run that kept the process busy."""
        if not await self._host.responds():
            await self._host.stop("was ended, since it did not respond")
            if "mustStartAgain" in self.crash.result():
                raise MustStartAgain
        return StudioError(message)


class _NodeHost:
    def __init__(self, child: Child, journal: JournalReader) -> None:
        self.numbers = itertools.count(1)
        self.runs: dict[int, NodeRun] = {}
        self.runs_begun = 0
        self.has_ended = False
        self._manifests: dict[str, str] = {}
        """The stamp of each package.json of the project that Node has read. It never reads one again."""
        self.has_ended_several = False
        """No one can tell which of its runs was at fault."""
        self._child = child
        self._journal = journal
        self._answers: dict[int, asyncio.Future[Json]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._listening = asyncio.create_task(self._listen())
        child.log = self._log

    def note_manifest(self, path: str) -> None:
        self._manifests.setdefault(path, stamp_of(path))

    @property
    def is_usable(self) -> bool:
        if self.has_ended or self.runs_begun >= _MOST_RUNS:
            return False
        return all(stamp_of(path) == stamp for path, stamp in self._manifests.items())

    def _log(self, text: str) -> None:
        """What a program that a run started has written."""
        for run in self.runs.values() if text and len(self.runs) == 1 else ():
            run.log(text)

    def ask(self, run: int, operation: str, *args: Json) -> asyncio.Future[Json]:
        number = next(self.numbers)
        self._answers[number] = answer = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda _: self._answers.pop(number))
        self._child.send({"id": number, "run": run, "operation": operation, "args": args})
        return answer

    async def responds(self) -> bool:
        done, _ = await asyncio.wait([self.ask(0, "ping")], timeout=_SECONDS_FOR_A_PING)
        return bool(done)

    async def _answer(self, message: Json) -> None:
        answer: dict[str, Json] = {"error": "its conversation has ended"}
        try:
            if run := self.runs.get(message["run"]):
                value = run.handlers[message["operation"]](*message["args"])
                answer = {"value": await value if inspect.isawaitable(value) else value}
        except Exception as error:
            answer = {"error": str(error)}
        finally:
            self._child.send({"answers": message["id"], **answer})

    def _take(self, message: Json) -> None:
        kind = message["studio"]
        if kind == "ask":
            task = asyncio.create_task(self._answer(message))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
        elif kind == "answer":
            if (answer := self._answers.get(message["id"])) and not answer.done():
                answer.set_result(message)
        elif run := self.runs.get(message.get("run")):
            if kind == "log":
                run.log(message["text"])
            elif not run.crash.done():
                run.crash.set_result(message)
        elif kind == "crash" and "run" not in message:
            self._end_runs(message)

    def _end_runs(self, crash: Json) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        self.has_ended_several = len(self.runs) > 1
        for run in self.runs.values():
            if not run.crash.done():
                run.crash.set_result({"mustStartAgain": True} if self.has_ended_several else crash)

    async def _listen(self) -> None:
        try:
            while True:
                self._take(await self._child.receive(lambda keys: "studio" in keys))
        except (Exited, StudioError) as error:
            last_words = next((line for line in self._child.last_words if "Error" in line), "")
            self._end_runs({"misuse": f"ended Node, which {error}. {last_words}".removesuffix(". ")})

    async def stop(self, why: str = "was ended") -> None:
        self._end_runs({"misuse": why})
        self._listening.cancel()
        self._journal.close()
        await self._child.stop()


class NodeHosts:
    """Those of a session: one for all suites whose code would find the same surroundings."""

    def __init__(self, journals: Journals) -> None:
        self.journals = journals
        self._hosts: dict[str, _NodeHost] = {}
        """The one that was used last comes last."""
        self._apart: set[Readings] = set()
        """Code that has taken a shared process down with it. Each of its runs gets a process of its own."""
        self._starting = asyncio.Lock()
        self._installs = 0

    def note_new_packages(self) -> None:
        """No host that is running will be used again."""
        self._installs += 1

    async def _start(self, suite: Suite, environment: dict[str, str]) -> _NodeHost:
        root = suite.project.root
        for folder in (Path(root), *Path(root).parents):
            for record in _RECORDS_OF_INSTALLS:
                self.journals.packages.note(str(folder / "node_modules" / record))
        journal = self.journals.new_journal(self.journals.readings(suite), _COMMAND)
        try:
            child = await Child.start(_COMMAND, root, journal.hooked(environment, self.journals.offline))
        except OSError as error:
            journal.close()
            raise StudioError(f"cannot start `node`: {error.strerror}. Install Node 22 or later") from None
        return _NodeHost(child, journal)

    async def _shared_host(self, suite: Suite, environment: dict[str, str]) -> _NodeHost:
        key = dumps([suite.project.root, environment, package_stamps(suite.project.root), self._installs])
        async with self._starting:
            host = self._hosts.pop(key, None)
            if host and not host.is_usable:
                self._hosts[f"outdated {id(host)}"] = host  # It may still have runs to finish.
                host = None
            if not host:
                host = await self._start(suite, environment)
            at_rest = [each for each, other in self._hosts.items() if not other.runs]
            kept = [each for each in at_rest if self._hosts[each].is_usable][1 - _MOST_AT_REST :]
            for surplus in set(at_rest) - set(kept):
                await self._hosts.pop(surplus).stop()
            self._hosts[key] = host
        return host

    @asynccontextmanager
    async def run(
        self,
        suite: Suite,
        readings: Readings,
        variables: dict[str, str] | None = None,
        now: str | None = None,
        max_steps: int | None = None,
    ) -> AsyncIterator[NodeRun]:
        """The files that it reads go into `readings`. Without the gateway's `variables` it can call no model."""
        environment = agent_environment(suite, *NO_GATEWAY)
        if now:
            environment |= {"STUDIO_NOW": now, "TZ": _zone_of(now)}
        is_apart = readings in self._apart
        host = await (self._start if is_apart else self._shared_host)(suite, environment)
        with closing(self.journals.new_journal(readings, _COMMAND)) as journal:
            run = NodeRun(host, suite, journal)
            hook = journal.hooked(environment, self.journals.offline)["STUDIO_OBSERVER"]
            settings = {
                "root": suite.project.root,
                "journal": journal.path,
                "variables": {**(variables or {}), "STUDIO_OBSERVER": hook},
                "filesWithTools": [each.path for each in suite.definitions],
                "maxSteps": max_steps,
            }
            run.handlers["noteLibrary"] = self.journals.packages.note
            host.runs[run.number] = run
            host.runs_begun += 1
            host.ask(run.number, "begin", settings)
            try:
                yield run
            finally:
                del host.runs[run.number]
                host.ask(run.number, "end")
                with suppress(OSError):
                    journal.catch_up()
                if host.has_ended_several:
                    self._apart.add(readings)
                if is_apart:
                    await host.stop()

    async def close(self) -> None:
        await asyncio.gather(*(host.stop() for host in self._hosts.values()))
        self._hosts.clear()
