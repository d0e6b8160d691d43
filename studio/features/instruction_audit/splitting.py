"""Divides instructions into the lines that an audit leaves out, and leaves them out."""

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

_LONG = 120
_WRAPPED = 50
"""A shorter line was not broken for want of room."""
_BLOCK = re.compile(r"(?ms)^[ \t]*(?P<fence>```|~~~).*?^[ \t]*(?P=fence)[^\n]*|^[^\n]+")
_HEADING = re.compile(r"#{1,6}\s.*|</?[\w -]+>|\*\*[^*.!]+\*\*:?|[\W_]*")
_UNDERLINE = re.compile(r"\r?\n(={3,}|-{3,})\s*(\n|$)")
_MARKER = re.compile(r"\s*([-*+•]|\d+[.)])\s+|\s*")
_SENTENCE_END = re.compile(
    r"""(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\bMr)(?<!\bMs)(?<!\bDr)[.!?]["'”’)*`]*(?=\s+[^\sa-z])|[。！？]"""
)


class Span(NamedTuple):
    """A line, a sentence of a long one, or a fenced block. A list's marker is no part of it."""

    text: str
    """With each run of white space as one space."""
    start: int
    end: int


def _goes_on(above: str, below: str) -> bool:
    """Whether these are one paragraph that was wrapped."""
    last = above.rpartition("\n")[2].rstrip()
    return len(last) >= _WRAPPED and (last[-1].isalnum() or last[-1] in ",;") and below.lstrip()[:1].islower()


def _paragraphs(text: str) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for block in _BLOCK.finditer(text):
        if _HEADING.fullmatch(block[0].strip()) or (not block["fence"] and _UNDERLINE.match(text, block.end())):
            continue
        if found and found[-1][1] + 1 == block.start() and _goes_on(text[slice(*found[-1])], block[0]):
            found[-1] = (found[-1][0], block.end())
        else:
            found.append(block.span())
    return found


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    marker = _MARKER.match(text, start, end)
    assert marker
    start = marker.end()
    ends = [end]
    if end - start > _LONG and not text.startswith(("```", "~~~", "|"), start):
        ends[:0] = [found.end() for found in _SENTENCE_END.finditer(text, start, end)]
    for stop in ends:
        part = text[start:stop]
        if part.strip():
            yield Span(" ".join(part.split()), stop - len(part.lstrip()), start + len(part.rstrip()))
        start = stop


@lru_cache(maxsize=64)
def spans_of(text: str) -> list[Span]:
    return [span for start, end in _paragraphs(text) for span in _sentences(text, start, end)]


def without(text: str, left_out: Container[str]) -> str:
    """As a user would delete them: where nothing else is on their line, the line goes too, with its marker."""
    for span in reversed(spans_of(text)):
        if span.text not in left_out:
            continue
        above, newline, before = text[: span.start].rpartition("\n")
        rest = text[span.end :].lstrip(" \t")
        if rest[:1] not in "\r\n":
            text = text[: span.start] + rest
        elif _MARKER.fullmatch(before):
            text = above + newline + rest.partition("\n")[2]
        else:
            text = above + newline + before.rstrip() + rest
    return text
