"""JSON Schemas of the studio's files, for editors to complete and validate them."""

import os
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from studio.checks.output_checks import ConditionsCheck
from studio.checks.registry import CHECKS, Threshold
from studio.domain.agent_spec import ToolSpec
from studio.domain.fields import Spec
from studio.domain.suite import ProjectSpec
from studio.domain.values import Json, pretty
from studio.loading.specs import CappedMock, FixtureSpec, PatternMock, SuiteSpec

FOLDER = "schemas"
FILES: dict[str, type[Spec]] = {"studio": ProjectSpec, "suite": SuiteSpec, "fixture": FixtureSpec}


class _ShorthandSchemaGenerator(GenerateJsonSchema):
    """Extends pydantic's schemas to the short forms that the studio's files allow."""

    def field_title_should_be_set(self, schema: Json) -> bool:
        return False

    def model_schema(self, schema: Json) -> Json:
        spec = schema["cls"]
        written = super().model_schema(schema)
        if issubclass(spec, ConditionsCheck):
            return written["properties"]["conditions"] | {"description": spec.__doc__}
        if spec is ToolSpec or (spec in CHECKS.values() and not spec.shorthand):
            return {"anyOf": [written, {"type": "null"}]}
        if spec.shorthand:
            return {"anyOf": [written, {"allOf": [written["properties"][spec.shorthand]], "not": {"type": "object"}}]}
        return written


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _check(beside: dict[str, Json]) -> Json:
    """Returns the schema of one entry in a list of checks. `beside` holds the keys allowed next to its name."""
    bare = [name for name, check in CHECKS.items() if not check.shorthand]
    properties = {name: _ref(check.__name__) | {"description": check.__doc__} for name, check in CHECKS.items()}
    named = {"type": "object", "properties": properties | beside, "additionalProperties": False}
    return {"anyOf": [{"enum": bare}, named | {"minProperties": 1, "maxProperties": 1 + len(beside)}]}


def _resolve_links(value: Json) -> Json:
    """Replaces each schema that has an `x-ref` with a reference to the definition that it names."""
    if isinstance(value, list):
        return [_resolve_links(child) for child in value]
    if not isinstance(value, dict):
        return value
    if "x-ref" in value:
        return _ref(value["x-ref"])
    return {key: _resolve_links(child) for key, child in value.items()}


def _allow_placeholders(definitions: dict[str, Json]) -> None:
    """Lets a `{{name}}` stand for the value of any key, such as a number or a list."""
    for definition in definitions.values():
        for form in definition.get("anyOf", [definition]):
            for key, value in form.get("properties", {}).items():
                either = {"anyOf": [value, _ref("Placeholder")]}
                if "description" in value:
                    either["description"] = value["description"]
                form["properties"][key] = either
    definitions["Placeholder"] = {"type": "string", "pattern": r"^\{\{[^{}]+\}\}$"}


def editor_schema(name: str) -> Json:
    """Builds the schema of one kind of file: `studio`, `suite` or `fixture`."""
    root = FILES[name]
    parts: list[type[Spec]] = []
    if root is not ProjectSpec:
        parts = [*CHECKS.values(), Threshold, PatternMock, CappedMock]
    _, schema = models_json_schema(
        [(spec, "validation") for spec in (root, *parts)], schema_generator=_ShorthandSchemaGenerator
    )
    definitions = schema["$defs"]
    if parts:
        static = {
            "not": {"type": "object", "anyOf": [{"required": ["patterns", "default"]}, {"required": ["maxExecutions"]}]}
        }
        definitions["Mock"] = {"anyOf": [_ref("PatternMock"), _ref("CappedMock"), static]}
        threshold = _ref("Threshold") | {"description": "The score that passes: a minimum, or {min, max}."}
        definitions |= {"Gate": _check({}), "Scorer": _check({"threshold": threshold})}
        del definitions["CheckEntry"]  # What a check is read into. No file holds one.
    if root is FixtureSpec:
        _allow_placeholders(definitions)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", **definitions.pop(root.__name__)}
    return _resolve_links({**head, "title": name, "patternProperties": {"^x-": {}}, "$defs": definitions})


def schema_files(folder: Path) -> dict[Path, bytes]:
    return {folder / f"{name}.schema.json": (pretty(editor_schema(name)) + "\n").encode() for name in FILES}


def schema_header(name: str, path: Path, root: Path) -> str:
    """The comment that points an editor at a schema."""
    schema = Path(os.path.relpath(root / FOLDER / f"{name}.schema.json", path.parent)).as_posix()
    return f"# yaml-language-server: $schema={schema}\n"


def with_schema_header(text: str, name: str, path: Path, root: Path) -> str:
    """Names the editor's schema too, where the project has one."""
    if (root / FOLDER / f"{name}.schema.json").exists():
        return schema_header(name, path, root) + text
    return text
