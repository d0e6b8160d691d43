"""A report as blocks, which are drawn for the terminal or as Markdown.

A plain string is taken to hold outside text, from files, models or tools. Markdown shows it in a code span, where
links, mentions, HTML and images all stay text. Only what is marked `Own` is left as prose:

    Paragraph([Own("Fixtures: "), ", ".join(keys)])
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from studio.domain.text import clip, visible

Colour = Literal["red", "green", "yellow", "cyan", "magenta"]
_LONGEST_SPAN = 1000


class Own(Struct):
    """The studio's own words."""

    words: str


Text = str | Own | list[str | Own]


class Heading(Struct):
    text: Text
    colour: Colour | None = None
    level: int = 3


class Paragraph(Struct):
    text: Text
    colour: Colour | None = None


class Item(Struct):
    """One entry of a list. The terminal indents it, and Markdown gives it a bullet."""

    text: Text
    colour: Colour | None = None
    indent: int = 4


class CodeBlock(Struct):
    lines: list[str]
    language: str


class TableBlock(Struct):
    """The first column names each row."""

    headings: Sequence[str]
    """In the studio's own words, and in lower case."""
    rows: list[list[Text]]


Block = Heading | Paragraph | Item | CodeBlock | TableBlock
Report = Iterable[Block]


def _parts(text: Text) -> list[str | Own]:
    return text if isinstance(text, list) else [text]


def _plain(text: Text) -> str:
    return visible("".join(part.words if isinstance(part, Own) else part for part in _parts(text)))


def _aligned(table: TableBlock) -> Iterator[str]:
    rows = [table.headings, *([_plain(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])


def as_lines(report: Report) -> Iterator[tuple[str, Colour | None]]:
    """For the terminal: each line with its colour, and with its control characters made visible."""
    for block in report:
        match block:
            case Heading() | Paragraph():
                yield _plain(block.text), block.colour
            case Item():
                margin = " " * block.indent
                yield margin + _plain(block.text).replace("\n", "\n" + margin), block.colour
            case CodeBlock():
                yield from ((visible(line), None) for line in block.lines)
            case TableBlock():
                yield from ((line, None) for line in _aligned(block))


def _fence(text: str, shortest: int) -> str:
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def _span(part: str | Own) -> str:
    if isinstance(part, Own):
        return part.words.replace("<", "&lt;")
    line = visible(clip(part, _LONGEST_SPAN))
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}"


def _inline(text: Text) -> str:
    return "".join(map(_span, _parts(text)))


def _row(cells: Iterable[Text]) -> str:
    return "| " + " | ".join(_inline(cell).replace("|", "\\|") for cell in cells) + " |"


def _markdown(block: Block) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {_inline(block.text)}"
        case Paragraph():
            return _inline(block.text)
        case Item():
            return f"- {_inline(block.text)}"
        case CodeBlock():
            text = "\n".join(visible(line).replace("\n", " ") for line in block.lines)
            fence = _fence(text, 3)
            return f"{fence}{block.language}\n{text}\n{fence}"
        case TableBlock():
            headings = _row(Own(heading.capitalize()) for heading in block.headings)
            rule = "|---" * len(block.headings) + "|"
            return "\n".join([headings, rule, *map(_row, block.rows)])


def as_markdown(report: Report) -> str:
    lines = []
    previous = None
    for block in report:
        continues_a_list = isinstance(previous, Item) and isinstance(block, Item)
        if previous and not continues_a_list:
            lines.append("")
        lines.append(_markdown(block))
        previous = block
    return "\n".join(lines) + "\n"
