"""The edits that have been made since the baseline, as lines."""

import os
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from studio.domain.results import FixtureResult
from studio.domain.text import clip
from studio.domain.triage import EditedFile
from studio.loading.files import digest_bytes, read_bytes
from studio.session.baselines import SETTINGS_FILES
from studio.session.session import Session

_MOST_WITH_LINES = 10
_MOST_LINES = 2000
"""A longer stretch of changes is not compared line by line."""
_LINE_LENGTH = 2000


class _Version(NamedTuple):
    """A file that a result and its baseline have read with different content."""

    root: str
    name: str
    old_digest: int | None
    new_digest: int | None
    old_agent: str | None
    """If the file is an agent's."""


def _count_equal(before: list[str], after: list[str]) -> int:
    return len(os.path.commonprefix([before, after]))


def _add_lines(edit: EditedFile, before: list[str], after: list[str]) -> None:
    start = _count_equal(before, after)
    end = _count_equal(before[start:][::-1], after[start:][::-1])
    before = before[start : len(before) - end]
    after = after[start : len(after) - end]
    if len(before) + len(after) > _MOST_LINES:
        return
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            edit.lines += [("-", start + index + 1, before[index]) for index in range(old_start, old_end)]
            edit.lines += [("+", start + index + 1, after[index]) for index in range(new_start, new_end)]
    edit.lines = [(sign, line, clip(text.strip(), _LINE_LENGTH)) for sign, line, text in edit.lines if text.strip()]


class EditsSinceBaseline:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_key: dict[str, list[_Version]] = {}
        self._taken: dict[_Version, set[str]] = {}

    def note(self, result: FixtureResult) -> None:
        session = self._session
        self._by_key.pop(result.key, None)
        baseline = session.baseline_of(result.key)
        history = session.history_of(result.key)
        if not baseline or not history:
            return
        old = baseline.result
        root = session.cases[result.key].file.root
        pairs: list[tuple[dict[str, int | None], dict[str, int | None], str | None]] = []
        before = history.agents.find(old.agent)
        now = history.agents.find(result.agent)
        if before and now and before is not now:
            pairs.append((before.digests, now.digests, before.id))
        pairs.append((old.files, result.files, None))
        if versions := [
            _Version(root, name, digest, new[name], agent)
            for digests, new, agent in pairs
            for name, digest in digests.items()
            if new.get(name, digest) != digest and not name.endswith("/")
        ]:
            self._by_key[result.key] = versions

    def _old_content(self, version: _Version) -> bytes | None:
        """The store leaves out what may hold a key."""
        workspace = self._session.workspaces[version.root]
        if agent := workspace.history.agents.find(version.old_agent):
            return agent.contents.get(version.old_digest or 0)
        if version.name in SETTINGS_FILES or not version.name.endswith((".yaml", ".yml")):
            return None
        committed = workspace.last_commit.content(version.name)
        return committed if committed and digest_bytes(committed) == version.old_digest else None

    def take_if_changed(self) -> list[EditedFile] | None:
        """The agent's files come before fixtures, since they explain more."""
        results = self._session.results
        suites: dict[_Version, set[str]] = {}
        for key in self._by_key.keys() & results.keys():
            for version in self._by_key[key]:
                suites.setdefault(version, set()).add(results[key].suite)
        if suites == self._taken:
            return None
        self._taken = suites
        edits: dict[str, EditedFile] = {}
        for version in sorted(suites, key=lambda each: (each.old_agent is None, each.name)):
            if version.name in edits:
                edits[version.name].suites += suites[version]
                continue
            edit = edits[version.name] = EditedFile(version.name, list(suites[version]))
            if len(edits) <= _MOST_WITH_LINES and (old := self._old_content(version)) is not None:
                with suppress(OSError, UnicodeDecodeError):
                    new = read_bytes(os.path.join(version.root, version.name))
                    _add_lines(edit, old.decode("utf-8-sig").splitlines(), new.decode("utf-8-sig").splitlines())
        return self._session.redacted(list(edits.values()))
