"""The schemas of a target's own tools, which judge a fixture's mocks."""

from contextlib import suppress

from studio.agents.node.hosts import NodeRun
from studio.domain.case import Case
from studio.domain.mocks import with_files
from studio.domain.problems import Invalid, Problem, SourceError
from studio.domain.schemas import Schema, Violation
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.loading.documents import Document
from studio.loading.mocks import reported_violations, responses_of, schema_problems


def _schema(document: Json) -> Schema | None:
    with suppress(Invalid):
        return Schema(document)
    return None


class ToolSchemas:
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
