"""Finds the line of something that went wrong while a case ran, and that of a table's row."""

import os
from contextlib import suppress

from studio.domain.case import Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import Problem, Source, StudioError
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.imports import import_roots
from studio.loading.tables import Table, listed_table, parse_once, parse_table


def locate(case: Case, message: str, source: Source) -> Problem:
    """A problem at the line of `source`, which is in the case's own file or in its suite's."""
    written_in = case.source if source.file == case.source.file else case.suite.source
    return Document.of(written_in).problem(message, source.path)


def table_of(path: str, root: str) -> Table | None:
    """The table of the fixture at `path`, as the files are now. Its `file` is absolute. None if it cannot be read."""
    file = FixtureFile("", path, "", root)
    files = FileTracker()
    reader = Dependent.table(file)
    with suppress(StudioError, LookupError, TypeError):
        document = Document(file.path, files.read(file.path, reader))
        written = parse_once(document).value["cases"]
        if not isinstance(written, str):
            return listed_table(document, ("cases",))
        for base in import_roots(file.root):
            table = os.path.normpath(os.path.join(base, written))
            if os.path.isfile(table):
                return parse_table(Document(table, files.read(table, reader)))
    return None


def locate_row(file: FixtureFile, row: str) -> tuple[str, int] | None:
    """The path of a fixture's table and the line of one row, as the files are now. None if the row is not there."""
    table = table_of(file.path, file.root)
    if table is None or row not in table.rows:
        return None
    return table.file, table.rows[row].line
