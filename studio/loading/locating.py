"""Finds the line of something that went wrong while a case ran."""

from studio.domain.case import Case
from studio.domain.problems import Problem, Source
from studio.loading.documents import Document


def locate(case: Case, message: str, source: Source) -> Problem:
    """A problem at the line of `source`, which is in the case's own file or in its suite's."""
    written_in = case.source if source.file == case.source.file else case.suite.source
    return Document.of(written_in).problem(message, source.path)
