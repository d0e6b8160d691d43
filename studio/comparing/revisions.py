"""Reads how a git revision differs from the working tree. It runs only commands that write nothing."""

import io
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from studio.comparing.trees import ALWAYS_CURRENT, PACKAGE_FOLDERS, is_within
from studio.domain.problems import StudioError

_SUBMODULE = "160000"


@dataclass
class Version:
    """The working tree with other contents in some files."""

    replacements: dict[str, bytes | None] = field(default_factory=dict)
    top: str | None = None
    """The repository's folder, if there is one."""
    unversioned: set[str] = field(default_factory=set)
    """Files and folders of which a revision says nothing: those that git ignores, and changed submodules."""

    def lacks(self, path: str) -> bool:
        """Whether it is not known what this file held."""
        return any(is_within(path, each) for each in self.unversioned)


def _git(folder: str, *arguments: str, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], input=given, capture_output=True, check=False)
    except OSError as error:
        raise StudioError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise StudioError(f"git: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _names(folder: str, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in _git(folder, *arguments).split(b"\0") if name]


def _top_of(root: str) -> str:
    return os.path.realpath(os.fsdecode(_git(root, "rev-parse", "--show-toplevel")).rstrip("\n"))


def _ignored(top: str) -> set[str]:
    names = _names(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {os.path.join(top, name.rstrip("/")) for name in names}


def surroundings(root: str) -> tuple[str, set[str]]:
    """The folder that an agent's code may reach into, and the folders in it that git ignores."""
    try:
        top = _top_of(root)
    except StudioError:
        return root, set()
    return top, set(filter(os.path.isdir, _ignored(top)))


def _contents(top: str, commit: str, names: list[str]) -> list[bytes | None]:
    """None for what is no file in that commit."""
    wanted = b"".join(os.fsencode(f"{commit}:{name}\n") for name in names)
    stream = io.BytesIO(_git(top, "cat-file", "--batch", "--follow-symlinks", given=wanted))
    contents: list[bytes | None] = []
    for _ in names:
        *kind, size = stream.readline().split()
        data = None
        if size.isdigit():
            data = stream.read(int(size) + 1)[:-1]
        contents.append(data if kind[-1] == b"blob" else None)
    return contents


def _is_of_the_revision(name: str) -> bool:
    parts = Path(name).parts
    if parts[-1] in ALWAYS_CURRENT or "\n" in name or name.endswith("/"):
        return False
    return set(parts).isdisjoint((*PACKAGE_FOLDERS, ".studio", "__pycache__"))


def read_revision(root: str, revision: str) -> Version:
    """The repository around `root`, as it was in `revision`. Raises StudioError."""
    top = _top_of(root)
    try:
        commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except StudioError:
        raise StudioError(f"git knows no revision `{revision}`. In a shallow clone, fetch it first") from None
    version = Version(top=top, unversioned=_ignored(top))
    names = _names(top, "ls-files", "-z", "--others", "--exclude-standard")
    # Such a name is a repository inside this one.
    version.unversioned.update(os.path.join(top, name.rstrip("/")) for name in names if name.endswith("/"))
    changes = _names(top, "diff-index", "-z", "--raw", commit, "--")
    for modes, name in zip(changes[::2], changes[1::2], strict=True):
        if _SUBMODULE in modes.lstrip(":").split()[:2]:
            version.unversioned.add(os.path.join(top, name))
        else:
            names.append(name)
    names = list(filter(_is_of_the_revision, names))
    for name, data in zip(names, _contents(top, commit, names), strict=True):
        path = os.path.join(top, name)
        if data is not None or not os.path.isdir(path):
            version.replacements[path] = data
            version.unversioned.discard(path)
    return version
