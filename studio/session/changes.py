"""From files that may have changed to the fixtures whose results no longer hold."""

from dataclasses import dataclass

from studio.domain.events import CallFailed, ModelCall, turns_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.text import plural
from studio.domain.values import composed
from studio.loading.discovery import in_order, labels_path, relative
from studio.loading.files import Dependent
from studio.session.case_list import ListChange
from studio.session.session import Session


@dataclass
class Change:
    """What differs between the disk and what a session last read."""

    cause: str
    outdated: list[str]
    """The cases that must run again, new ones included."""
    removed: list[str]


def _cases_of(session: Session, readers: set[Dependent]) -> set[str]:
    fixtures = {reader.key for reader in readers if reader.kind == "fixture"}
    keys = set(session.case_list.keys_of(fixtures))
    roots = {reader.key for reader in readers if reader.kind == "project"}
    suites = {(reader.key, reader.variant) for reader in readers if reader.kind in ("suite", "agentCode")}
    if roots or suites:
        for case in session.case_list:
            if case.file.root in roots or (case.file.suite, case.id.variant) in suites:
                keys.add(case.key)
    return keys


def _take_rows(session: Session, readers: set[Dependent]) -> ListChange:
    """Lists the rows of saved tables anew. Its `added` are all the cases that must run, changed rows included."""
    outdated = []
    removed = []
    for reader in readers:
        file = session.fixtures.get(reader.key)
        if file is None or reader.kind not in ("fixture", "table"):
            continue
        keys = session.case_list.keys_of([file.id])
        if not keys:  # It was a table, or -k selected none of its rows.
            listing = session.case_list.list_unloaded(file)
        elif reader.kind == "fixture":
            continue
        elif change := session.rows.compare(file, session.results):
            outdated += change.outdated
            listing = session.case_list.use_loaded(file, change.ids)
        else:
            outdated += keys
            continue
        session.apply(listing)
        outdated += listing.added
        removed += listing.removed
    return ListChange(outdated, removed)


def _rows_with_labels(session: Session, path: str, readers: set[Dependent]) -> set[str]:
    """A label need not run a whole table again. Empty for any other file, and where it is not known which rows."""
    reader = next(iter(readers))
    table = session.loader.tables.get(reader.key)
    if len(readers) > 1 or table is None or path != labels_path(table.file):
        return set()
    from studio.loading.labels import read_labels

    try:
        openings = {label.opening for label in read_labels(table.file)[1]}
    except StudioError:
        return set()

    def is_untouched(key: str) -> bool:
        trials = session.results[key].trials if key in session.results and session.is_settled(key) else []
        firsts = [turn.input for trial in trials for turn in turns_of(trial.events)[:1]]
        had_a_label = any(check.labelled for trial in trials for check in trial.checks)
        return bool(firsts) and not had_a_label and openings.isdisjoint(composed(firsts))

    return {key for key in session.case_list.keys_of([reader.key]) if not is_untouched(key)}


def _expire_fixtures(session: Session, outdated: set[str]) -> None:
    """A fixture keeps its record while any of its cases keeps a result, which rests on the files as they were read."""
    for file in {session.cases[key].file for key in outdated}:
        if outdated.issuperset(session.case_list.keys_of([file.id])):
            session.files.expire(Dependent.fixture(file))


def _replies_are_replaced(result: FixtureResult, news: dict[str, float]) -> bool:
    for trial in result.trials:
        for event in trial.events:
            if type(event) is CallFailed and event.request.key in news:
                return True
            if type(event) is ModelCall and event.request and news.get(event.request.key, 0) > (event.recorded_at or 0):
                return True
    return False


def _with_newer_replies(session: Session) -> set[str]:
    """Fixtures that would replay otherwise now, after a fresh run of a neighbour or a run by another process."""
    if not session.is_idle:
        return set()  # What is running could still take an older reply after being looked at.
    news: dict[str, float] = {}
    for workspace in session.workspaces:
        news |= workspace.replies.take_news()
    if not news:
        return set()
    return {key for key, result in session.results.items() if _replies_are_replaced(result, news)} - session.stale


def _describe(changed_files: list[str], outdated: int, removed: int) -> str:
    if not outdated:
        return f"removed {plural(removed, 'fixture')}"
    if len(changed_files) == 1:
        return f"saved {changed_files[0]}"
    return f"saved {plural(len(changed_files) or outdated, 'file')}"


def take_change(session: Session, paths: set[str]) -> Change | None:
    """Compares `paths` with what the session read and listed, and has it drop whatever is out of date.

    The paths are only hints: one that has not changed costs a read, and causes nothing.
    """
    added: list[str] = []
    removed: list[str] = []
    if any(session.case_list.discovery.is_outdated_by(path) for path in paths):
        added, removed = session.discover()
    readers = session.files.take_glob_changes()
    changed_files = []
    relabelled: set[str] = set()
    for path in session.hosting.journals.edits_among(paths):
        if outdated_readers := session.files.take_change(path):
            if rows_with_labels := _rows_with_labels(session, path, outdated_readers):
                relabelled |= rows_with_labels
            else:
                readers |= outdated_readers
            changed_files.append(relative(path, next(iter(outdated_readers)).root))
    if has_new_packages := session.hosting.take_package_changes(is_hurried=bool(paths) or not session.is_idle):
        readers |= {Dependent("project", case.file.root, case.file.root) for case in session.case_list}
    for reader in readers:
        session.loader.forget(reader)
        session.hosting.forget(reader)
    rows = _take_rows(session, readers)
    removed += rows.removed
    outdated = {*_cases_of(session, readers), *added, *rows.added, *(relabelled & session.cases.keys())}
    _expire_fixtures(session, outdated)
    if has_new_packages and outdated:
        return Change("installed packages changed", sorted(outdated, key=in_order), removed)
    if outdated or removed:
        return Change(_describe(changed_files, len(outdated), len(removed)), sorted(outdated, key=in_order), removed)
    if outdated := _with_newer_replies(session):
        return Change("newer stored replies", sorted(outdated, key=in_order), [])
    return None


def rerun(session: Session, change: Change) -> None:
    batch = session.run(change.outdated, change.cause)
    batch.removed = change.removed
    batch.may_rescore = True


def rerun_affected(session: Session, paths: set[str]) -> None:
    if change := take_change(session, paths):
        rerun(session, change)
