"""Changes that can turn a suite green, and that no run can tell from a mended agent. A person must look at them."""

import os
from collections import defaultdict
from collections.abc import Iterator

from studio.domain.suite import Suite
from studio.domain.values import identity
from studio.features.compare.versions import Version, content_of, is_within
from studio.loading.discovery import relative
from studio.source_code.python_imports import path_of_module
from studio.store.exported import FOLDER, ExportedReplies, ExportedReply, entries_in


def changed_factory(before: Suite, now: Suite, version: Version, root: str) -> str | None:
    """A factory counts as the agent, though it is test code and can build another agent than the app does."""
    if before.agent.reference != now.agent.reference:
        return f"{now.source.file}: {before.agent.reference or 'none'} → {now.agent.reference or 'none'}"
    path = path_of_module(now.factory.module, root) if now.agent.factory and now.factory else None
    if path and os.path.realpath(path) in version.changed_files:
        return relative(path, root)
    return None


class ChangedExports:
    """The files of exported replies that differ between a revision and the working tree."""

    def __init__(self, version: Version, root: str) -> None:
        self._root = os.path.realpath(root)
        folder = os.path.join(self._root, FOLDER)
        self._paths = sorted(path for path in version.changed_files if is_within(path, folder))
        self._before: list[ExportedReply] = []
        for path in self._paths:
            self._before += entries_in(version.replacements[path] or b"")

    def lend_to(self, exported: ExportedReplies) -> None:
        """The revision's replies answer what only its agent or its fixtures still ask."""
        exported.fall_back_on(self._before)

    def with_other_replies(self) -> Iterator[str]:
        """Those that now answer the same request otherwise."""
        before = defaultdict(set)
        for entry in self._before:
            before[entry.key].add(identity(entry.reply))
        for path in self._paths if before else ():
            entries = entries_in(content_of(path) or b"")
            if any(entry.key in before and identity(entry.reply) not in before[entry.key] for entry in entries):
                yield relative(path, self._root)
