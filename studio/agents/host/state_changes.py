"""What differs between two states. They stay encoded, so that only the parts that differ are ever read."""

from collections.abc import Iterator

from msgspec import Raw, json

_SHOWN_BYTES = 200
_read_object = json.Decoder(dict[str, Raw]).decode
_read_list = json.Decoder(list[Raw]).decode


def _kind(value: Raw | None) -> bytes:
    if value is None:
        return b""
    return bytes(memoryview(value)[:1])


def _children(value: Raw) -> dict[str, Raw]:
    if _kind(value) == b"{":
        return _read_object(value)
    return {str(index): item for index, item in enumerate(_read_list(value))}


def _shown(value: Raw | None) -> str | None:
    if value is None:
        return None
    text = bytes(memoryview(value)[:_SHOWN_BYTES]).decode(errors="ignore")
    return text if len(value) <= _SHOWN_BYTES else f"{text}…"


def changes(before: Raw | None, after: Raw | None, *path: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Each dotted path that differs, with the start of its JSON before and after. None stands for absent."""
    if before == after:
        return
    if before is None or after is None or _kind(before) + _kind(after) not in (b"{{", b"[["):
        yield ".".join(path), _shown(before), _shown(after)
        return
    old = _children(before)
    new = _children(after)
    for key in old | new:
        yield from changes(old.get(key), new.get(key), *path, key)
