"""What each case is compared with, and the agent of each result, since any result can become a baseline."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from studio.agents.processes.journals import Journals
from studio.domain.case import Case
from studio.domain.results import FixtureResult, Verdict
from studio.domain.suite import Suite
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, relative
from studio.loading.files import Dependent, FileTracker, digest_of, read_bytes
from studio.loading.references import LoadedSuite
from studio.session.fingerprints import digest_value
from studio.session.fixture_versions import code_of_version, digest_of_parts, parts_of_version
from studio.session.last_commit import LastCommit
from studio.session.workspace import Workspace
from studio.store.history import GradedResult, History, KeptAgent

_MOST_BYTES = 2**20
_FOLDER = 0
_CODE_AND_PROMPTS = re.compile(
    r"(?i)\.(py|[cm]?[jt]sx?|md|jinja2?|j2)$|(prompt|instruction|tsconfig).*\.(txt|ya?ml|json|toml)$"
)
WRITTEN_SECRET = re.compile(r"""(?i)(key|secret|token|password)["']?\s*[:=]\s*["'](?=[^"']*\d)[\w+/=.-]{20,}["']""")
SETTINGS_FILES = (".env", PROJECT_FILE)
"""They may hold keys, and belong to the machine more than to a version."""
PINNED = "as pinned"
COMMITTED = "at the last commit"
FIRST_RUN = "at its first run"
LAST_PASS = "when it last passed"


def _is_versioned(name: str) -> bool:
    return name.isprintable() and not name.startswith("replies/")


class AgentKeeper:
    """Reads each version of a file once."""

    def __init__(self, files: FileTracker, journals: Journals, redacted: Callable[[str], str]) -> None:
        self._files = files
        self._journals = journals
        self._redacted = redacted
        self._built_in: WeakKeyDictionary[Suite, KeptAgent] = WeakKeyDictionary()
        self._contents: dict[int, bytes | None] = {}

    def agent_of(self, suite: Suite, model: str | None) -> KeptAgent:
        """As it has just run. An agent's own code may read further files in each conversation."""
        assert isinstance(suite, LoadedSuite)
        if suite.agent.is_own:
            return self._take_down(suite, model)
        if suite not in self._built_in:
            self._built_in[suite] = self._take_down(suite, model)
        return self._built_in[suite]

    def other_files(self, case: Case, agent: KeptAgent) -> dict[str, int | None]:
        """What the case was loaded from, beside its agent. Exported replies are no part of a version."""
        readers = (
            Dependent.of_suite("suite", case.suite),
            Dependent.fixture(case.file),
            Dependent.table(case.file),
            Dependent("project", case.file.root, case.file.root),
        )
        seen = [each for reader in readers for each in self._files.seen_by(reader).items()]
        named = {
            relative(path, case.file.root): digest for path, digest in seen if digest and not path.endswith(os.sep)
        }
        return {name: digest for name, digest in named.items() if name not in agent.digests and _is_versioned(name)}

    def fixture_hash(self, case: Case, files: dict[str, int | None]) -> str:
        """`files` are its `other_files`. So code that its agent reads too counts as the agent's."""
        names = {relative(path, case.file.root) for path in code_of_version(case, self._files)}
        code = sorted((name, files[name]) for name in names & files.keys())
        return digest_of_parts(parts_of_version(case) | {"code": code})

    def _digests(self, suite: LoadedSuite) -> dict[str, int | None]:
        loaded = self._files.seen_by(Dependent.of_suite("suite", suite))
        seen = {path: digest for path, digest in loaded.items() if path in suite.agent_files}
        written: set[str] = set()
        if suite.agent.is_own:
            readings = self._journals.readings(suite)
            seen |= self._files.seen_by(readings.dependent)
            written = readings.written
        return {
            path: digest
            for path, digest in seen.items()
            if digest != _FOLDER and path not in written and os.path.basename(path) not in SETTINGS_FILES
        }

    def _take_down(self, suite: LoadedSuite, model: str | None) -> KeptAgent:
        spec = digest_value([suite.agent.model_dump(exclude_unset=True), [route.label for route in suite.routes]])
        agent = KeptAgent("", model, spec, {}, {})
        for path, digest in sorted(self._digests(suite).items()):
            name = relative(path, suite.project.root)
            if not name.isprintable():
                continue
            if path.endswith(os.sep):
                agent.digests[f"{name}/"] = digest
                if digest is not None and (names := self._content(path, digest)) is not None:
                    agent.contents[digest] = names
                continue
            agent.digests[name] = digest
            # Whatever else an agent's own code reads may be its credentials.
            is_safe = not suite.agent.is_own or os.path.basename(path) == SUITE_FILE or _CODE_AND_PROMPTS.search(name)
            if digest is not None and is_safe:
                content = self._content(path, digest)
                if content is not None:
                    agent.contents[digest] = content
        agent.id = digest_value([model, spec, agent.digests])
        return agent

    def _content(self, path: str, digest: int) -> bytes | None:
        if digest not in self._contents:
            with suppress(OSError):
                data = os.fsencode("/".join(os.listdir(path))) if path.endswith(os.sep) else read_bytes(path)
                if digest_of(path) == digest:
                    self._contents[digest] = data if self._may_keep(data) else None
        return self._contents.get(digest)

    def _may_keep(self, data: bytes) -> bool:
        if len(data) > _MOST_BYTES:
            return False
        text = data.decode(errors="replace")
        return self._redacted(text) == text and not WRITTEN_SECRET.search(text)


