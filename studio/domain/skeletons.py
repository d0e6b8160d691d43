"""The smallest value that fits a schema, for the user to fill in."""

import math

from studio.domain.problems import KeyPath
from studio.domain.schemas import Schema
from studio.domain.values import Json

_FORMATS = {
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
    flat = schema.resolve(node)
    for part in map(schema.resolve, flat.get("allOf", ())):
        properties = flat.get("properties", {}) | part.get("properties", {})
        flat = (
            part | flat | {"properties": properties, "required": [*flat.get("required", ()), *part.get("required", ())]}
        )
    return flat


def _number(node: dict[str, Json], is_whole: bool) -> float:
    low, high = node.get("minimum", -math.inf), node.get("maximum", math.inf)
    above, below = node.get("exclusiveMinimum", -math.inf), node.get("exclusiveMaximum", math.inf)
    bottom, top, step = max(low, above), min(high, below), node.get("multipleOf", 1)
    edges = [math.floor(edge / step) for edge in (bottom, top) if math.isfinite(edge)]
    candidates = [0, *((edge + offset) * step for edge in edges for offset in (0, 1, -1))]
    candidates += [] if is_whole else [(bottom + top) / 2]
    return next((each for each in candidates if low <= each <= high and above < each < below), 0)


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
        return _skeleton(schema, shared | schema.resolve((nulls if nulls and depth else branches)[0]), depth + 1)
    kind = node.get("type") or ("object" if "properties" in node or "required" in node else "string")
    if isinstance(kind, list):
        kind = "null" if "null" in kind and depth else kind[0]
    if kind == "object":
        properties = node.get("properties", {})
        return {name: _skeleton(schema, properties.get(name), depth + 1) for name in node.get("required", ())}
    if kind == "array":
        fixed = node.get("prefixItems", [])
        items = [*fixed, *[node.get("items")] * (min(node.get("minItems", 0), 100) - len(fixed))]
        return [_skeleton(schema, item, depth + 1) for item in items]
    if kind == "string":
        placeholder = "TODO".ljust(min(node.get("minLength", 0), 1000), "x")[: node.get("maxLength")]
        return _FORMATS.get(node.get("format", ""), placeholder)
    return _number(node, kind == "integer") if kind in ("integer", "number") else False if kind == "boolean" else None


def skeleton_at(schema: Schema, path: KeyPath = ()) -> Json:
    node: Json = schema.standard
    for key in path:
        node = _flatten(schema, node)
        node = node.get("items") if isinstance(key, int) else node.get("properties", {}).get(key)
    return _skeleton(schema, node, len(path))
