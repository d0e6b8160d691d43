"""Reads the labels of a fixture."""

import os

from studio.checks.judges import Judged
from studio.checks.registry import CHECKS
from studio.domain.case_ids import FixtureFile
from studio.domain.labels import Label, LabelFile
from studio.domain.text import suggest
from studio.loading.discovery import labels_path
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker

_JUDGES = [name for name, check in CHECKS.items() if issubclass(check, Judged)]


def labels_in(document: Document) -> list[Label]:
    """Raises StudioError."""
    labels = document.validate(LabelFile, document.parse()).labels
    for index, label in enumerate(labels):
        if label.check not in _JUDGES:
            message = f"`{label.check}` is no judge. {suggest(label.check, _JUDGES)}"
            raise document.error(message, "labels", index, "check")
    return labels


def read_labels(file: FixtureFile) -> tuple[Document, list[Label]]:
    """As they are on disk now, without a session taking note. Raises StudioError."""
    document = Document("", "")
    if os.path.isfile(labels_path(file)):
        document = Document.read(labels_path(file), FileTracker(), Dependent.fixture(file))
    return document, labels_in(document)
