"""A `target` in TypeScript or JavaScript for one conversation, and its tools' schemas, which judge the mocks."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec

from studio.agents.gateway.calls import Declaration
from studio.agents.gateway.connection import AgentConnection
from studio.agents.gateway.server import Gateway
from studio.agents.node.hosts import NodeHosts, NodeRun
from studio.agents.processes.journals import Observation
from studio.agents.processes.variables import conversation_variables, new_token
from studio.domain.case import Case
from studio.domain.mocks import with_files
from studio.domain.problems import Invalid, Problem, SourceError, StudioError
from studio.domain.results import Trial
from studio.domain.schemas import Schema, Violation
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.loading.documents import Document
from studio.loading.mocks import reported_violations, responses_of, schema_problems
from studio.models.live import load_transport_ahead
from studio.source_code.javascript_tools import ToolSearch, search_in


def _schema(document: Json) -> Schema | None:
    with suppress(Invalid):
        return Schema(document)
    return None


class _ToolSchemas:
    def __init__(self, run: NodeRun) -> None:
        self.tools: dict[str, Tool] = {}
        self._run = run
        self._with_output: set[str] = set()

    def note(self, described: list[Json]) -> None:
        for each in described:
            name = each["name"]
            self.tools[name] = Tool(name, "", _schema(each["inputSchema"]), _schema(each["outputSchema"]))
            if each["hasOutput"]:
                self._with_output.add(name)

    async def _violations(self, name: str, values: list[Json]) -> list[list[Violation]]:
        reported = await self._run.call(f"the outputSchema of {name}", "violations", name, values)
        return reported_violations(reported, values, self.tools[name].output_schema)

    async def mock_problems(self, case: Case) -> list[Problem]:
        problems: list[Problem] = []
        for name in sorted(self._with_output & case.mocks.keys()):
            placed = case.mocks[name]
            urls = {path: file.url for path, file in placed.files.items()}
            responses = [with_files(each, urls.get) if urls else each for each in responses_of(placed.mock)]
            document = Document.of(case.source if placed.outline.source.file == case.source.file else case.suite.source)
            violations = await self._violations(name, responses)
            problems += schema_problems(name, placed.mock, violations, self.tools[name].output_schema, document)
        return problems

    async def refuse_wrong_result(self, case: Case, name: str, result: Json) -> None:
        """Raises SourceError. What a template or an environment gives is known only now."""
        placed = case.mocks.get(name)
        if name not in self._with_output:
            return
        if placed and any(pattern.template is not None for pattern in placed.mock.patterns):
            subject, source = f"the mock of {name}", placed.outline.source
        elif case.environment and not placed:
            subject, source = f"the environment's answer to {name}", case.environment.source
        else:
            return
        (violations,) = await self._violations(name, [result])
        if violations:
            raise SourceError(f"{subject} breaks its outputSchema: {'; '.join(map(str, violations[:5]))}", source)


class NodeTarget:
    def __init__(self, run: NodeRun, connection: AgentConnection) -> None:
        self.run = run
        self._connection = connection
        self._has_started = False
        self.schemas = _ToolSchemas(run)
        run.log = connection.conversation.log
        connection.calls.own_tools = self.schemas.tools
        connection.calls.tools_in_source = lambda: self._source().declared
        run.handlers |= {"declare": self._declare, "call": self._call, "report": connection.calls.report}
        run.handlers["schemas"] = lambda described: connection.serve(self._check_mocks(described))

    @property
    def is_running(self) -> bool:
        return self.run.is_running

    def _declare(self, declaration: Json) -> None:
        self._connection.declare(msgspec.convert(declaration, Declaration))

    async def _check_mocks(self, described: list[Json]) -> None:
        self.schemas.note(described)
        if problems := await self.schemas.mock_problems(self._connection.conversation.case):
            raise StudioError(*problems)

    async def _run_tool(self, name: str, args: Json, delegates: bool) -> Json:
        answer = await self._connection.calls.run(name, args, delegates=delegates)
        if "result" in answer:
            await self.schemas.refuse_wrong_result(self._connection.conversation.case, name, answer["result"])
        return answer

    async def _call(self, name: str, args: Json, delegates: bool) -> Json:
        connection = self._connection
        running = partial(self._run_tool, name, args, delegates)
        return await connection.serve(connection.forwarder.run_tool(name, args, running))

    def _source(self) -> ToolSearch:
        """Only Node knows which files an import names, so these are the ones that it has read."""
        return search_in(self._connection.conversation.case.suite.project.root, self.run.journal.paths_read())

    def _refuse_stale_functions(self) -> None:
        suite = self._connection.conversation.case.suite
        source = self._source() if suite.definitions else None
        for each in suite.definitions:
            if source and (rival := source.runs_in_place_of(each.tool, each.name)):
                message = f"the tool `{each.tool}` runs `{rival}`, which does not call `{each.name}`. Name that"
                raise SourceError(message, suite.source.at_path("agent", "tools", each.tool, "function"))

    async def start(self) -> None:
        suite = self._connection.conversation.case.suite
        assert suite.export
        if not self._has_started:
            self._declare({"replaced": [each.tool for each in suite.definitions]})
            await self.run.call(suite.export.name, "start", suite.export.path, suite.export.name)
            self._has_started = True
            self._refuse_stale_functions()

    async def say(self, text: str, files: list[Json]) -> str | None:
        conversation = self._connection.conversation
        suite = conversation.case.suite
        assert suite.export
        await self.start()
        turn = {"text": text, "files": files, "approve": conversation.case.approval_in(conversation.turn.index)}
        output: str | None = await self.run.call(suite.export.name, "turn", turn)
        return output

    async def overdue(self, message: str) -> StudioError:
        return await self.run.overdue(message)


@asynccontextmanager
async def run_target(
    connection: AgentConnection, trial: Trial, gateway: Gateway, hosts: NodeHosts, observation: Observation
) -> AsyncIterator[NodeTarget]:
    case = connection.conversation.case
    token = new_token()
    variables = conversation_variables(case, trial.thread_id, await gateway.address(), token)
    max_steps = case.max_steps if case.sets_max_steps else None
    async with hosts.run(case.suite, observation.readings, variables, case.now, max_steps) as run:
        if case.routes and not hosts.journals.offline:
            load_transport_ahead()
        connection.calls.on_real_tools = run.journal.mark_real_tools
        with hosts.journals.conversing(run.journal, observation), gateway.admit(token, connection):
            try:
                yield NodeTarget(run, connection)
            finally:
                run.journal.catch_up()
                if tool := run.journal.unreplaced_tool:
                    message = (
                        f"the agent loads the file of `{tool}` in another process or thread, where its body cannot be "
                        "replaced. Name the function that starts that work"
                    )
                    raise SourceError(message, case.suite.source.at_path("agent", "tools", tool, "function"))
        observation.is_observed = True
