"""The manual, suites and themes that come with the studio."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]


def bundled(name: str) -> Path:
    """Finds a bundled folder. A wheel holds it inside the package, and a checkout beside it."""
    packaged = _PACKAGE / "bundled"
    if packaged.is_dir():
        return packaged / name
    return _PACKAGE.parent / name
