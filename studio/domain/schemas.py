"""JSON Schemas of tools and structured output: how a value breaks one, and the smallest value that fits one.

Tools write them in dialects. Those are turned into standard JSON Schema, for validation alone.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import jsonschema_rs

from studio.domain.problems import Invalid, KeyPath
from studio.domain.text import clip, suggest
from studio.domain.values import Json, brief, decode, decode_fenced, encode

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_HOLD_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MAY_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "not", "const")

_PATTERN_PIECE = re.compile(r"\\[pPux]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|\{,\d+\}|[{}]", re.DOTALL)
_CLASS_PIECE = re.compile(r"\\[pP]\{[^}]*\}|\\.|.", re.DOTALL)
_CLASS_ESCAPE = re.compile(r"\\[dDsSwWpP]")
_RESPELLED = {"{": r"\{", "}": r"\}", r"\<": "<", r"\>": ">", r"\Z": "$"}

_EXAMPLES_BY_FORMAT = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "user@example.com",
    "uri": "https://example.com",
    "duration": "PT1S",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "uuid": "00000000-0000-0000-0000-000000000000",
}
_DEEPEST = 12


def _standard_class(written: str) -> str:
    """In JavaScript, a hyphen beside a class such as \\w is a hyphen, and no range."""
    pieces = _CLASS_PIECE.findall(written)
    for index, piece in enumerate(pieces):
        if piece == "-" and (_CLASS_ESCAPE.match(pieces[index - 1]) or _CLASS_ESCAPE.match(pieces[index + 1])):
            pieces[index] = r"\-"
    return "".join(pieces)


def _standard_piece(piece: re.Match[str]) -> str:
    if piece[0].startswith("["):
        return _standard_class(piece[0])
    return _RESPELLED.get(piece[0], piece[0])


def _standard_pattern(pattern: str) -> str:
    """Respells what JavaScript and Python accept in a pattern but the validator would refuse or misread."""
    return _PATTERN_PIECE.sub(_standard_piece, pattern)


def _standard_type(written: Json, path: KeyPath) -> Json:
    if isinstance(written, list):
        return [_standard_type(each, path) for each in written]
    if isinstance(written, str) and written.lower() in _TYPES:
        return written.lower()
    raise Invalid(
        f"not a valid JSON Schema: unknown type {brief(written)}; "
        'a `type` is object, array, string, number, integer, boolean or "null" (in quotes)',
        *path,
    )


def _allow_null(node: dict[str, Json]) -> None:
    """Rewrites a schema in place so that it also takes null, as OpenAPI's `nullable` asks."""
    if "type" in node:
        types = node["type"]
        if not isinstance(types, list):
            types = [types]
        if "null" not in types:
            node["type"] = [*types, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    strict_part = {key: node.pop(key) for key in _MAY_REFUSE_NULL if key in node}
    if strict_part:
        node["anyOf"] = [strict_part, {"type": "null"}]


def _standard_schema(written: Json, path: KeyPath = ()) -> Json:
    """A copy without OpenAPI's, Gemini's and JavaScript's spellings. Raises Invalid for an unknown type."""
    if isinstance(written, list):
        return [_standard_schema(each, (*path, index)) for index, each in enumerate(written)]
    if not isinstance(written, dict):
        return written
    node = dict(written)
    for key, value in written.items():
        if key in _HOLD_SCHEMAS:
            node[key] = _standard_schema(value, (*path, key))
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            node[key] = {name: _standard_schema(child, (*path, key, name)) for name, child in value.items()}
        elif key == "type":
            node[key] = _standard_type(value, (*path, key))
        elif key == "pattern" and isinstance(value, str):
            node[key] = _standard_pattern(value)
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            node[key] = int(value)  # Gemini writes these as text.
    if isinstance(node.get("patternProperties"), dict):
        node["patternProperties"] = {_standard_pattern(key): child for key, child in node["patternProperties"].items()}
    if node.get("nullable") is True:
        _allow_null(node)
    return node


@cache
def _format_test(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid


def _is_uuid(text: str) -> bool:
    return _format_test("uuid")(text)


def _is_duration(text: str) -> bool:
    """Also accepts a fraction of a second."""
    return _format_test("duration")(re.sub(r"\.\d+S\Z", "S", text))


def _with_optional_offset(name: str) -> Callable[[str], bool]:
    """Makes a test of that format which also accepts a time without its offset or its seconds."""
    return lambda text: any(_format_test(name)(text + ending) for ending in ("", "Z", ":00Z"))


def _format_tests(schema: dict[str, Json]) -> dict[str, Callable[[str], bool]]:
    """For the formats that older drafts lack, and those that pydantic means differently."""
    tests: dict[str, Callable[[str], bool]] = {"duration": _is_duration}
    for name in ("uuid", "uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8"):
        tests[name] = _is_uuid
    if "$schema" not in schema:
        # pydantic names no draft, and its datetime and time take a local time.
        for name in ("date-time", "time"):
            tests[name] = _with_optional_offset(name)
    return tests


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
    standard = _standard_schema(decode(document))
    formats = _format_tests(standard)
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


def _flatten(schema: Schema, node: Json) -> dict[str, Json]:
    """Follows a node's `$ref`, and merges the parts of its `allOf` into it."""
    flat = schema.resolve(node)
    for part in map(schema.resolve, flat.get("allOf", ())):
        properties = flat.get("properties", {}) | part.get("properties", {})
        required = [*flat.get("required", ()), *part.get("required", ())]
        flat = part | flat | {"properties": properties, "required": required}
    return flat


def _number(node: dict[str, Json], is_whole: bool) -> float:
    """0 if that is within the bounds, or else a number close to one of them."""
    minimum = node.get("minimum", -math.inf)
    maximum = node.get("maximum", math.inf)
    above = node.get("exclusiveMinimum", -math.inf)
    below = node.get("exclusiveMaximum", math.inf)
    step = node.get("multipleOf", 1)
    bottom = max(minimum, above)
    top = min(maximum, below)
    candidates: list[float] = [0]
    for edge in (bottom, top):
        if math.isfinite(edge):
            steps = math.floor(edge / step)
            candidates += [steps * step, (steps + 1) * step, (steps - 1) * step]
    if not is_whole:
        candidates.append((bottom + top) / 2)
    for candidate in candidates:
        if minimum <= candidate <= maximum and above < candidate < below:
            return candidate
    return 0


def _type_of(node: dict[str, Json], *, prefer_null: bool) -> Json:
    """The one type to make a value of, where a schema names several or none."""
    kind = node.get("type")
    if not kind:
        is_object = "properties" in node or "required" in node
        return "object" if is_object else "string"
    if not isinstance(kind, list):
        return kind
    if prefer_null and "null" in kind:
        return "null"
    return kind[0]


def _skeleton(schema: Schema, node: Json, depth: int) -> Json:
    node = _flatten(schema, node)
    if depth > _DEEPEST:
        return None
    if "const" in node:
        return node["const"]
    if choices := node.get("enum") or node.get("examples"):
        return choices[0]
    if branches := node.get("anyOf") or node.get("oneOf"):
        nulls = [branch for branch in branches if schema.resolve(branch).get("type") == "null"]
        shared = {key: value for key, value in node.items() if key not in ("anyOf", "oneOf")}
        if nulls and depth > 0:
            branches = nulls
        return _skeleton(schema, shared | schema.resolve(branches[0]), depth + 1)
    kind = _type_of(node, prefer_null=depth > 0)
    if kind == "object":
        properties = node.get("properties", {})
        return {name: _skeleton(schema, properties.get(name), depth + 1) for name in node.get("required", ())}
    if kind == "array":
        items = list(node.get("prefixItems", []))
        while len(items) < min(node.get("minItems", 0), 100):
            items.append(node.get("items"))
        return [_skeleton(schema, item, depth + 1) for item in items]
    if kind == "string":
        placeholder = "TODO".ljust(min(node.get("minLength", 0), 1000), "x")[: node.get("maxLength")]
        return _EXAMPLES_BY_FORMAT.get(node.get("format", ""), placeholder)
    if kind in ("integer", "number"):
        return _number(node, is_whole=kind == "integer")
    if kind == "boolean":
        return False
    return None


def skeleton_at(schema: Schema, path: KeyPath = ()) -> Json:
    """The smallest value that fits the part of the schema at `path`."""
    node: Json = schema.standard
    for key in path:
        node = _flatten(schema, node)
        branches = [_flatten(schema, each) for each in node.get("anyOf") or node.get("oneOf") or ()]
        node = next((each for each in branches if "items" in each or key in each.get("properties", ())), node)
        if isinstance(key, int):
            node = node.get("items")
        else:
            properties = node.get("properties", {})
            node = properties.get(key)
    return _skeleton(schema, node, len(path))
