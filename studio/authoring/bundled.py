"""The suites, themes and JavaScript module that come with the studio."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def bundled(name: str) -> Path:
    """Finds a bundled folder. A wheel holds it inside the package, and a checkout beside it."""
    packaged = _PACKAGE / "bundled"
    if packaged.is_dir():
        return packaged / name
    return _PACKAGE.parent / name


def javascript_files(module: Path) -> dict[Path, bytes]:
    """The module that wraps a JavaScript agent's tools, and its types, by where each is to be written."""
    source = _PACKAGE / "authoring/javascript/studio-tools.mjs"
    return {module.with_suffix(suffix): source.with_suffix(suffix).read_bytes() for suffix in (".mjs", ".d.mts")}
