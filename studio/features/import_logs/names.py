"""The words in the name of a tool or of a parameter."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
THINKING = frozenset(("think", "thinking", "thought", "thoughts", "scratchpad", "reflect", "reflection", "reasoning"))


def words_in(name: str) -> list[str]:
    """In lower case, whether the name is written in snake, kebab or camel case."""
    return [word.lower() for word in _WORD.findall(name)]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
