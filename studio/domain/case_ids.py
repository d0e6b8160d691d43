"""What names a case: its fixture, its row and its variant.

A variant names what a suite declares, or a model, or both: `terse`, `lab:big`, `terse+lab:big`.
"""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from studio.domain.events import SCRIPTED

DEFAULT_VARIANT = "default"
"""The suite's own agent, where it stands beside variants."""


class FixtureFile(NamedTuple):
    """Where a fixture is. Its paths are absolute."""

    id: str
    path: str
    suite: str
    root: str
    clash: str | None = None
    """Another file with the same id."""


class CaseId(NamedTuple):
    fixture: str
    row: str | None = None
    variant: str | None = None

    @property
    def name(self) -> str:
        """The id that reports show, such as `weather/cities[oslo]`. The variants of a case share it."""
        if self.row is None:
            return self.fixture
        return f"{self.fixture}[{self.row}]"

    @property
    def key(self) -> str:
        """What the session, history, exports and the UI know the case by."""
        return case_key(self.name, self.variant)


def case_key(name: str, variant: str | None) -> str:
    return name if variant is None else f"{name}@{variant}"


def split_key(key: str) -> tuple[str, str | None]:
    """The name and the variant in a key. A row's id may hold an `@` of its own."""
    through_row, bracket, rest = key.rpartition("]")
    name, _, variant = rest.partition("@")
    return through_row + bracket + name, variant or None


class ListedCase(NamedTuple):
    """A case as a session lists it. Until its file has loaded, a fixture is listed as one case a variant."""

    key: str
    id: CaseId
    file: FixtureFile

    @classmethod
    def whole(cls, file: FixtureFile, variant: str | None = None) -> "ListedCase":
        return cls(case_key(file.id, variant), CaseId(file.id, variant=variant), file)


class VariantParts(NamedTuple):
    declared: str | None
    """A key of the suite's `variants`. None stands for its own agent."""
    model: str | None


def _is_model(text: str) -> bool:
    return ":" in text or text == SCRIPTED


def parts_of(variant: str | None) -> VariantParts:
    if variant is None:
        return VariantParts(None, None)
    declared, _, model = variant.partition("+")
    if _is_model(declared):
        return VariantParts(None, variant)
    if declared == DEFAULT_VARIANT:
        return VariantParts(None, model or None)
    return VariantParts(declared, model or None)


def variant_of_model(model: str) -> str:
    """What is misspelt must not pass for a declared name, so that its error speaks of a model."""
    return model if _is_model(model) else f"{DEFAULT_VARIANT}+{model}"


def combine_variants(names: Sequence[str], models: Sequence[str]) -> tuple[str | None, list[str]]:
    """The `model` and the `variants` of the settings, from --variant and --model. One model makes no variant."""
    names = list(dict.fromkeys(names))
    models = list(dict.fromkeys(models))
    if len(models) < 2:
        return next(iter(models), None), names
    if not names:
        return None, [variant_of_model(model) for model in models]
    return None, [f"{name}+{model}" for name in names for model in models]


def _as_file_name(row: str) -> str:
    """A row's id may hold anything, and on some systems `Oslo` and `oslo` would be one file."""
    safe = re.sub("[^a-z0-9._-]", "_", row.lower())[:60]
    if safe == row:
        return row
    return f"{safe}~{zlib.crc32(row.encode()):08x}"


def export_name(name: str, variant: str | None) -> str:
    """Of the file for a case's exported replies. One file holds those of all models."""
    fixture, bracket, row = name.partition("[")
    if bracket and row.endswith("]"):
        name = f"{fixture}[{_as_file_name(row[:-1])}]"
    return case_key(name, parts_of(variant).declared)
