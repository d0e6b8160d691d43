"""The edits that have been made since the baseline, as lines, and the files in which to look for more."""

import os
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from studio.domain.case_ids import export_name
from studio.domain.results import FixtureResult
from studio.domain.text import clip
from studio.domain.triage import EditedFile, Edits
from studio.loading.discovery import relative
from studio.loading.files import digest_bytes, read_bytes
from studio.session.baselines import COMMITTED, SETTINGS_FILES, WRITTEN_SECRET
from studio.session.session import Session
from studio.store.exported import export_path
from studio.store.history import KeptAgent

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


def _compare(edit: EditedFile, old: bytes | None, root: str) -> None:
    """Gives the edit the lines in which its file now differs from `old`."""
    if old is not None:
        with suppress(OSError, UnicodeDecodeError):
            new = read_bytes(os.path.join(root, edit.file))
            _add_lines(edit, old.decode("utf-8-sig").splitlines(), new.decode("utf-8-sig").splitlines())


def _versions(session: Session, result: FixtureResult) -> list[_Version]:
    """The agent's files come first."""
    baseline = session.baseline_of(result.key)
    history = session.history_of(result.key)
    if not baseline or not history:
        return []
    old = baseline.result
    root = session.cases[result.key].file.root
    pairs: list[tuple[dict[str, int | None], dict[str, int | None], str | None]] = []
    before = history.agents.find(old.agent)
    now = history.agents.find(result.agent)
    if before and now and before is not now:
        pairs.append((before.digests, now.digests, before.id))
    pairs.append((old.files, result.files, None))
    return [
        _Version(root, name, digest, new[name], agent)
        for digests, new, agent in pairs
        for name, digest in digests.items()
        if new.get(name, digest) != digest and not name.endswith("/")
    ]


def _old_content(session: Session, version: _Version) -> bytes | None:
    """The store leaves out what may hold a key."""
    workspace = session.workspaces[version.root]
    if agent := workspace.history.agents.find(version.old_agent):
        return agent.contents.get(version.old_digest or 0)
    if version.name in SETTINGS_FILES or not version.name.endswith((".yaml", ".yml")):
        return None
    committed = workspace.last_commit.content(version.name)
    return committed if committed and digest_bytes(committed) == version.old_digest else None


def _agent_of(session: Session, result: FixtureResult) -> KeptAgent | None:
    history = session.history_of(result.key)
    return history.agents.find(result.agent) if history else None


def source_files(session: Session, result: FixtureResult) -> list[str]:
    """The code and the prompts of the result's agent, from the project's root."""
    agent = _agent_of(session, result)
    if not agent:
        return []
    kept = [name for name, digest in agent.digests.items() if digest in agent.contents]
    return [name for name in kept if not name.endswith(("/", "__init__.py"))]


def _edit_to_print(file: str, old: bytes | None, result: FixtureResult, root: str) -> EditedFile:
    """It may end up in a CI log or a ticket, so a line that looks like a secret is left out."""
    edit = EditedFile(file, [result.suite])
    _compare(edit, old, root)
    edit.lines = [line for line in edit.lines if not WRITTEN_SECRET.search(line[2])]
    return edit


def _since_the_baseline(session: Session, result: FixtureResult) -> Edits | None:
    versions = _versions(session, result)
    if not versions:
        return None
    files = [
        _edit_to_print(each.name, _old_content(session, each) if index < _MOST_WITH_LINES else None, result, each.root)
        for index, each in enumerate(versions)
    ]
    baseline = session.baseline_of(result.key)
    has_other_fixture = baseline is not None and result.has_other_fixture(baseline.result)  # suite.yaml holds both.
    are_the_cause = result.verdict != "error" and all(each.old_agent for each in versions) and not has_other_fixture
    return Edits(files, "the baseline", are_the_cause)


def _since_the_commit(session: Session, result: FixtureResult, agent: KeptAgent) -> Edits | None:
    """The agent's uncommitted edits, for a fixture that the commit has too."""
    root = session.cases[result.key].file.root
    commit = session.workspaces[root].last_commit
    if not commit.has(result.file):
        return None
    names = [name for name in source_files(session, result) if not commit.agrees_with({name: agent.digests[name]})]
    files = [_edit_to_print(name, commit.content(name), result, root) for name in names[:_MOST_WITH_LINES]]
    return Edits(files, "the last commit") if files else None


def _since_the_export(session: Session, result: FixtureResult, agent: KeptAgent) -> Edits | None:
    """A fresh clone has no baseline, but git knows what has changed since the replies were committed."""
    root = session.cases[result.key].file.root
    commit = session.workspaces[root].last_commit
    exported = relative(str(export_path(root, export_name(result.id, result.variant))), root)
    if not commit.has(exported):
        return None
    committed = set(commit.changed_after(exported))
    files = [
        EditedFile(name, [result.suite])
        for name, digest in (agent.digests | result.files).items()
        if name in committed or not commit.agrees_with({name: digest})
    ]
    return Edits(files, "the export") if files else None


def edits_behind(session: Session, result: FixtureResult) -> Edits | None:
    """What may explain a result that did not pass. Where no baseline tells, git does."""
    agent = _agent_of(session, result)
    if not agent or result.verdict in ("passed", "unchecked"):
        return None
    baseline = session.baseline_of(result.key)
    edits = _since_the_baseline(session, result) if session.triage(result).has_broken else None
    if not edits and result.is_offline_miss:
        edits = _since_the_export(session, result, agent)
    if not edits and not (baseline and (baseline.name == COMMITTED or baseline.result.verdict == "passed")):
        edits = _since_the_commit(session, result, agent)
    return edits and edits._replace(files=session.redacted(edits.files))


class EditsSinceBaseline:
    """Those of all the results of a session, kept up to date as they come."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_key: dict[str, list[_Version]] = {}
        self._taken: dict[_Version, set[str]] = {}

    def note(self, result: FixtureResult) -> None:
        self._by_key.pop(result.key, None)
        if versions := _versions(self._session, result):
            self._by_key[result.key] = versions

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
            edit = EditedFile(version.name, list(suites[version]), is_the_agents=version.old_agent is not None)
            edits[version.name] = edit
            if len(edits) <= _MOST_WITH_LINES:
                _compare(edit, _old_content(self._session, version), version.root)
        return self._session.redacted(list(edits.values()))
