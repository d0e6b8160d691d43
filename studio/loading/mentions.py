"""Checks the tool and parameter names that mocks, checks and scripts use."""

from collections.abc import Iterable, Iterator

from studio.domain.checks import Mention, PlacedCheck
from studio.domain.mocks import PlacedMock
from studio.domain.problems import Source, StudioError
from studio.domain.suite import Tool
from studio.domain.text import suggest
from studio.loading.documents import Document
from studio.loading.mocks import mock_mentions


def collect_mentions(mocks: dict[str, PlacedMock], checks: list[PlacedCheck]) -> list[tuple[Source, Mention]]:
    """Every tool and parameter that these mocks and checks name, each with the place of what names it."""
    mentions = []
    for name, mock in mocks.items():
        mentions += [(mock.outline.source, mention) for mention in mock_mentions(name, mock.mock)]
    for check in checks:
        mentions += [(check.source, mention) for mention in check.check.mentions()]
    return mentions


def wrong_mentions(mentions: Iterable[tuple[Source, Mention]], tools: dict[str, Tool]) -> Iterator[tuple[str, Source]]:
    """A message and a place for each mention of a tool or a parameter that does not exist."""
    for source, (path, name, parameter) in mentions:
        tool = tools.get(name)
        if parameter is None and tool is None:
            yield f"the agent has no tool `{name}`. {suggest(name, tools)}", source.at(*path)
        elif parameter and tool and tool.input_schema:
            why = tool.input_schema.unknown_property(parameter)
            if why:
                yield f"the inputSchema of {name} {why}", source.at(*path)


def refuse_wrong_mentions(mentions: list[tuple[Source, Mention]], tools: dict[str, Tool], document: Document) -> None:
    """Raises StudioError if the document names a tool or a parameter that the agent lacks."""
    problems = [document.problem(message, source.path) for message, source in wrong_mentions(mentions, tools)]
    if problems:
        raise StudioError(*problems)
