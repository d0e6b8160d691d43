"""From changed files to the fixtures that must run again."""

import os

from studio.domain.text import plural
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, in_order, is_fixture_name, relative
from studio.loading.files import Reader
from studio.session.session import Session


def _may_alter_the_list(session: Session, path: str) -> bool:
    name = os.path.basename(path)
    if name in (SUITE_FILE, PROJECT_FILE):
        return True
    is_yaml = is_fixture_name(name) and f"{os.sep}fixtures{os.sep}" in path
    return is_yaml and not (session.files.is_read(path) and os.path.lexists(path))


def _affected(session: Session, readers: set[Reader]) -> set[str]:
    fixtures = {reader.key for reader in readers if reader.kind == "fixture"}
    roots = {reader.key for reader in readers if reader.kind == "project"}
    suites = {reader.key for reader in readers if reader.kind == "suite"}
    if roots or suites:
        fixtures.update(key for key, found in session.fixtures.items() if found.root in roots or found.suite in suites)
    return fixtures


def rerun_affected(session: Session, paths: set[str], look_around: bool = False) -> None:
    """`look_around`: files may have come or gone that `paths` does not name."""
    files = session.files
    outdated = {path: found for path in paths if files.knows(path) and (found := files.outdated_readers(path))}
    readers = set[Reader]().union(*outdated.values(), files.outdated_by_globs())
    new: list[str] = []
    gone: list[str] = []
    if look_around or any(_may_alter_the_list(session, path) for path in paths):
        new, gone = session.discover()
    ids = _affected(session, readers).union(new) & session.fixtures.keys()
    for reader in readers:
        session.loader.forget(reader)
        session.hosting.forget(reader)
        if reader.kind == "code" and reader.key.startswith("agent"):
            session.runner.forget_conversations()
    for key in ids:
        files.forget(Reader("fixture", key, session.fixtures[key].root))
    if ids or gone:
        names = [relative(path, next(iter(found)).root) for path, found in outdated.items()]
        cause = names[0] if len(names) == 1 else plural(len(names) or len(ids), "file")
        batch = session.run(
            sorted(ids, key=in_order), f"saved {cause}" if ids else f"removed {plural(len(gone), 'fixture')}"
        )
        batch.removed, batch.may_rescore = gone, True
