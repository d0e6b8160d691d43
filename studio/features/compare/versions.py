"""A version of the project's files, as its difference from the working tree."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from studio.loading.files import read_bytes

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
