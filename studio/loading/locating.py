"""Finds the line of something that went wrong while a case ran, and that of a table's row."""

import os
from contextlib import suppress

from studio.domain.case import Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import Problem, Source, StudioError
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.imports import import_roots
from studio.loading.tables import listed_table, parse_once, parse_table


def locate(case: Case, message: str, source: Source) -> Problem:
    """A problem at the line of `source`, which is in the case's own file or in its suite's."""
    written_in = case.source if source.file == case.source.file else case.suite.source
    return Document.of(written_in).problem(message, source.path)


def locate_row(file: FixtureFile, row: str) -> tuple[str, int] | None:
    """The path of a fixture's table and the line of one row, as the files are now. None if the row is not there."""
    files = FileTracker()
    reader = Dependent.table(file)
    with suppress(StudioError, LookupError, TypeError):
        document = Document(file.path, files.read(file.path, reader))
        written = parse_once(document).value["cases"]
        if not isinstance(written, str):
            return file.path, listed_table(document, ("cases",)).rows[row].line
        for base in import_roots(file.root):
            path = os.path.normpath(os.path.join(base, written))
            if os.path.isfile(path):
                return path, parse_table(Document(path, files.read(path, reader))).rows[row].line
    return None
