"""Resolves what a suite names: files by project path, and Python by `module:name`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from studio.domain.problems import Invalid
from studio.domain.schemas import Schema
from studio.domain.suite import Export, PythonName, Suite
from studio.domain.text import clip, did_you_mean, suggest
from studio.domain.values import Json
from studio.loading.discovery import relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.imports import defined_names, depend_on_module, import_roots
from studio.loading.loaded_suite import LoadedSuite

Operation = Literal["function", "config", "input_schema", "output_schema", "patch", "score"]
_PYTHON_NAME = re.compile(r"([^\W\d][\w.]*):([^\W\d][\w.]*)")
_EXPORT = re.compile(r"(.+\.[cm]?[jt]sx?)#([\w$][\w$.-]*)")


class UserCode(Protocol):
    """What the loader needs from the layer that runs users' Python."""

    async def call(
        self,
        suite: Suite,
        dependent: Dependent,
        operation: Operation,
        target: PythonName,
        *args: Json,
        log: Callable[[str], None] | None = None,
    ) -> Json:
        """Runs users' Python out of process. Raises StudioError."""


def is_export(reference: str) -> bool:
    return _EXPORT.fullmatch(reference) is not None


def is_python_name(reference: str) -> bool:
    return _PYTHON_NAME.fullmatch(reference) is not None


@dataclass(slots=True)
class References:
    """Looks up the files and functions that a suite or a fixture names, and records them as its dependencies."""

    suite: LoadedSuite
    files: FileTracker
    code: UserCode
    dependent: Dependent

    def document(self, reference: str) -> Document:
        path = self.path(reference)
        return Document(relative(path, self.dependent.root), self.files.read(path, self.dependent))

    def path(self, reference: str) -> str:
        """Of the file that `reference` names, from the project's root or its src/. Raises Invalid."""
        root = self.dependent.root
        if "\n" in reference or "\0" in reference or len(reference) > 1000:
            raise Invalid("this must name a file: inline text is refused, because copies drift")
        paths = list(dict.fromkeys(os.path.normpath(os.path.join(base, reference)) for base in import_roots(root)))
        present = [path for path in paths if self.files.exists(path, self.dependent)]
        if len(present) > 1:
            raise Invalid(f"`{reference}` is both in the project root and in src/. Remove or rename one")
        if not present:
            raise Invalid(self._explain_missing(reference, paths))
        return present[0]

    def _explain_missing(self, reference: str, paths: list[str]) -> str:
        if " " in reference and not re.search(r"\.\w+$", reference):
            return f"`{clip(reference, 40)}` is not a file: inline text is refused, because copies drift"
        message = f"no file `{reference}` in the project root or its src/."
        beside_suite = os.path.join(self.suite.folder, reference)
        if os.path.isfile(beside_suite):
            return f"{message} Did you mean `{relative(os.path.normpath(beside_suite), self.dependent.root)}`?"
        folders = filter(os.path.isdir, map(os.path.dirname, paths))
        siblings = [name for folder in folders for name in os.listdir(folder)]
        hint = did_you_mean(os.path.basename(reference), siblings)
        if hint:
            return f"{message} {hint}"
        return message

    def target(self, reference: str) -> PythonName:
        """Reads `module:name`, without importing it."""
        match = _PYTHON_NAME.fullmatch(reference)
        if not match:
            raise Invalid(f"`{clip(reference)}` should be `module:name`")
        return PythonName(match[1], match[2])

    def export(self, reference: str) -> Export:
        """Reads `FILE#NAME`, without running it. Raises Invalid."""
        match = _EXPORT.fullmatch(reference)
        if not match:
            raise Invalid(f"`{clip(reference)}` should be `FILE#EXPORT`, such as `src/agent.ts#agent`")
        return Export(os.path.realpath(self.path(match[1])), match[2])

    async def call(self, operation: Operation, target: PythonName, *args: Json) -> Json:
        return await self.code.call(self.suite, self.dependent, operation, target, *args)

    async def function(self, reference: str) -> PythonName:
        """Checks that the function imports, so that no model is paid for a run that could not be scored."""
        if ":" in reference:
            target = self.target(reference)
        else:
            target = await self._in_scorers(reference)
        await self.call("function", target)
        return target

    async def _in_scorers(self, name: str) -> PythonName:
        """Finds a function by its bare name in the suite's scorers/ folder."""
        paths = self.files.matching(self.suite.folder, os.path.join("scorers", "*.py"), self.dependent)
        names = {path: defined_names(self.files.read(path, self.dependent)) for path in paths}
        holders = [path for path in paths if name in names[path]]
        if len(holders) > 1:
            raise Invalid(f"`{name}` is defined in {' and '.join(map(os.path.basename, holders))}. Rename one")
        if holders:
            return PythonName(holders[0], name)
        for path in paths:
            if not names[path]:  # It may not parse; importing it says where.
                await self.call("function", PythonName(path, ""))
        raise Invalid(f"no function `{name}` in the suite's scorers/. {suggest(name, set().union(*names.values()))}")

    def depend_on(self, target: PythonName) -> list[int | None]:
        """Records the files that importing the target reads, and gives their digests."""
        return list(depend_on_module(target.module, self.files, self.dependent).values())

    async def schema(self, written: Json, operation: Operation = "input_schema") -> Schema | None:
        """A schema that is written in place, or named as a file or as `module:name`."""
        if written is None:
            return None
        if not isinstance(written, str):
            return Schema(written)
        if is_python_name(written):
            return Schema(await self.call(operation, self.target(written)))
        document = self.document(written)
        with document.at():
            return Schema(document.data())
