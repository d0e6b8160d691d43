"""The names of variants. One names what a suite declares, or a model, or both: `terse`, `lab:big`, `terse+lab:big`."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from studio.domain.case_ids import case_key
from studio.domain.events import SCRIPTED

DEFAULT = "default"
"""The suite's own agent, where it stands beside variants."""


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
    if declared == DEFAULT:
        return VariantParts(None, model or None)
    return VariantParts(declared, model or None)


def variant_of_model(model: str) -> str:
    """What is misspelt must not pass for a declared name, so that its error speaks of a model."""
    return model if _is_model(model) else f"{DEFAULT}+{model}"


def combine(names: Sequence[str], models: Sequence[str]) -> tuple[str | None, list[str]]:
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
