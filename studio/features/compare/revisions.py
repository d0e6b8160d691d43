"""Reads how a git revision differs from the working tree. It changes nothing in the repository, and runs no hook."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from studio.domain.problems import StudioError
from studio.features.compare.versions import ALWAYS_CURRENT, Version
from studio.inside.confinement import PACKAGE_FOLDERS
from studio.loading.discovery import PROJECT_FILE
from studio.session.last_commit import REPOSITORY_VARIABLES

_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false", "core.sparseCheckout=false")
_SUBMODULE = "160000"
_LINK = "120000"
_EXECUTABLE = "100755"


def _git(folder: str, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    command = ["git", "-C", folder, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    environment |= variables | {"LC_ALL": "C"}
    try:
        done = subprocess.run(command, input=given, env=environment, capture_output=True, check=False)
    except OSError as error:
        raise StudioError(f"cannot run git: {error.strerror}") from None
    # When a filter fails, git goes on with the unfiltered file.
    if done.returncode or b"external filter" in done.stderr:
        raise StudioError(f"git: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _names(folder: str, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in _git(folder, *arguments).split(b"\0") if name]


def _top_of(root: str) -> str:
    return os.path.realpath(os.fsdecode(_git(root, "rev-parse", "--show-toplevel")).rstrip("\n"))


def _path(top: str, name: str) -> str:
    return os.path.normpath(os.path.join(top, name))


def _ignored(top: str) -> set[str]:
    names = _names(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {_path(top, name) for name in names}


def surroundings(root: str) -> tuple[str, set[str]]:
    """The folder that an agent's code may reach into, and what git ignores in it. Without git, that is all of it."""
    try:
        top = _top_of(root)
    except StudioError:
        return root, {os.path.realpath(root)}
    return top, _ignored(top)


def _commit(top: str, revision: str) -> str | None:
    with suppress(StudioError):
        return _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    return None


def _is_of_the_revision(name: str) -> bool:
    parts = Path(name).parts
    return parts[-1] not in ALWAYS_CURRENT and set(parts).isdisjoint((*PACKAGE_FOLDERS, ".studio", "__pycache__"))


def _entries(top: str, commit: str) -> dict[str, tuple[str, str]]:
    """The mode and the object of each name."""
    entries = {}
    for line in _names(top, "ls-tree", "-z", "-r", commit):
        facts, _, name = line.partition("\t")
        mode, _, its_object = facts.split()
        entries[name] = (mode, its_object)
    return entries


def _names_that_may_differ(top: str, commit: str) -> set[str]:
    names = set(_names(top, "ls-files", "-z", "--others", "--exclude-standard"))
    names.update(_names(top, "diff-index", "-z", "--name-only", "--ignore-submodules=none", commit, "--"))
    # Git does not look at a file that is marked assume-unchanged or skip-worktree.
    marked = [line[2:] for line in _names(top, "ls-files", "-z", "-v") if not line.startswith("H")]
    return names | {name for name in marked if os.path.lexists(_path(top, name))}


def _check_out(top: str, commit: str, names: list[str], folder: str, *, has_other_attributes: bool) -> str:
    """Gives the folder that holds the files. Git prefers the .gitattributes of a work tree to the revision's."""
    files = os.path.join(folder, "files", "")
    os.mkdir(files)
    index = os.path.join(folder, "index")
    _git(top, "read-tree", commit, GIT_INDEX_FILE=index)
    command = ["checkout-index", f"--prefix={files}"]
    if has_other_attributes:
        command = [f"--work-tree={files}", "checkout-index"]
    _git(top, *command, "-z", "--stdin", given=b"".join(os.fsencode(f"{n}\0") for n in names), GIT_INDEX_FILE=index)
    return files


def _read_submodule(version: Version, path: str, commit: str | None) -> None:
    """`commit` is None if the revision does not have the submodule."""
    if not os.path.exists(os.path.join(path, ".git")):
        version.unknown.add(path)
    elif commit is None:
        _read_repository(version, path, _git(path, "hash-object", "-t", "tree", "--stdin").decode().strip())
    elif _commit(path, commit):
        _read_repository(version, path, commit)
    else:
        raise StudioError(f"the submodule {path} lacks the revision's commit {commit[:12]}. Fetch it there first")


def _read_repository(version: Version, top: str, commit: str) -> None:
    version.ignored |= _ignored(top)
    entries = _entries(top, commit)
    names = _names_that_may_differ(top, commit)
    has_other_attributes = any(os.path.basename(name) == ".gitattributes" for name in names)
    if has_other_attributes:
        names.update(entries)
    for name in names & entries.keys():
        if os.path.basename(name) == PROJECT_FILE:
            version.settings[_path(top, name)] = _git(top, "cat-file", "blob", entries[name][1])
    files = []
    for name in filter(_is_of_the_revision, names):
        path = _path(top, name)
        mode, its_object = entries.get(name, ("", ""))
        if name.endswith("/"):  # It is a repository that git does not know as a submodule.
            version.unknown.add(path)
        elif mode == _SUBMODULE:
            _read_submodule(version, path, its_object)
        elif mode == _LINK:
            written = os.fsdecode(_git(top, "cat-file", "blob", its_object))
            if not os.path.islink(path) or os.readlink(path) != written:
                version.links[path] = written
        elif mode:
            files.append(name)
        elif os.path.islink(path):
            version.links[path] = ""
        elif os.path.isdir(path):
            _read_submodule(version, path, None)
        else:
            version.replacements[path] = None
    with tempfile.TemporaryDirectory(prefix="studio-checkout-") as folder:
        checkout = _check_out(top, commit, files, folder, has_other_attributes=has_other_attributes)
        for name in files:
            version.replacements[_path(top, name)] = Path(checkout, name).read_bytes()
            version.is_executable[_path(top, name)] = entries[name][0] == _EXECUTABLE


def read_revision(root: str, revision: str) -> Version:
    """The repository around `root`, as it was in `revision`. Raises StudioError."""
    top = _top_of(root)
    commit = _commit(top, revision)
    if commit is None:
        if not _git(top, "rev-list", "--all", "--max-count=1"):
            raise StudioError("this repository has no commit yet. Commit the agent, and then compare an edit with it")
        is_shallow = _git(top, "rev-parse", "--is-shallow-repository").strip() == b"true"
        advice = "This is a shallow clone, so fetch it first" if is_shallow else "If it is a remote's, fetch it first"
        raise StudioError(f"git knows no revision `{revision}`. {advice}")
    version = Version(is_checkout=True)
    _read_repository(version, top, commit)
    return version
