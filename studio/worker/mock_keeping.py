"""Drafts the edits that keep a run's `passthrough` tools as mocks, across its suite."""

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.editing.drafts import FileEdit
from studio.features.fixes.kept_mocks import end_passthrough, keep_as_mocks, real_calls
from studio.loading.discovery import discover
from studio.loading.loader import Loader
from studio.reports.summary import names
from studio.session.changes import has_changed
from studio.session.session import Session


async def load_first(loader: Loader, file: FixtureFile) -> Case:
    loaded = await loader.load(file)
    if isinstance(loaded, BrokenFixture):
        raise StudioError(f"{file.id} does not load: {loaded.problems[0]}")
    return loaded[0]


def _trials_by_file(session: Session, suite: str) -> dict[FixtureFile, list[Trial]]:
    """Raises StudioError unless every fixture of the suite has run, since any of them may call the tools."""
    trials: dict[FixtureFile, list[Trial]] = {}
    unsettled = session.unsettled
    for listed in session.listed_cases():
        if listed.file.suite != suite:
            continue
        trials.setdefault(listed.file, [])
        if listed.key in session.skipped:
            continue
        if listed.key not in session.results or listed.key in unsettled or has_changed(session, listed.file):
            raise StudioError(f"{listed.key} has no current result, and may call the same tools. Run it first.")
        trials[listed.file] += session.results[listed.key].trials
    open_paths = {file.path for file in (*trials, *session.loader.yaml_tables)}
    if missing := [file.id for file in discover([suite]).fixtures.values() if file.path not in open_paths]:
        raise StudioError(f"{names(missing)} may call the same tools. Open the whole suite first.")
    return trials


def _caution(session: Session, suite: str) -> str:
    """Names the fixtures whose calls are not all known."""
    unknown = [
        listed.key
        for listed in session.listed_cases()
        if listed.file.suite == suite and (listed.key in session.skipped or session.results[listed.key].errors)
    ]
    if not unknown:
        return ""
    return f"{names(unknown)} did not run to the end, and may need more mocks"


async def draft_mocks(session: Session, key: str, loader: Loader) -> tuple[dict[FixtureFile, FileEdit], FileEdit]:
    """The edits to fixtures, and the edit to their suite."""
    file = session.cases[key].file
    suite = (await load_first(loader, file)).suite
    result = session.results.get(key)
    calls = [call for trial in (result.trials if result else ()) for call in real_calls(trial, suite.agent.passthrough)]
    tools = {call.name for call in calls}
    if not tools:
        raise StudioError("This run called no tool in `passthrough`.")
    proposals = {}
    for each, trials in _trials_by_file(session, file.suite).items():
        if any(real_calls(trial, tools) for trial in trials):
            proposals[each] = keep_as_mocks(await load_first(loader, each), trials, tools)
    return proposals, end_passthrough(suite, tools, _caution(session, file.suite))
