"""Names for tools whose own names an API refuses, such as `calendar.list` from an MCP server."""

import re
from collections.abc import Collection
from hashlib import blake2b

_LONGEST = 64
_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")
_REFUSED_BY_GEMINI = re.compile(r"^(?=[^a-zA-Z_])|[^a-zA-Z0-9_.:-]")


def _with_accepted_characters(name: str, vendor: str) -> str:
    return (_REFUSED_BY_GEMINI if vendor == "google" else _REFUSED).sub("_", name)


def sent_name(name: str, offered: Collection[str], vendor: str) -> str:
    """It differs from those of the other tools that are `offered`."""
    sent = _with_accepted_characters(name, vendor)
    if sent == name and len(name) <= _LONGEST:
        return name
    is_shared = any(other != name and _with_accepted_characters(other, vendor) == sent for other in offered)
    if not is_shared and len(sent) <= _LONGEST:
        return sent
    ending = "_" + blake2b(name.encode(), digest_size=4).hexdigest()
    return sent[: _LONGEST - len(ending)] + ending


def own_name(sent: str, offered: Collection[str], vendor: str) -> str:
    """The tool that a model means by `sent`."""
    if sent in offered:
        return sent
    return next((name for name in offered if sent_name(name, offered, vendor) == sent), sent)
