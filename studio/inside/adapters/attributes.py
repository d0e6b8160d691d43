"""Checks that a framework still has the attributes that an adapter reads."""


def require(owner: object, *names: str) -> None:
    """Raises AttributeError at import, where a missing name would otherwise show only in the middle of a run."""
    for name in names:
        if name not in getattr(owner, "__dataclass_fields__", ()):
            getattr(owner, name)