class Baseline(NamedTuple):
    result: FixtureResult
    name: str


class StoredBaselines:
    """Finds a case's baseline in history, where it has no pin. It runs nothing.

    Only results on the same `model` count, which is the one given in place of the suites'.
    """

    def __init__(self, history: History, commit: LastCommit, model: str | None) -> None:
        self._history = history
        self._commit = commit
        self._model = model

    def _has_committed_agent(self, agent_id: str | None) -> bool:
        agent = self._history.agents.find(agent_id)
        return agent is not None and self._commit.agrees_with(agent.digests)

    def is_committed(self, result: FixtureResult) -> bool:
        """Whether it was recorded when its files were as the last commit has them."""
        if not result.files or not self._commit.has(result.file):
            return False
        files = {name: digest for name, digest in result.files.items() if name not in SETTINGS_FILES}
        return self._commit.agrees_with(files) and self._has_committed_agent(result.agent)

    def _of_this_row(self, stored: Iterable[GradedResult], now: FixtureResult) -> Iterator[tuple[int, FixtureResult]]:
        for each in stored:
            result = self._history.result(each.id)
            if result and result.row_hash == now.row_hash:
                yield each.id, now if result == now else result

    def anchor(self, now: FixtureResult) -> tuple[int, Baseline]:
        """The first result with the last commit's files, or else the first of all; and the last id that is no newer."""
        stored = self._history.graded(now.key, self._model)
        newest_id = max((each.id for each in stored), default=0)
        if self._commit.has(now.file):
            agents = set(filter(self._has_committed_agent, {each.agent for each in stored}))
            for result_id, result in self._of_this_row((each for each in stored if each.agent in agents), now):
                if self.is_committed(result):
                    return result_id, Baseline(result, COMMITTED)
            if self.is_committed(now):
                return newest_id, Baseline(now, COMMITTED)
        first_id, first = next(self._of_this_row(stored, now), (newest_id, now))
        return first_id, Baseline(first, FIRST_RUN)

    def keeping_a_break(self, now: FixtureResult, anchor_id: int, anchor: Baseline) -> Baseline:
        """A case that broke stays so until it passes, though a commit has made its failure the anchor."""
        if "passed" in (now.verdict, anchor.result.verdict):
            return anchor
        passes = [each for each in self._history.graded(now.key, self._model) if each.has_passed]
        for pass_id, last_pass in self._of_this_row(passes[-1:], now):
            was_before_the_commit = anchor.name == COMMITTED and passes[-1].started < self._commit.made_at
            if pass_id <= anchor_id or was_before_the_commit:
                return Baseline(last_pass, LAST_PASS)
        return anchor

    def of(self, now: FixtureResult) -> Baseline:
        return self.keeping_a_break(now, *self.anchor(now))


@dataclass(slots=True)
class _Course:
    """How one case has fared while the studio watches. It goes with a row that moves or is edited."""

    anchor_id: int
    anchor: Baseline
    baseline: Baseline
    row_hash: str | None
    verdict: Verdict | None = None


