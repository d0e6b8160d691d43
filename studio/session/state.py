"""What a session knows: its parts, its cases and their latest results."""

from collections import Counter
from contextlib import suppress
from typing import TypeVar

from studio.agents.hosting import Hosting
from studio.domain.case_ids import FixtureFile, ListedCase
from studio.domain.problems import StudioError
from studio.domain.project import ProjectSpec
from studio.domain.results import FixtureResult, Verdict, worst
from studio.domain.settings import Settings
from studio.domain.triage import Triage
from studio.loading.discovery import in_order
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.reports.skipped import Skipped
from studio.reports.triage import triage
from studio.session.agent_keeper import AgentKeeper
from studio.session.baselines import Baseline, Baselines
from studio.session.case_list import CaseList
from studio.session.consent import Consent
from studio.session.estimates import LastRun
from studio.session.listener import Listener
from studio.session.table_rows import TableRows
from studio.session.workspace import Workspaces
from studio.store.history import History

T = TypeVar("T")


class SessionState:
    """Everything here knows a case by its key. A front end learns what happens through its `listener`."""

    def __init__(self, settings: Settings, listener: Listener, watching: bool) -> None:
        self.settings = settings
        self.listener = listener
        self.files = FileTracker()
        self.hosting = Hosting(self.files, settings.offline)
        self.loader = Loader(self.files, self.hosting, settings.model, settings.variants)
        self.consent = Consent(listener, settings.max_calls, lambda: self.limits, watching, self._last_run)
        self.workspaces = Workspaces(self.consent.budget, lambda: self.concurrency, listener.notice)
        self.case_list = CaseList(settings.variants)
        self.loader.keyword = settings.keyword
        self.rows = TableRows(self.loader, self.case_list)
        self.baselines = Baselines(settings.restarted_after, self.rows.hashes_beside)
        self.results: dict[str, FixtureResult] = {}
        self.verdicts: Counter[Verdict] = Counter()
        self.untagged: set[str] = set()
        """Cases that --tag leaves out. They are watched still, since a save can add the tag."""
        self.skipped: dict[str, Skipped] = {}
        """Cases whose fixture has `skip`. They stay listed, and have no result."""
        self._keeper = AgentKeeper(self.files, self.hosting.observer, self.redacted)

    @property
    def fixtures(self) -> dict[str, FixtureFile]:
        return self.case_list.discovery.fixtures

    @property
    def cases(self) -> dict[str, ListedCase]:
        return self.case_list.by_key

    @property
    def verdict(self) -> Verdict:
        return worst(+self.verdicts)

    @property
    def limits(self) -> ProjectSpec:
        """Session-wide limits come from the first fixture's project."""
        with suppress(StudioError, StopIteration):
            return self.loader.project(next(iter(self.fixtures.values())).root).spec
        return ProjectSpec.model_validate({})

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency or self.limits.concurrency

    def redacted(self, value: T) -> T:
        """Takes keys out. Results pass through here as they finish, and so must whatever else leaves the session."""
        for redactor in self.loader.redactors.values():
            value = redactor.value(value)
        return value

    def listed_cases(self) -> list[ListedCase]:
        return [case for case in self.case_list if case.key not in self.untagged]

    def ordered_results(self) -> list[FixtureResult]:
        return [self.results[case.key] for case in self.case_list if case.key in self.results]

    def ordered_skipped(self) -> list[Skipped]:
        return sorted(self.skipped.values(), key=lambda each: in_order(each.key))

    def history_of(self, key: str) -> History | None:
        """None if the case is gone, or its store cannot be opened."""
        with suppress(StudioError, KeyError):
            return self.workspaces[self.cases[key].file.root].history
        return None

    def _last_run(self, key: str) -> LastRun | None:
        result = self.results.get(key)
        with suppress(StudioError, KeyError):
            root = self.cases[key].file.root
            if result is None or result.verdict == "error":
                result = self.workspaces[root].history.last_graded(key)
            if result:
                return LastRun(result, self.loader.project(root))
        return None

    def baseline_of(self, key: str) -> Baseline | None:
        return self.baselines.of(key, self.history_of(key), self.results.get(key))

    def triage(self, result: FixtureResult) -> Triage:
        return triage(result, *self.baseline_of(result.key) or ())

    def is_selected(self, key: str, tags: list[str] | None) -> bool:
        # A fixture whose tags cannot be read may be one of those asked for, so its error shows.
        is_selected = not self.settings.tags or tags is None or not set(tags).isdisjoint(self.settings.tags)
        if is_selected == (key in self.untagged):
            self.untagged ^= {key}
            self.listener.list_changed()
        return is_selected

    def _set_result(self, key: str, result: FixtureResult | None) -> None:
        if old := self.results.pop(key, None):
            self.verdicts[old.verdict] -= 1
        if result:
            self.results[key] = result
            self.verdicts[result.verdict] += 1
