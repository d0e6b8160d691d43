"""Fixtures as pytest items, on one session for each pytest process."""

import asyncio
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pytest

from studio.domain import limits
from studio.domain.case_ids import FixtureFile, ListedCase, combine_variants
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import visible
from studio.loading.variants import refuse_unknown_variants
from studio.reports.summary import caveats, explain
from studio.session.listener import Listener
from studio.session.scheduler import Batch
from studio.session.session import Session
from studio.store.history import OpenRun

_HOW_TO_PAY = "To allow paid calls, name the suite (`pytest suites/`) or pass --studio-pay."


class _FixtureRunner(Listener):
    """Runs fixtures on the session that all tests of a pytest process share."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        if option.studio_trials is not None and not 1 <= option.studio_trials <= limits.TRIALS:
            raise pytest.UsageError(f"--studio-trials must be from 1 to {limits.TRIALS}")
        model, variants = combine_variants(option.studio_variant or [], option.studio_model or [])
        settings = Settings(
            model=model,
            variants=variants,
            trials=option.studio_trials,
            offline=option.studio_offline,
            fresh=option.studio_fresh,
        )
        self.session = Session(settings, self)
        self.by_path: dict[str, FixtureFile] = {}
        self.refused_to_pay = False
        self._config = config
        self._suites: set[Path] = set()
        self._batch: Batch | None = None
        self._started: set[str] = set()
        """Cases that run ahead of their tests."""
        self._progress = asyncio.Event()
        # Its own loop, never made the current one, so that other async tests are left alone.
        self._loop = asyncio.new_event_loop()
        config.add_cleanup(self._close)
        config.pluginmanager.register(self)

    def add_suite(self, suite: Path) -> None:
        if suite not in self._suites:
            self._suites.add(suite)
            case_list = self.session.case_list
            case_list.discovery.add(suite)
            case_list.use_discovery(case_list.discovery)
            self.by_path = {file.path: file for file in self.session.fixtures.values()}

    def _may_pay(self, folder: Path) -> bool:
        """Says whether the user asked for paid calls. A bare `pytest` is not a request to spend money."""
        config = self._config
        if config.option.studio_pay:
            return True
        if config.args_source != pytest.Config.ArgsSource.ARGS:
            return False
        if folder.parent.name == "suites":
            folder = folder.parent
        named = [config.invocation_params.dir / argument.partition("::")[0] for argument in config.args]
        return any(path.resolve().is_relative_to(folder.resolve()) for path in named)

    async def approve(self, question: str) -> bool:
        self.refused_to_pay = True
        return False

    def notice(self, text: str) -> None:
        print(visible(text))

    def cases_of(self, file: FixtureFile) -> list[ListedCase]:
        self._loop.run_until_complete(self.session.list_rows(file))
        return self.session.case_list.of_fixture(file.id)

    def finished(self, result: FixtureResult) -> None:
        self._progress.set()

    def settled(self, batch: Batch) -> None:
        self._progress.set()

    def _sure_to_run(self, first: "FixtureItem") -> list[ListedCase]:
        """Its case, and those of the tests straight after it. Nothing is paid for a test that pytest may not reach."""
        option = self._config.option
        may_stop = option.maxfail or option.usepdb or getattr(option, "stepwise", False)
        if may_stop or hasattr(self._config, "workerinput"):
            return [first.case]
        items = first.session.items
        may_pay = cache(lambda suite: self._may_pay(Path(suite)))
        cases = [first.case]
        for item in islice(items, items.index(first) + 1, None):
            if not isinstance(item, FixtureItem) or any(item.iter_markers()):
                break
            if may_pay(item.case.file.suite) != may_pay(first.case.file.suite):
                break
            cases.append(item.case)
        return cases

    async def _start(self, cases: list[ListedCase]) -> None:
        await self.session.wait()
        file = cases[0].file
        self.asks = not self._may_pay(Path(file.suite))
        self.refused_to_pay = False
        keys = [case.key for case in cases]
        self._started.update(keys)
        self._batch = self.session.run(keys, "pytest", fresh=self.session.settings.fresh, after=self._batch)
        self._batch.bill.run.declined = False
        if workers := getattr(self._config, "workerinput", None):
            self._batch.stored.setdefault(file.root, OpenRun(f"pytest {workers['testrunuid'][:12]}", is_shared=True))

    async def _run(self, item: "FixtureItem") -> None:
        key = item.case.key
        if key not in self._started:
            await self._start(self._sure_to_run(item))
        self._started.remove(key)
        while self._batch and key in self._batch.remaining and not self.session.is_idle:
            self._progress.clear()
            await self._progress.wait()
        if not self._started:
            await self.session.wait()

    def run(self, item: "FixtureItem") -> FixtureResult | None:
        """A case that is skipped gives no result, and nor does one that has left its file since collection."""
        self._loop.run_until_complete(self._run(item))
        return self.session.results.get(item.case.key)

    def pytest_collection_modifyitems(self) -> None:
        try:
            refuse_unknown_variants(self.session.settings.variants, self.session.fixtures.values())
        except StudioError as error:
            raise pytest.UsageError(visible(f"--studio-variant: {error}")) from None

    def _close(self) -> None:
        self._loop.run_until_complete(self.session.close())
        self._loop.close()


_RUNNER = pytest.StashKey[_FixtureRunner]()


class FixtureItem(pytest.Item):
    """One case as a test."""

    def __init__(self, *, case: ListedCase, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case

    def runtest(self) -> None:
        runner = self.config.stash[_RUNNER]
        result = runner.run(self)
        if skipped := runner.session.skipped.get(self.case.key):
            self.user_properties.append(("verdict", "skipped"))
            raise pytest.skip.Exception(visible(skipped.reason), _use_item_location=True)
        if result is None:
            pytest.fail("The fixture or its table changed after it was collected. Run pytest again.", pytrace=False)
        self.user_properties += [("verdict", result.verdict), ("model", result.asked_model)]
        if result.variant:
            self.user_properties.append(("variant", result.variant))
        if result.verdict != "passed":
            lines = [f"{result.key}: {result.verdict}", *explain(result, self.case.file.root), *caveats([result])]
            if runner.refused_to_pay and result.verdict == "error":
                lines.append(_HOW_TO_PAY)
            pytest.fail(visible("\n".join(lines)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class FixtureCollector(pytest.File):
    """Gives pytest a test for each row and variant of a fixture file."""

    def collect(self) -> Iterator[pytest.Item]:
        runner = self.config.stash[_RUNNER]
        file = runner.by_path[str(self.path)]
        for case in runner.cases_of(file):
            yield FixtureItem.from_parent(self, name=visible(case.key), case=case)


def collect(path: Path, suite: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Returns a collector for a file, or None if the studio does not count it as a fixture."""
    stash = parent.config.stash
    if _RUNNER not in stash:
        stash[_RUNNER] = _FixtureRunner(parent.config)
    stash[_RUNNER].add_suite(suite)
    if str(path) not in stash[_RUNNER].by_path:
        return None
    return FixtureCollector.from_parent(parent, path=path)
