"""Fixtures as pytest items, on one session for each pytest process."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from studio.domain import limits
from studio.domain.case_ids import FixtureFile
from studio.domain.results import VERDICTS, FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import visible
from studio.reports.summary import caveats, explain
from studio.session.batch import Batch
from studio.session.listener import Listener
from studio.session.session import Session
from studio.store.history import OpenRun

_HOW_TO_PAY = "To allow paid calls, name the suite (`pytest suites/`) or pass --studio-pay."


class _Evals(Listener):
    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        if option.studio_trials is not None and not 1 <= option.studio_trials <= limits.TRIALS:
            raise pytest.UsageError(f"--studio-trials must be from 1 to {limits.TRIALS}")
        settings = Settings(
            model=option.studio_model,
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
        # Its own loop, never made the current one, so that other async tests are left alone.
        self._loop = asyncio.new_event_loop()
        config.add_cleanup(self._close)

    def add_suite(self, suite: Path) -> None:
        if suite not in self._suites:
            self._suites.add(suite)
            case_list = self.session.case_list
            case_list.discovery.add(suite)
            case_list.use_discovery(case_list.discovery)
            self.by_path = {found.path: found for found in self.session.fixtures.values()}

    def _may_pay(self, found: FixtureFile) -> bool:
        """A bare `pytest` is not a request to spend money."""
        config, suites = self._config, Path(found.suite).parent
        named = [config.invocation_params.dir / argument.partition("::")[0] for argument in config.args]
        within = suites if suites.name == "suites" else Path(found.suite)
        return bool(config.option.studio_pay) or (
            config.args_source == pytest.Config.ArgsSource.ARGS
            and any(path.resolve().is_relative_to(within.resolve()) for path in named)
        )

    async def approve(self, question: str) -> bool:
        self.refused_to_pay = True
        return False

    def notice(self, text: str) -> None:
        print(visible(text))

    def run(self, found: FixtureFile) -> list[FixtureResult]:
        """Runs every case of a fixture file."""
        keys_of = self.session.case_list.keys_of

        async def run_one() -> None:
            self._batch = self.session.run(
                keys_of([found.id]), "pytest", fresh=self.session.settings.fresh, after=self._batch
            )
            self._batch.run.declined = False
            if workers := getattr(self._config, "workerinput", None):
                self._batch.stored.setdefault(
                    found.root, OpenRun(f"pytest {workers['testrunuid'][:12]}", is_shared=True)
                )
            await self.session.wait()

        self.asks, self.refused_to_pay = not self._may_pay(found), False
        self._loop.run_until_complete(run_one())
        return [self.session.results[key] for key in keys_of([found.id])]

    def _close(self) -> None:
        self._loop.run_until_complete(self.session.close())
        self._loop.close()


_EVALS = pytest.StashKey[_Evals]()


class FixtureItem(pytest.Item):
    def __init__(self, *, found: FixtureFile, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._found = found

    def runtest(self) -> None:
        evals = self.config.stash[_EVALS]
        result = min(evals.run(self._found), key=lambda each: VERDICTS.index(each.verdict))
        self.user_properties += [("verdict", result.verdict), ("model", result.model)]
        if result.verdict != "passed":
            lines = [f"{result.key}: {result.verdict}", *explain(result, self._found.root), *caveats([result])]
            pytest.fail(visible("\n".join(lines + [_HOW_TO_PAY] * evals.refused_to_pay)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class FixtureCollector(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        found = self.config.stash[_EVALS].by_path[str(self.path)]
        yield FixtureItem.from_parent(self, name=visible(found.id), found=found)


def collect(path: Path, suite: Path, parent: pytest.Collector) -> pytest.Collector | None:
    stash = parent.config.stash
    if _EVALS not in stash:
        stash[_EVALS] = _Evals(parent.config)
    stash[_EVALS].add_suite(suite)
    return FixtureCollector.from_parent(parent, path=path) if str(path) in stash[_EVALS].by_path else None