class Baselines:
    """A case's baseline is its pinned result, or else what `StoredBaselines` finds.

    A row without an id is found by its values. If it is new, and the row that had its number is gone, it was edited.
    """

    def __init__(self, model: str | None, hashes_beside: Callable[[str], set[str | None]]) -> None:
        self._model = model
        self._hashes_beside = hashes_beside
        self._by_key: dict[str, _Course] = {}
        self._by_row: dict[Hashable, _Course] = {}
        self._pinned: dict[str, tuple[int, Baseline]] = {}
        self._pinned_rows: dict[History, tuple[dict[str, int], dict[Hashable, str]]] = {}

    def _stored(self, workspace: Workspace) -> StoredBaselines:
        return StoredBaselines(workspace.history, workspace.last_commit, self._model)

    def is_another_row(self, row_hash: str | None, now: FixtureResult) -> bool:
        """Whether the row that once had this result's key is still in the table, under another."""
        return row_hash not in (None, now.row_hash) and row_hash in self._hashes_beside(now.key)

    def note(self, result: FixtureResult, workspace: Workspace, has_new_commit: bool = False) -> Verdict | None:
        """Takes every result, and gives the verdict that its case had before."""
        stored = self._stored(workspace)
        course = self._by_row.get(result.row_key) or self._by_key.get(result.key)
        if course is None or (result.row_key not in self._by_row and self.is_another_row(course.row_hash, result)):
            anchor_id, anchor = stored.anchor(result)
            course = _Course(anchor_id, anchor, anchor, result.row_hash)
        elif has_new_commit or self._has_a_better_anchor(course, result, stored):
            course.anchor_id, course.anchor = stored.anchor(result)
        course.baseline = stored.keeping_a_break(result, course.anchor_id, course.anchor)
        self._by_key[result.key] = course
        if result.row_hash:
            self._by_row[result.row_key] = course
        before = course.verdict
        course.row_hash = result.row_hash
        course.verdict = result.verdict
        return before

    def _has_a_better_anchor(self, course: _Course, result: FixtureResult, stored: StoredBaselines) -> bool:
        if course.anchor.result.verdict == "error":
            return result.verdict != "error"
        return course.anchor.name != COMMITTED and stored.is_committed(result)

    def _pinned_at(self, key: str, history: History) -> Baseline | None:
        """Looked up each time, since another process can pin."""
        result_id = history.pin_of(key)
        if result_id is None:
            return None
        if key not in self._pinned or self._pinned[key][0] != result_id:
            result = history.result(result_id)
            if result is None:
                return None
            self._pinned[key] = (result_id, Baseline(result, PINNED))
        return self._pinned[key][1]

    def _pinned_elsewhere(self, now: FixtureResult, history: History) -> Baseline | None:
        """The pin of a row that has moved. All pins are read again only when this key's own has changed."""
        pins, keys = self._pinned_rows.get(history, ({}, {}))
        if not pins or pins.get(now.key) != history.pin_of(now.key):
            pins = history.baseline()
            rows = filter(None, (self._pinned_at(key, history) for key in pins if "[" in key))
            keys = {each.result.row_key: each.result.key for each in rows}
            self._pinned_rows[history] = (pins, keys)
        pinned = self._pinned_at(keys[now.row_key], history) if now.row_key in keys else None
        return pinned if pinned and pinned.result.row_key == now.row_key else None

    def _pinned_for(self, key: str, history: History, now: FixtureResult | None) -> Baseline | None:
        pinned = self._pinned_at(key, history)
        if now is None or now.row_hash is None or (pinned and pinned.result.row_hash == now.row_hash):
            return pinned
        if pinned and self.is_another_row(pinned.result.row_hash, now):
            pinned = None
        return self._pinned_elsewhere(now, history) or pinned

    def of(self, key: str, workspace: Workspace, now: FixtureResult | None) -> Baseline | None:
        """`now` is the case's present result. A single run is not compared with itself."""
        if pinned := self._pinned_for(key, workspace.history, now):
            return pinned
        if key in self._by_key:
            return self._by_key[key].baseline
        found = now and self._stored(workspace).of(now)
        return found if found and found.result is not now else None
