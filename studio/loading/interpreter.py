"""Which Python runs a project's own code. It need not hold the studio."""

import os
import shutil
import sys
from contextlib import suppress

from studio.domain.problems import Invalid, StudioError
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker

_IN_AN_ENVIRONMENT = ("Scripts/python.exe", "python.exe") if sys.platform == "win32" else ("bin/python",)


def _python_of(folder: str) -> str | None:
    """Links in the file's own name are kept, since they are what makes it a virtual environment's."""
    paths = [os.path.normpath(os.path.join(os.path.realpath(folder), name)) for name in _IN_AN_ENVIRONMENT]
    return next(filter(os.path.isfile, paths), None)


def _named(name: str, base: str) -> str:
    """From an environment's folder, a path or a program on PATH. Raises Invalid."""
    path = os.path.join(base, os.path.expanduser(name))
    found = _python_of(path) or shutil.which(path) or shutil.which(name)
    if found is None:
        raise Invalid(f"`{name}` is no Python, and no environment that has one")
    return os.path.join(os.path.realpath(os.path.dirname(found)), os.path.basename(found))


def _active_environment() -> str | None:
    conda = None if os.environ.get("CONDA_DEFAULT_ENV") == "base" else os.environ.get("CONDA_PREFIX")
    return os.environ.get("VIRTUAL_ENV") or conda


def _is_the_studios(folder: str | None) -> bool:
    with suppress(OSError):
        return bool(folder and os.path.samefile(folder, sys.prefix))
    return False


def choose_python(written: str | None, document: Document, files: FileTracker, reader: Dependent) -> str:
    """`written` is `python` in studio.yaml. Raises StudioError."""
    if name := os.environ.get("STUDIO_PYTHON"):
        try:
            return _named(name, os.getcwd())
        except Invalid as error:
            raise StudioError(f"STUDIO_PYTHON: {error}") from None
    if written:
        with document.at("python"):
            return _named(written, reader.root)
    active = _active_environment()
    if _is_the_studios(active) or "studio.pytest_plugin" in sys.modules:
        return sys.executable
    own = os.path.join(reader.root, ".venv")
    files.depend_on(os.path.join(own, "pyvenv.cfg"), reader)
    return _python_of(own) or (active and _python_of(active)) or sys.executable


def with_its_programs(variables: dict[str, str], python: str) -> dict[str, str]:
    """As if its virtual environment were active, so that a `command` or a child process finds the same `python`."""
    programs = os.path.dirname(python)
    folder = os.path.dirname(programs)
    if python == sys.executable or not os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
        return variables
    return variables | {"PATH": os.pathsep.join([programs, variables.get("PATH", os.defpath)]), "VIRTUAL_ENV": folder}
