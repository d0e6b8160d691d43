"""A suite's `variants`: which there are, and the agent that each one describes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from studio.domain.agent_spec import CODE_KEYS, AgentSpec
from studio.domain.case_ids import DEFAULT_VARIANT, FixtureFile, parts_of
from studio.domain.fields import as_typed
from studio.domain.problems import KeyPath, Problem, Source, StudioError
from studio.domain.scalars import is_null
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.loading.discovery import SUITE_FILE
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.specs import SuiteSpec

_KIND_OF_AGENT = (*CODE_KEYS, "instructions", "model", "modelConfig", "defaultOptions")
_DISPLACES = {
    "model": ("modelConfig",),
    "modelConfig": ("model",),
    **dict.fromkeys(CODE_KEYS, _KIND_OF_AGENT),
}
"""The keys of `agent` that cannot stand beside a variant's key."""


@dataclass(frozen=True, slots=True)
class VariantDocument(Document):
    """A suite.yaml, in which the keys of `agent` that a variant replaces are found at the variant's lines."""

    variant: str
    replaced: frozenset[str]

    def _written_at(self, path: KeyPath) -> KeyPath:
        if path[:1] == ("agent",) and self.replaced.issuperset(path[1:2]):
            return ("variants", self.variant, *path[1:])
        return path

    def at_path(self, *path: str | int) -> Source:
        return Source(self.file, self._written_at(path))

    def problem(self, message: str, path: KeyPath) -> Problem:
        return Document.problem(self, message, self._written_at(path))


def apply_variant(name: str, written: Json, document: Document) -> tuple[AgentSpec, str | None, Document]:
    """From a valid suite.yaml as it is `written`: the variant's agent, its one model if it names one, and its source.

    One model acts as --model does. So it keeps the options of a `modelConfig`, and reaches an agent's own code.
    """
    changes = dict(written["variants"][name])
    source = VariantDocument(document.file, document.text, name, frozenset(changes))
    model = None
    if not isinstance(changes.get("model", []), list | dict) and not is_null(changes["model"]):
        model = as_typed(changes.pop("model"))
    displaced = {other for key in changes for other in _DISPLACES.get(key, ())}
    kept = {key: value for key, value in written["agent"].items() if key not in displaced}
    merged = {key: value for key, value in (kept | changes).items() if not is_null(value)}
    return source.validate(AgentSpec, merged, "agent"), model, source


def _read_variants(fixtures: Iterable[FixtureFile]) -> tuple[list[str], list[Problem]]:
    """The names that the suites of these fixtures declare, and the problems of those that are not valid."""
    names: list[str] = []
    problems: list[Problem] = []
    for folder, root in dict.fromkeys((file.suite, file.root) for file in fixtures):
        path = os.path.join(folder, SUITE_FILE)
        try:
            document = Document.read(path, FileTracker(), Dependent("suite", folder, root))
            names += document.validate(SuiteSpec, document.parse()).variants
        except StudioError as error:
            problems += error.problems
    return list(dict.fromkeys(names)), problems


def declared_variants(fixtures: Iterable[FixtureFile]) -> list[str]:
    """A suite that is not valid declares none. Its fixtures report why."""
    return _read_variants(fixtures)[0]


def refuse_unknown_variants(variants: Iterable[str], fixtures: Iterable[FixtureFile]) -> None:
    """Raises StudioError for a name that no suite declares, before anything is paid for the others."""
    wanted = [name for variant in variants if (name := parts_of(variant).declared) is not None]
    if not wanted:
        return
    declared, problems = _read_variants(fixtures)
    unknown = [name for name in wanted if name not in declared]
    if unknown and problems:
        raise StudioError(*problems)
    if unknown:
        raise StudioError(f"no suite has a variant `{unknown[0]}`. {suggest(unknown[0], [DEFAULT_VARIANT, *declared])}")
