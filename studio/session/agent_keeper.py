"""Takes down the agent of each result, since any result can become a baseline."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from studio.agents.observing import Observer
from studio.domain.suite import Suite
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, relative
from studio.loading.files import Dependent, FileTracker, digest_of, read_bytes
from studio.loading.loaded_suite import LoadedSuite
from studio.session.fingerprints import digest_value
from studio.store.agents import KeptAgent

_MOST_BYTES = 2**20
_FOLDER = 0
_CODE_AND_PROMPTS = re.compile(
    r"(?i)\.(py|[cm]?[jt]sx?|md|jinja2?|j2)$|(prompt|instruction|tsconfig).*\.(txt|ya?ml|json|toml)$"
)
_WRITTEN_SECRET = re.compile(r"""(?i)(key|secret|token|password)["']?\s*[:=]\s*["'](?=[^"']*\d)[\w+/=.-]{20,}["']""")


class AgentKeeper:
    """Reads each version of a file once."""

    def __init__(self, files: FileTracker, observer: Observer, redacted: Callable[[str], str]) -> None:
        self._files = files
        self._observer = observer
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
            readings = self._observer.readings(suite)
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
