"""Checks the tool and parameter names that mocks, checks and scripts use."""

from collections.abc import Iterable, Iterator

from studio.domain.checks import Mention, PlacedCheck
from studio.domain.mocks import PlacedMock
from studio.domain.problems import Source
from studio.domain.suite import Tool
from studio.domain.text import suggest
from studio.loading.mocks import mock_mentions


def collect_mentions(mocks: dict[str, PlacedMock], checks: list[PlacedCheck]) -> list[tuple[Source, Mention]]:
    return [
        *((placed.outline.source, each) for name, placed in mocks.items() for each in mock_mentions(name, placed.mock)),
        *((placed.source, each) for placed in checks for each in placed.check.mentions()),
    ]


def wrong_mentions(mentions: Iterable[tuple[Source, Mention]], tools: dict[str, Tool]) -> Iterator[tuple[str, Source]]:
    for source, (path, name, parameter) in mentions:
        tool = tools.get(name)
        if parameter is None and tool is None:
            yield f"the agent has no tool `{name}`. {suggest(name, tools)}", source.at(*path)
        elif parameter and tool and tool.input_schema and (why := tool.input_schema.unknown_property(parameter)):
            yield f"the inputSchema of {name} {why}", source.at(*path)
