"""What each case is compared with, and the agent of each result, since any result can become a baseline."""

import os
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from studio.agents.processes.journals import Journals
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Verdict
from studio.domain.suite import Suite
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, relative
from studio.loading.files import Dependent, FileTracker, digest_of, read_bytes
from studio.loading.references import LoadedSuite
from studio.session.fingerprints import digest_value
from studio.store.history import History, KeptAgent

_MOST_BYTES = 2**20
_FOLDER = 0
_CODE_AND_PROMPTS = re.compile(
    r"(?i)\.(py|[cm]?[jt]sx?|md|jinja2?|j2)$|(prompt|instruction|tsconfig).*\.(txt|ya?ml|json|toml)$"
)
_WRITTEN_SECRET = re.compile(r"""(?i)(key|secret|token|password)["']?\s*[:=]\s*["'](?=[^"']*\d)[\w+/=.-]{20,}["']""")
PINNED = "as pinned"
AT_START = "at start"
FIRST_RUN = "at first run"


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
            if digest != _FOLDER and path not in written and os.path.basename(path) not in (".env", PROJECT_FILE)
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
        return self._redacted(text) == text and not _WRITTEN_SECRET.search(text)


class Baseline(NamedTuple):
    result: FixtureResult
    name: str


@dataclass(slots=True)
class _Course:
    """How one case has fared. It goes with a row that moves."""

    first: Baseline
    row_hash: str | None
    verdict: Verdict | None = None


class Baselines:
    """A case's baseline is its pinned result, or else its first result since the studio opened.

    A row without an id is found by its values. If it is new, and the row that had its number is gone, it was edited.
    """

    def __init__(self, restarted_after: float | None, hashes_beside: Callable[[str], set[str | None]]) -> None:
        """`restarted_after`: when the studio opened, if a session before this one has died since."""
        self._restarted_after = restarted_after
        self._hashes_beside = hashes_beside
        self._by_key: dict[str, _Course] = {}
        self._by_row: dict[Hashable, _Course] = {}
        self._pinned: dict[str, tuple[int, Baseline]] = {}
        self._pinned_rows: dict[History, tuple[dict[str, int], dict[Hashable, str]]] = {}

    def is_another_row(self, row_hash: str | None, now: FixtureResult) -> bool:
        """Whether the row that once had this result's key is still in the table, under another."""
        return row_hash not in (None, now.row_hash) and row_hash in self._hashes_beside(now.key)

    def note(self, result: FixtureResult, history: History | None, is_opening: bool) -> Verdict | None:
        """Takes every result, and gives the verdict that its case had before."""
        course = self._by_key.get(result.key)
        if result.row_key in self._by_row:
            course = self._by_row[result.row_key]
        elif course is None or self.is_another_row(course.row_hash, result):
            first = self._first_result(result, history)
            course = _Course(Baseline(first, AT_START if is_opening else FIRST_RUN), result.row_hash)
        self._by_key[result.key] = course
        if result.row_hash:
            self._by_row[result.row_key] = course
        before = course.verdict
        course.row_hash = result.row_hash
        course.verdict = result.verdict
        return before

    def _first_result(self, result: FixtureResult, history: History | None) -> FixtureResult:
        if history and self._restarted_after:
            with suppress(StudioError):
                first = history.first_since(result.key, self._restarted_after)
                if first and not self.is_another_row(first.row_hash, result):
                    return first
        return result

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

    def of(self, key: str, history: History | None, now: FixtureResult | None) -> Baseline | None:
        """`now` is the case's present result."""
        with suppress(StudioError):
            if history and (pinned := self._pinned_for(key, history, now)):
                return pinned
        return self._by_key[key].first if key in self._by_key else None
