"""Outside text made safe to show, and small helpers for messages."""

from collections.abc import Iterable

_PICTURES: dict[int, str] = {code: chr(0x2400 + code) for code in range(0x20) if chr(code) != "\n"}
_PICTURES |= {code: f"\\x{code:02x}" for code in range(0x7F, 0xA0)}
# Direction overrides reorder a line on screen; surrogates and non-characters are not valid in UTF-8 or XML.
_UNPRINTABLE = (*range(0x2028, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF)
_PICTURES |= {code: f"\\u{code:04x}" for code in _UNPRINTABLE}
_PICTURES[ord("\t")] = "    "


def visible(text: str) -> str:
    """Turns control characters into symbols, so that a terminal shows them and never obeys them."""
    if text.isprintable():
        return text
    return text.replace("\r\n", "\n").translate(_PICTURES)


def clip(text: str, length: int = 80) -> str:
    """The start of `text`, on one line."""
    start = text[: length + 1].replace("\n", " ")
    if len(text) <= length:
        return start
    return start[: length - 1] + "…"


def without_half_characters(text: str) -> str:
    """Joins the halves of surrogate pairs, and replaces a lone half by U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def did_you_mean(name: str, valid: Iterable[str]) -> str | None:
    """A question that names the nearest valid name, if one is near."""
    from difflib import get_close_matches

    by_lowercase = {each.lower(): each for each in valid}
    near = get_close_matches(name.lower()[:200], by_lowercase, n=1)
    if not near:
        return None
    return f"Did you mean `{by_lowercase[near[0]]}`?"


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or the valid names when none is near."""
    names = {each.lower(): each for each in valid}.values()
    if not names:
        return "None is declared."
    return did_you_mean(name, names) or f"Valid names: {clip(', '.join(names), 300)}."
