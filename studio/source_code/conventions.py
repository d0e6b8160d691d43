"""What holds in either language: where a project keeps its code, and how it names its tools."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__", "venv", "build", "dist", "test", "tests"}
_PYTHON = re.compile(r"(?!test_|conftest\.py).*(?<!_test)\.py")
HOLDS_TOOLS = re.compile(
    r"(\w*_)?(tools|tool_?(map|mapping|table|list|registry|functions|funcs|fns|handlers|impls|dispatch)|tools_by_name"
    r"|available_functions|known_actions)",
    re.IGNORECASE,
)
SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema", "parametersJsonSchema"}
WORD_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_a-zA-Z]+")

MOST_FILES_REMEMBERED = 20_000
"""For small facts about a source. A cache that holds fewer files than an agent imports never has the next one."""


def import_roots(root: str) -> list[str]:
    """The folders in which a project's modules and files are looked up."""
    return [root, os.path.join(root, "src")]


def _ignored_by_git(root: str) -> set[str]:
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    with suppress(OSError):
        listed = subprocess.run(command, cwd=root, capture_output=True).stdout
        return {os.path.normpath(os.path.join(root, os.fsdecode(path))) for path in listed.split(b"\0") if path}
    return set()


def source_files(root: str, holding: re.Pattern[bytes] | None = None, named: re.Pattern[str] = _PYTHON) -> list[str]:
    """The project's files of one language, without environments, tests, and what is hidden or ignored."""
    ignored = _ignored_by_git(root)
    paths = []
    for folder, folders, names in os.walk(root):
        if folder != root and (folder in ignored or "pyvenv.cfg" in names or "conda-meta" in folders):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        paths += [os.path.join(folder, name) for name in names if named.fullmatch(name)]
    return [path for path in sorted(set(paths) - ignored) if not holding or holding.search(read_source(path))]


def read_source(path: str) -> bytes:
    """Empty for what cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            return Path(path).read_bytes()
    return b""


def name_key(name: str) -> str:
    """Equal for `Issue Refund` and `issue_refund`, since frameworks such as CrewAI rewrite a tool's name."""
    return "".join(WORD_OF_A_NAME.findall(name)).lower()
