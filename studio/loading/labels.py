"""Reads the labels of a fixture."""

from studio.checks.judges import Judged
from studio.checks.registry import CHECKS
from studio.domain.labels import Label, LabelFile
from studio.domain.text import suggest
from studio.loading.documents import Document

_JUDGES = [name for name, check in CHECKS.items() if issubclass(check, Judged)]


def labels_in(document: Document) -> list[Label]:
    """Raises StudioError."""
    labels = document.validate(LabelFile, document.parse()).labels
    for index, label in enumerate(labels):
        if label.check not in _JUDGES:
            message = f"`{label.check}` is no judge. {suggest(label.check, _JUDGES)}"
            raise document.error(message, "labels", index, "check")
    return labels
