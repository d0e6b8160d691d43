"""A version of the project's files, as its difference from the working tree."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from studio.loading.discovery import SUITE_FILE, relative
from studio.loading.files import read_bytes

_SHORTEST_TELLING_LINE = 12
_CLOCK_SLACK_SECONDS = 2
Replacements = Mapping[str, bytes | None]
"""What files hold in place of the working tree's content, by absolute path. None stands for an absent file."""

ALWAYS_CURRENT = (".env", "studio.yaml")
"""Providers and keys are the working tree's on every side."""


def located(path: str) -> str:
    """The path without links in its folders, so that one file has one name."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def is_within(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(folder)


def content_of(path: str) -> bytes | None:
    """None for a file that is absent."""
    with suppress(OSError):
        return read_bytes(path)
    return None


@dataclass
class Version:
    """The working tree with other contents in some files."""

    replacements: dict[str, bytes | None] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """Where each link that differs leads. It is empty for a link that only the working tree has."""
    is_executable: dict[str, bool] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)
    """The files and folders that git ignores."""
    unknown: set[str] = field(default_factory=set)
    """Repositories inside this one whose version cannot be had."""
    is_checkout: bool = False
    """It has no empty folders."""
    settings: dict[str, bytes] = field(default_factory=dict)
    """What each studio.yaml that differs held. No side runs on it, but it names the judge of old fixtures."""

    def lacks(self, path: str) -> bool:
        """Whether it is not known what this file held."""
        if self.replacements.get(path) is not None:
            return False
        return any(str(each) in self.ignored or str(each) in self.unknown for each in (Path(path), *Path(path).parents))

    @cached_property
    def changed_files(self) -> set[str]:
        return {path for path, data in self.replacements.items() if data != content_of(path)}

    @cached_property
    def may_differ(self) -> bool:
        has_other_modes = any(os.access(path, os.X_OK) != wanted for path, wanted in self.is_executable.items())
        return bool(self.changed_files or self.links or self.unknown or has_other_modes)


def former_folder(version: Version, folder: str, root: str) -> str:
    """The folder of a suite in this version. Raises LookupError if it may have had another, and which is not clear."""
    files = version.replacements
    if files.get(os.path.join(folder, SUITE_FILE), b"") is not None:
        return folder
    root = os.path.realpath(root)
    suites = [path for path, data in files.items() if data and os.path.basename(path) == SUITE_FILE]
    gone = [os.path.dirname(path) for path in suites if is_within(path, root) and not os.path.exists(path)]
    if not gone:
        return folder
    names = [os.path.relpath(path, folder) for path in files if is_within(path, folder)]
    shared = {each: sum(files.get(os.path.join(each, name)) is not None for name in names) for each in gone}
    best = [each for each in gone if shared[each] == max(shared.values())]
    if len(best) == 1 and shared[best[0]] > 1:
        return best[0]
    old = ", ".join(sorted(relative(each, root) for each in gone))
    raise LookupError(f"that side lacks this suite, but has {old}, which it may have been. Leave it out with -k")


def _text_of(path: str) -> bytes | None:
    data = content_of(path)
    return None if data is None or b"\0" in data else data


def _added_lines(version: Version, path: str) -> set[bytes]:
    before = {line.strip() for line in (version.replacements[path] or b"").splitlines()}
    now = {line.strip() for line in (_text_of(path) or b"").splitlines()}
    return {line for line in now - before if len(line) >= _SHORTEST_TELLING_LINE}


def built_file(version: Version, read: Collection[str], written: Collection[str]) -> tuple[str, str] | None:
    """A text that the agent reads and git ignores, and a changed file that it may have been built from.

    It is one that holds a new line of that file, or any that is no older than it, if the agent read no change at all.
    """
    ignored = [path for path in read if version.lacks(path) and path not in written]
    texts = {path: _text_of(path) for path in ignored if not os.path.basename(path).startswith(".env")}
    unread = [path for path in version.changed_files if path not in read and "fixtures" not in Path(path).parts]
    sources = sorted(filter(os.path.isfile, unread))
    reads_a_change = any(path in read and os.path.basename(path) != SUITE_FILE for path in version.changed_files)
    for built, text in sorted(texts.items()):
        for source in sources if text else ():
            if os.path.getmtime(built) < os.path.getmtime(source) - _CLOCK_SLACK_SECONDS:
                continue
            if not reads_a_change or any(line in (text or b"") for line in _added_lines(version, source)):
                return built, source
    return None
