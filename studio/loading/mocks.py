"""What answers tools, made ready at load: mocks, which are patched, validated and outlined, and an environment."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem

from msgspec.structs import replace

from studio.domain.case import Environment
from studio.domain.checks import Mention
from studio.domain.conditions import describe
from studio.domain.messages import Attachment
from studio.domain.mocks import Mock, Pattern, PlacedMock, error_in, with_files
from studio.domain.problems import KeyPath, Problem, StudioError
from studio.domain.results import MockOutline, PatternOutline
from studio.domain.schemas import Schema, Violation, skeleton_at
from studio.domain.suite import Tool
from studio.domain.templates import arguments_in
from studio.domain.text import clip
from studio.domain.values import Json, brief
from studio.loading.documents import Document
from studio.loading.references import References
from studio.loading.specs import EnvironmentSpec

_PATTERNS = "${patterns}"
_DEFAULT_PATHS: dict[str, KeyPath] = {"static": (), "capped": ("response",), "patterns": ("default",)}


def _outcomes(mock: Mock) -> Iterator[tuple[KeyPath, Json]]:
    """Every response or `$error` that a mock can give, with its path inside the mock."""
    for index, pattern in enumerate(mock.patterns):
        for position, response in enumerate(pattern.responses):
            yield ("patterns", index, "responses", position), response
        if not pattern.responses and pattern.error is None and pattern.template is None:
            yield ("patterns", index, "response"), pattern.response
    yield _DEFAULT_PATHS[mock.form], mock.default


def _responses(mock: Mock) -> Iterator[tuple[KeyPath, Json]]:
    return ((path, response) for path, response in _outcomes(mock) if not error_in(response))


def _replace_responses(mock: Mock, take_next: Callable[[], Json]) -> None:
    """In the order of `_responses`."""

    def replaced(response: Json) -> Json:
        return response if error_in(response) else take_next()

    for pattern in mock.patterns:
        pattern.responses = [replaced(each) for each in pattern.responses]
        if not pattern.responses and pattern.error is None and pattern.template is None:
            pattern.response = replaced(pattern.response)
    mock.default = replaced(mock.default)


def _refuse_malformed_errors(name: str, mock: Mock, document: Document) -> None:
    templates = [(("patterns", index, "template"), each.template) for index, each in enumerate(mock.patterns)]
    for path, response in (*_outcomes(mock), *templates):
        with document.at("mockTools", name, *path):
            error_in(response)


def responses_of(mock: Mock) -> list[Json]:
    return [response for _, response in _responses(mock)]


def _reported_violation(path: KeyPath, message: str, value: Json) -> Violation:
    """Schema libraries put a field that is missing into the path."""
    with suppress(LookupError, TypeError):
        holder = reduce(getitem, path[:-1], value)
        if isinstance(holder, dict) and path[-1] not in holder:
            return Violation(path[:-1], f'"{path[-1]}" is a required property', str(path[-1]))
    return Violation(path, clip(message, 300))


def reported_violations(reported: list[Json], values: list[Json], schema: Schema | None) -> list[list[Violation]]:
    """What Node found in each value. It reports None for a plain JSON Schema, which is for `schema` to judge."""
    if None in reported:
        return [schema.violations(value) if schema else [] for value in values]
    return [
        [_reported_violation(tuple(each["path"]), each["message"], value) for each in found]
        for found, value in zip(reported, values, strict=True)
    ]


async def output_violations(
    tool: Tool, values: list[Json], call: Callable[..., Awaitable[Json]]
) -> list[list[Violation]]:
    """`call` runs the user's code."""
    reported = await call("violations", tool.output_export, values) if tool.output_export else [None]
    return reported_violations(reported, values, tool.output_schema)


def schema_problems(
    name: str, mock: Mock, found: list[list[Violation]], schema: Schema | None, document: Document
) -> Iterator[Problem]:
    """A problem for each response that breaks the tool's output schema. `found` is in the order of `responses_of`."""
    for (path, _), violations in zip(_responses(mock), found, strict=True):
        place = ("mockTools", name, *path)
        if violations:
            message = f"the mock of {name} breaks its outputSchema: {'; '.join(map(str, violations[:5]))}"
            fields = [(*each.path, each.missing_field) for each in violations if each.missing_field]
            missing = tuple(((*place, *field), schema and skeleton_at(schema, field)) for field in fields)
            yield replace(document.problem(message, (*place, *violations[0].path)), missing=missing)


