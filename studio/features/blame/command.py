"""`studio blame`."""

import os

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.features.blame.blame import Blame
from studio.features.compare.sides import Sides
from studio.loading.discovery import fixture_named
from studio.reports.terminal import ReportFiles, notice, write_json
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped


class _BlameCommand(Listener):
    def __init__(self, settings: Settings, json_file: str | None) -> None:
        self._session = Session(settings, self)
        self._json_file = json_file
        self._printer = ReportFiles(json_file).prepare()

    def notice(self, text: str) -> None:
        notice(text)

    def _show_progress(self, text: str) -> None:
        self._printer.show_progress(lambda: text)

    async def _key_of(self, fixture: str, sides: Sides) -> str:
        """The key of the one case that a path, an id or a case's key names."""
        session = self._session
        file = fixture_named(fixture, session.fixtures)
        loaded = await sides.working_tree.working_cases(file)
        session.case_list.use_loaded(file, list(loaded))
        keys = [each.key for each in loaded]
        named = keys
        if not session.settings.paths:
            named = [each.key for each in loaded if fixture in (each.fixture, each.name, each.key)]
        if len(named) != 1:
            raise StudioError(f"Name one case of {file.id}, such as `{keys[0]}`. --variant chooses a variant.")
        return named[0]

    async def run(self, fixture: str, base: str) -> int:
        session = self._session
        session.discover()
        try:
            async with Sides(session, "blame") as sides:
                sides.experiment.bill.run.fresh = session.settings.fresh
                key = await self._key_of(fixture, sides)
                blamed = await Blame(sides, await sides.named(base), key, self._show_progress).run()
        finally:
            await session.close()
        report = blamed.report
        if self._json_file:
            write_json(self._json_file, report)
        self._printer.show(report.blocks(session.consent.budget.usage))
        return 0 if report.outcome == "found" else 1


def blame_fixture(fixture: str, base: str, settings: Settings, json_file: str | None) -> int:
    """Carries out `studio blame`, and returns its exit status."""
    if not base.startswith("git:"):
        raise StudioError("--base should be a git revision, such as git:HEAD or git:main.")
    if os.path.exists(fixture):
        settings.paths = [fixture]
    return run_until_stopped(_BlameCommand(settings, json_file).run(fixture, base))
