"""Runs fixtures offline to learn which replies they use, as `studio export` and `studio prune` must."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from msgspec.structs import replace

from studio.domain.case_ids import export_name
from studio.domain.settings import Settings
from studio.features.judges.rejudging import add_calls_of_labels
from studio.loading.discovery import nothing_selected
from studio.reports.blocks import Report
from studio.reports.run_report import RunReport
from studio.reports.triage import triage
from studio.session.listener import Listener
from studio.session.session import Session


async def _keys_exported_as(names: set[str], session: Session) -> list[str]:
    with_rows = {name.partition("[")[0] for name in names if "[" in name}
    for fixture in with_rows & session.fixtures.keys():
        await session.list_rows(session.fixtures[fixture])
    return [case.key for case in session.case_list if export_name(case.id.name, case.id.variant) in names]


@asynccontextmanager
async def replayed(settings: Settings, only: Collection[str] | None = None) -> AsyncIterator[Session]:
    """A session that has run the selected fixtures, or `only` those with these export names, and kept no history."""
    session = Session(replace(settings, offline=True), Listener())
    try:
        session.discover()
        if only is None:
            batch = session.run_all("replay")
        else:
            batch = session.run(await _keys_exported_as(set(only), session), "replay")
        batch.is_recorded = False
        await session.wait()
        if only is None and not session.results and not session.skipped:
            raise nothing_selected(settings)
        await add_calls_of_labels(session)
        yield session
    finally:
        await session.close()


def describe_errors(session: Session) -> Report:
    """Tells of the fixtures that could not be replayed."""
    failures = [result for result in session.ordered_results() if result.errors]
    roots = {key: case.file.root for key, case in session.cases.items()}
    triages = {result.key: triage(result) for result in failures}
    return RunReport(failures, triages, roots, session.settings, lambda result: None, is_recorded=False).causes()
