"""Changes that the files of a revision do not show by themselves: a suite's new name, and a rebuilt file."""

import os
from collections.abc import Collection
from pathlib import Path

from studio.features.compare.versions import Version, content_of, is_within
from studio.loading.discovery import SUITE_FILE, relative

_SHORTEST_TELLING_LINE = 12
_CLOCK_SLACK_SECONDS = 2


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
