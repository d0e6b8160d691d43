"""Takes keys out of text and of values, before they are shown or stored."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote

import msgspec

from studio.domain.values import encode

T = TypeVar("T")
MASK = "[key]"
_FRAGMENT = 12
"""A piece of a key this long goes too, since text is often clipped before it gets here."""
_ANCHOR = 6
_SHORTEST_KEY = 8
_WORDS = re.compile(r"[a-z_<> .-]+", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"no.key|not.(needed|required|used)|your.|placeholder|dummy|change.?me", re.IGNORECASE)


def is_real_key(value: str) -> bool:
    """False for a placeholder such as `ollama`, which is also an ordinary word."""
    if _WORDS.fullmatch(value):
        return len(value) >= _FRAGMENT and not _PLACEHOLDER.search(value)
    if value.isdecimal():
        return len(value) >= _FRAGMENT
    return len(value) >= _SHORTEST_KEY


def _json_escaped(text: str) -> bytes:
    return encode(text)[1:-1]


class _Anchor(NamedTuple):
    """A short piece of a key. They are spaced so that every fragment holds one."""

    text: str
    key: str
    offset: int

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        """Where `text` holds a fragment of the key around this piece."""
        position = text.find(self.text)
        while position >= 0:
            shift = position - self.offset
            start = position
            end = position
            while start > max(0, shift) and text[start - 1] == self.key[start - 1 - shift]:
                start -= 1
            while end < min(len(text), shift + len(self.key)) and text[end] == self.key[end - shift]:
                end += 1
            resume = position + 1
            if end - start >= min(_FRAGMENT, len(self.key)):
                yield start, end
                resume = end - _ANCHOR + 1
            position = text.find(self.text, resume)


class Redactor:
    """Replaces keys: as they are, escaped for JSON or for a URL, and in long fragments."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms: set[str] = set()
        for secret in filter(is_real_key, secrets):
            # The environment can hold bytes that are not UTF-8.
            key = secret.encode(errors="replace").decode()
            forms |= {key, quote(key, safe=""), _json_escaped(key).decode()}
        self._anchors = [
            _Anchor(form[offset : offset + _ANCHOR], form, offset)
            for form in forms
            for offset in range(0, len(form) - _ANCHOR + 1, _FRAGMENT - _ANCHOR + 1)
        ]
        self._encoded_anchors = {_json_escaped(anchor.text) for anchor in self._anchors}

    def text(self, text: str) -> str:
        """The text with a mask in place of each key. Pieces that overlap share one mask."""
        spans: list[tuple[int, int]] = []
        for anchor in self._anchors:
            if anchor.text in text:
                spans += anchor.spans_in(text)
        pieces = []
        done = 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def value(self, value: T) -> T:
        """For anything that msgspec encodes. Gives a copy, or `value` itself if it has no trace of a key."""
        if not self._anchors:
            return value
        with suppress(UnicodeEncodeError):  # Half a surrogate pair only costs the shortcut.
            encoded = encode(value)
            if not any(anchor in encoded for anchor in self._encoded_anchors):
                return value
        return cast(T, self._copy(value))

    def _copy(self, value: Any) -> Any:
        """Goes string by string, since a replacement in encoded text could split an escape or a field's name."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self._copy(name): self._copy(child) for name, child in value.items()}
        if isinstance(value, msgspec.Struct):
            fields = {name: self._copy(child) for name, child in msgspec.structs.asdict(value).items()}
            return msgspec.structs.replace(value, **fields)
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self._copy, value))
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(map(self._copy, value))
        return value


_SECRET_NAME = re.compile(
    r"(?i)(?<![a-z])(auth(orization)?|(api)?key|token|secret|sig(nature)?|password|cookie)(?![a-z])"
)


def names_a_secret(name: str) -> bool:
    """For a header or a query parameter. It decides what a request's hash leaves out."""
    return name == "code" or bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name)))