def _conditions_as_text(pattern: Pattern) -> dict[str, str]:
    conditions = {path: condition.describe() for path, condition in pattern.when.items()}
    for path, text in pattern.closest_to.items():
        conditions[path] = f"closestTo {brief(text)}"
    return conditions


def _name_patterns_in_default(mock: Mock) -> None:
    """Fills in `${patterns}`, so that a call that matches none is told what would."""
    if isinstance(mock.default, str) and _PATTERNS in mock.default:
        conditions = dict.fromkeys(describe(pattern.when) for pattern in mock.patterns)
        mock.default = mock.default.replace(_PATTERNS, "; or ".join(conditions))


def _outline(name: str, mock: Mock, document: Document) -> MockOutline:
    source = document.at_path("mockTools", name)
    if mock.form != "patterns":
        return MockOutline(source, None, mock.cap)
    patterns = [
        PatternOutline(
            pattern.label or f"#{number}",
            _conditions_as_text(pattern),
            pattern.uses,
            is_error=pattern.error is not None or error_in(pattern.response) is not None,
            equals_default=pattern.error is None and pattern.template is None and pattern.response == mock.default,
        )
        for number, pattern in enumerate(mock.patterns, 1)
    ]
    return MockOutline(source, patterns, mock.cap)


def mock_mentions(name: str, mock: Mock) -> Iterator[Mention]:
    """The tool that a mock stands in for, and the parameters that its patterns test."""
    yield Mention((), name)
    for index, pattern in enumerate(mock.patterns):
        for parameter in pattern.closest_to:
            yield Mention(("patterns", index, "closestTo", parameter), name, parameter)
        for parameter in pattern.when:
            yield Mention(("patterns", index, "when", parameter), name, parameter)
        for parameter in arguments_in(pattern.template) if pattern.template else ():
            yield Mention(("patterns", index, "template"), name, parameter)


def _load_files(name: str, mock: Mock, document: Document, references: References) -> dict[str, Attachment]:
    files: dict[str, Attachment] = {}

    def load(path: str) -> None:
        files[path] = files.get(path) or references.attachment(path)

    for path, response in _responses(mock) if document.may_hold("$file") or references.suite.patcher else ():
        with document.at("mockTools", name, *path):
            with_files(response, load)
    return files


async def prepare_mocks(mocks: dict[str, Mock], document: Document, references: References) -> dict[str, PlacedMock]:
    """Patches the mocks in place, and gives them their tools' caps. Raises StudioError if one breaks a schema."""
    suite = references.suite
    problems: list[Problem] = []
    for name, mock in mocks.items():
        if document.may_hold("$error"):
            _refuse_malformed_errors(name, mock, document)
        if mock.patterns:
            _name_patterns_in_default(mock)
        if suite.patcher:
            with document.at("mockTools", name):
                patched = await references.call("patch", suite.patcher, name, responses_of(mock))
            _replace_responses(mock, iter(patched).__next__)
        tool = suite.tools.get(name)
        if tool and tool.output_schema:
            violations = await output_violations(tool, responses_of(mock), references.call)
            problems += schema_problems(name, mock, violations, tool.output_schema, document)
        if tool and mock.cap is None:
            mock.cap = tool.cap
    if problems:
        raise StudioError(*problems)
    return {
        name: PlacedMock(mock, _outline(name, mock, document), _load_files(name, mock, document, references))
        for name, mock in mocks.items()
    }


async def load_environment(
    spec: EnvironmentSpec | None, document: Document, references: References
) -> Environment | None:
    """It imports the factory, so that no model is paid for a conversation that could not start."""
    if spec is None:
        return None
    with document.at("environment", "factory"):
        factory = references.target(spec.factory)
        await references.call("function", factory)
    return Environment(factory, spec.args, document.at_path("environment"), references.depend_on(factory))
