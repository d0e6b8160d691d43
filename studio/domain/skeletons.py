"""The smallest value that fits a schema, for the user to fill in."""

import math

from studio.domain.problems import KeyPath
from studio.domain.schemas import Schema
from studio.domain.values import Json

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
