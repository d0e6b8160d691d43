"""Tells the reasoning that a model writes into its reply from its answer."""

import re
from typing import NamedTuple

_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
_LEADING_BLOCK = re.compile(
    r"[\s\u200b\ufeff]*<(think|thinking)>(.*?)(?:</\1>|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_MID_SENTENCE = re.compile(r"""([\w,:] |[(`]|\s['‘“])\Z""")


class SplitReply(NamedTuple):
    """The text of a reply, split into its reasoning and its answer."""

    reasoning: str
    answer: str


def join_reasoning(*pieces: str) -> str:
    return "\n\n".join([piece.strip() for piece in pieces if piece.strip()])


def _is_mention(before: str, after: str) -> bool:
    """Whether a closing tag between these texts is quoted or spoken of, and so ends nothing."""
    line_start = before.rpartition("\n")[2].replace('\\"', "")
    line_end = after.partition("\n")[0]
    for quote in '"`':
        if line_start.count(quote) % 2 and quote in line_end:
            return True
    if before.count("```") % 2 and "```" in after:
        return True
    return bool(_MID_SENTENCE.search(line_start[-2:])) and not after.startswith("\n\n")


def split_reasoning(text: str) -> SplitReply:
    """Only reasoning that opens the text counts. A text without any is given back unchanged."""
    first_tag = _TAG.search(text)
    if first_tag is None:
        return SplitReply("", text)
    pieces = []
    position = 0
    # Where the chat template writes the opening tag, the reply holds only the closing one.
    is_closing = first_tag[1] == "/"
    if is_closing and not _is_mention(text[: first_tag.start()], text[first_tag.end() :]):
        pieces.append(text[: first_tag.start()])
        position = first_tag.end()
    while block := _LEADING_BLOCK.match(text, position):
        pieces.append(block[2])
        position = block.end()
    if not pieces:
        return SplitReply("", text)
    return SplitReply(join_reasoning(*pieces), text[position:].lstrip())
