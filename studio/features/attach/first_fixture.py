"""A fixture whose script calls one tool, and which passes only if that tool's mock answers."""

from collections.abc import Iterator
from typing import NamedTuple

from studio.domain.results import FixtureResult
from studio.domain.schemas import skeleton_at
from studio.domain.values import Json, dumps
from studio.editing.expectations import called_tool
from studio.features.attach.rehearsal import calling_reply, filled
from studio.features.attach.suite_draft import SuiteDraft
from studio.features.attach.survey import SeenTool, Survey

_MOST_TRIES = 3


class FirstFixture(NamedTuple):
    data: dict[str, Json]
    tool: SeenTool | None
    result: FixtureResult | None = None
    """None if it was not run, since a function that only looks like the tool may leave the real one to run."""


def _response(tool: SeenTool, survey: Survey) -> Json:
    own = survey.sighting.own_tools.get(tool.name)
    if own and own.output_schema:
        return filled(skeleton_at(own.output_schema), "example")
    return survey.source.result_for(tool.proposed or tool.named or next(iter(survey.source.bodies_of(tool.name)), None))


def _mocks(tools: list[SeenTool], survey: Survey) -> dict[str, Json]:
    return {tool.name: _response(tool, survey) for tool in tools}


def _candidates(survey: Survey) -> Iterator[FirstFixture]:
    sighting = survey.sighting
    mockable = [tool for tool in survey.tools if tool.proposed or tool.how in ("adapter", "function")]
    by_code = [tool for tool in mockable if tool.is_called_by_code]
    for tool in sorted(mockable, key=lambda tool: (not tool.is_evident, tool.how == "adapter")):
        args = survey.source.arguments_for(next(iter(survey.source.bodies_of(tool.name)), tool.function))
        for index, request in enumerate(sighting.requests[: len(sighting.replies)]):
            if calling := calling_reply(request, tool.name, args):
                fixture = {
                    "description": f"The mock of {tool.name} answers in place of the real tool",
                    "input": f"Use the tool {tool.name}" + (f" with {dumps(calling.args)}." if calling.args else "."),
                    "mockTools": _mocks([tool, *by_code], survey),
                    "gates": [called_tool(tool.name), "noToolErrors"],
                    "script": [*sighting.replies[:index], calling.reply, *sighting.replies[index:]],
                }
                yield FirstFixture(fixture, tool)
                break


def _without_a_call(survey: Survey) -> FirstFixture:
    by_code = [tool for tool in survey.tools if tool.is_called_by_code and tool.how != "passthrough"]
    fixture: dict[str, Json] = {"description": "The agent answers", "input": "Hello."}
    if by_code:
        fixture["mockTools"] = _mocks(by_code, survey)
    return FirstFixture(fixture | {"gates": [{"matches": r"\S"}], "script": survey.sighting.replies}, None)


def _may_run_for_real(tool: SeenTool) -> bool:
    """Though the script does not call it. What `passthrough` lists and no request offers may be a paid cloud."""
    if tool.how == "passthrough":
        return tool.is_called_by_code or not tool.is_offered
    return tool.is_called_by_code and not tool.is_attached and not tool.proposed


async def first_fixture(draft: SuiteDraft, survey: Survey) -> FirstFixture:
    """The first that passes. A tool that needs an approval, say, does not, so a few are tried."""
    tried = []
    metadata = survey.source.metadata_for(draft.agent.reference)
    for fixture in list(_candidates(survey))[:_MOST_TRIES] or [_without_a_call(survey)]:
        if metadata:
            fixture.data["metadata"] = metadata
        if any(map(_may_run_for_real, survey.tools)) or (fixture.tool and not fixture.tool.is_evident):
            return fixture
        result = await draft.rehearsal.run(draft.text, fixture.data)
        tried.append(fixture._replace(result=result))
        if result.verdict == "passed":
            return tried[-1]
    return tried[0]
