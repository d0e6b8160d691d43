"""Which cases did not pass when they last ran."""

from collections import defaultdict

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.loading.discovery import nothing_selected, relative
from studio.session.session import Session


class _LatestResults:
    """Of one project."""

    def __init__(self, session: Session, root: str) -> None:
        history = session.workspaces[root].history
        self.ids = history.latest()
        self.failures: defaultdict[str, dict[int, FixtureResult]] = defaultdict(dict)
        """By file, and then by id."""
        for result_id in history.latest_failures().values():
            if result := history.result(result_id):
                self.failures[result.file][result_id] = result

    def has_failed(self, case: ListedCase) -> bool:
        """A table that does not load has one result for all its rows, so the newer of the two kinds counts."""
        failures = self.failures[relative(case.file.path, case.file.root)]
        if case.id.row is None:
            related = [each for each, result in failures.items() if result.variant == case.id.variant]
        else:
            related = [self.ids.get(ListedCase.whole(case.file, case.id.variant).key, 0)]
        return max([self.ids.get(case.key, 0), *related]) in failures


async def failed_keys(session: Session) -> list[str]:
    """Among the session's cases. Raises StudioError where an empty list would be taken for good news, and is none."""
    if not session.fixtures:
        raise nothing_selected(session.settings)
    projects = {root: _LatestResults(session, root) for root in {file.root for file in session.fixtures.values()}}
    if not any(latest.ids for latest in projects.values()):
        raise StudioError("This project has no runs yet. `studio run` makes one.")
    keys = []
    variants: set[str | None] = set()
    for file in session.fixtures.values():
        latest = projects[file.root]
        if failures := latest.failures.get(relative(file.path, file.root)):
            await session.list_rows(file)
            keys += [case.key for case in session.case_list.of_fixture(file.id) if latest.has_failed(case)]
            variants.update(result.variant for result in failures.values())
    if not keys and not session.settings.variants and (others := sorted(filter(None, variants))):
        raise StudioError(f"Only variants have failed. Name them, as in `studio run --failed --variant {others[0]}`.")
    return keys
