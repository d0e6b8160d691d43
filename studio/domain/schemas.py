"""JSON Schemas of tools and structured output."""

from dataclasses import dataclass
from functools import lru_cache

import jsonschema_rs

from studio.domain.dialects import format_tests, standard_schema
from studio.domain.problems import Invalid, KeyPath
from studio.domain.text import clip, suggest
from studio.domain.values import Json, decode, decode_fenced, encode


@dataclass(frozen=True, slots=True)
class Violation:
    """One way in which a value breaks a schema."""

    path: KeyPath
    message: str
    missing_field: str | None = None

    def __str__(self) -> str:
        if not self.path:
            return self.message
        return f"{'.'.join(map(str, self.path))}: {self.message}"


@lru_cache(maxsize=1024)
def _compile(document: bytes) -> tuple[dict[str, Json], jsonschema_rs.Validator]:
    standard = standard_schema(decode(document))
    formats = format_tests(standard)
    return standard, jsonschema_rs.validator_for(standard, formats=formats, validate_formats=True, offline=True)


def _why_not_json(text: str) -> str:
    if not text:
        return "it is empty"
    try:
        decode_fenced(text)
    except ValueError:
        return f"it is not JSON: {clip(text)!r}"
    return f"the JSON is inside a Markdown fence, which a parser would refuse: {clip(text)!r}"


def _missing_field(error: jsonschema_rs.ValidationError) -> str | None:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
        return error.kind.property
    return None


class Schema:
    """`document` is as written, and goes to the model. `standard` is what values are held against."""

    def __init__(self, document: Json) -> None:
        if not isinstance(document, dict):
            raise Invalid("a JSON Schema must be a mapping")
        self.document: dict[str, Json] = document
        try:
            self.standard, self._validator = _compile(encode(document))
        except Invalid:
            raise
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = clip(str(getattr(error, "message", error)), 300)
            if "retriev" in reason.lower():
                reason = f"a `$ref` may only point inside its own schema ({reason})"
            raise Invalid(f"not a valid JSON Schema: {reason}", *getattr(error, "instance_path", ())) from None

    def __repr__(self) -> str:
        return f"Schema({self.document})"

    def violations(self, value: Json) -> list[Violation]:
        if self._validator.is_valid(value):
            return []
        return [
            Violation(tuple(error.instance_path), clip(error.message, 300), _missing_field(error))
            for error in self._validator.iter_errors(value)
        ]

    def explain(self, value: Json) -> str | None:
        """Why `value` does not fit, if it does not."""
        return "; ".join(map(str, self.violations(value)[:5])) or None

    def explain_text(self, text: str) -> str | None:
        """Why `text` is not JSON that fits, if it is not."""
        try:
            return self.explain(decode(text))
        except ValueError:
            return _why_not_json(text)

    def resolve(self, node: Json) -> dict[str, Json]:
        """Follows local `$ref`s."""
        for _ in range(20):
            if not isinstance(node, dict) or not str(node.get("$ref")).startswith("#"):
                break
            keys = node["$ref"].split("/")[1:]
            node = self.standard
            for key in keys:
                node = node.get(key) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}

    def declares(self, path: str) -> bool:
        """Whether the dotted `path` leads through listed properties and items, in any branch."""
        nodes: list[Json] = [self.standard]
        for key in path.split("."):
            nodes = [self.resolve(node) for node in nodes if isinstance(node, dict)]
            nodes += [
                self.resolve(each)
                for node in nodes
                for word in ("allOf", "anyOf", "oneOf")
                for each in node.get(word, ())
            ]
            nodes = [node.get("items") if key.isdecimal() else node.get("properties", {}).get(key) for node in nodes]
        return any(node is not None for node in nodes)

    def unknown_property(self, path: str) -> str | None:
        """Why the dotted `path` cannot be in a value, where the schema lists the properties."""
        node = self.standard
        while path:
            node = self.resolve(node)
            key, _, rest = path.partition(".")
            if key.isdecimal() and "items" in node:
                node = node["items"]
                path = rest
                continue
            properties = node.get("properties")
            is_open = node.get("additionalProperties") or node.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"}
            if not properties or path in properties or (is_open and key not in properties):
                return None
            if key not in properties:
                return f"has no `{key}`. {suggest(key, properties)}"
            node = properties[key]
            path = rest
        return None
