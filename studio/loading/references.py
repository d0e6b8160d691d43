"""A suite as the loader keeps it, and what it and its fixtures refer to.

They name files by project path, Python by `module:name`, and TypeScript by `FILE#EXPORT`.
"""

import base64
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from studio.domain.case import Environment
from studio.domain.case_ids import FixtureFile
from studio.domain.checks import PlacedCheck
from studio.domain.messages import Attachment
from studio.domain.mocks import PlacedMock
from studio.domain.problems import Invalid
from studio.domain.providers import Route
from studio.domain.schemas import Schema
from studio.domain.suite import CodeName, Export, PythonName, Suite
from studio.domain.text import clip, did_you_mean, suggest
from studio.domain.values import Json
from studio.loading.discovery import labels_path, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.project import LoadedProject
from studio.loading.specs import SuiteSpec
from studio.source_code.conventions import import_roots
from studio.source_code.python_imports import defined_names, read_imports

if TYPE_CHECKING:
    from studio.domain.labels import Label

DEFAULT_MAX_STEPS = 10

Operation = Literal["function", "config", "input_schema", "output_schema", "violations", "patch", "score"]
_PYTHON_NAME = re.compile(r"([^\W\d][\w.]*):([^\W\d][\w.]*)")
_EXPORT = re.compile(r"(.+\.[cm]?[jt]sx?)#([\w$][\w$.-]*)")
_SCRIPT = re.compile(r".+\.[cm]?[jt]sx?(#.*)?")
# Told by content, since a provider refuses a file whose stated type is not its real one.
_SIGNATURES = {
    "image/png": (0, b"\x89PNG"),
    "image/jpeg": (0, b"\xff\xd8\xff"),
    "image/gif": (0, b"GIF8"),
    "image/webp": (8, b"WEBP"),
    "application/pdf": (0, b"%PDF"),
}


@dataclass(eq=False, kw_only=True)
class LoadedSuite(Suite):
    """Beside the agent, it holds the defaults that are merged into each of its cases."""

    project: LoadedProject
    source: Document
    spec: SuiteSpec
    model_is_forced: bool = False
    """The command line or a variant has chosen the model, so a fixture's tier does not."""
    agent_files: set[str] = field(default_factory=set)
    """The paths that were read, or looked for, to load its agent."""
    tier_routes: dict[str, list[Route]] = field(default_factory=dict)
    max_steps: int = DEFAULT_MAX_STEPS
    environment: Environment | None = None
    mocks: dict[str, PlacedMock] = field(default_factory=dict)
    checks: list[PlacedCheck] = field(default_factory=list)
    scorers: dict[str, CodeName] = field(default_factory=dict)


class UserCode(Protocol):
    """What the loader needs from the layer that runs users' code."""

    async def call(
        self,
        suite: Suite,
        dependent: Dependent,
        operation: Operation,
        target: CodeName,
        *args: Json,
        log: Callable[[str], None] | None = None,
    ) -> Json:
        """Runs users' code out of process. Raises StudioError."""


def is_export(reference: str) -> bool:
    return _EXPORT.fullmatch(reference) is not None


def is_python_name(reference: str) -> bool:
    return _PYTHON_NAME.fullmatch(reference) is not None


def is_script(reference: str) -> bool:
    """Whether it is a TypeScript or JavaScript file, with or without an export."""
    return _SCRIPT.fullmatch(reference) is not None


def is_code(reference: str) -> bool:
    return is_script(reference) or is_python_name(reference)


@dataclass(slots=True)
class References:
    """Looks up the files and functions that a suite or a fixture names, and records them as its dependencies."""

    suite: LoadedSuite
    files: FileTracker
    code: UserCode
    dependent: Dependent
    _labels: "list[Label] | None" = None

    def labels(self, file: FixtureFile) -> "list[Label]":
        """They are read once for all the rows of a fixture. Raises StudioError."""
        if self._labels is None:
            path = labels_path(file)
            if self.files.exists(path, self.dependent):
                from studio.loading.labels import labels_in

                self._labels = labels_in(Document.read(path, self.files, self.dependent))
            else:
                self._labels = []
        return self._labels

    def document(self, reference: str) -> Document:
        return Document.read(self.path(reference), self.files, self.dependent)

    def attachment(self, reference: str) -> Attachment:
        """An image or a PDF. Raises Invalid or StudioError."""
        data = self.files.read_data(self.path(reference), self.dependent)
        for media_type, (offset, signature) in _SIGNATURES.items():
            if data.startswith(signature, offset):
                return Attachment.of(media_type, base64.b64encode(data).decode(), os.path.basename(reference))
        if data.startswith(b"version https://git-lfs"):
            raise Invalid(f"`{reference}` is only a Git LFS pointer. Fetch the file with `git lfs pull`")
        raise Invalid(f"`{reference}` is not a PNG, JPEG, GIF or WebP image, or a PDF")

    def read(self, path: str) -> str:
        return self.files.read(path, self.dependent)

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

    def _exported_by(self, path: str) -> list[str]:
        from studio.source_code.javascript import exported_names

        return list(exported_names(self.read(path), path))

    def script_export(self, reference: str) -> Export:
        """As `export`, but a file alone stands for its only export."""
        if "#" in reference:
            return self.export(reference)
        names = self._exported_by(self.path(reference))
        if len(names) != 1:
            example = f"{reference}#{next(iter(names), 'NAME')}"
            raise Invalid(f"name the export, as in `{example}`. The file has {', '.join(names) or 'none'}")
        return self.export(f"{reference}#{names[0]}")

    def code_name(self, reference: str) -> CodeName:
        return self.script_export(reference) if is_script(reference) else self.target(reference)

    async def call(self, operation: Operation, target: CodeName, *args: Json) -> Json:
        return await self.code.call(self.suite, self.dependent, operation, target, *args)

    async def function(self, reference: str, *, in_node: bool = False) -> CodeName:
        """Checks that the function imports, so that no model is paid for a run that could not be scored."""
        target: CodeName
        if in_node:
            is_bare = not is_script(reference) and "#" not in reference
            target = self._export_in_scorers(reference) if is_bare else self.script_export(reference)
        elif is_script(reference):
            raise Invalid(f"`{reference}` is not Python. Write `typescript: {reference}`")
        elif ":" in reference:
            target = self.target(reference)
        else:
            target = await self._in_scorers(reference)
        await self.call("function", target)
        return target

    def _scripts_in_scorers(self) -> dict[str, list[str]]:
        """What each exports."""
        paths = self.files.matching(self.suite.folder, os.path.join("scorers", "*.*"), self.dependent)
        return {path: self._exported_by(path) for path in paths if is_script(path)}

    def _export_in_scorers(self, name: str) -> Export:
        names = self._scripts_in_scorers()
        holders = [path for path in names if name.partition(".")[0] in names[path]]
        if len(holders) > 1:
            raise Invalid(f"`{name}` is exported by {' and '.join(map(os.path.basename, holders))}. Rename one")
        if not holders:
            raise Invalid(f"no export `{name}` in the suite's scorers/. {suggest(name, set().union(*names.values()))}")
        return Export(os.path.realpath(holders[0]), name)

    async def _in_scorers(self, name: str) -> PythonName:
        """Finds a function by its bare name in the suite's scorers/ folder."""
        paths = self.files.matching(self.suite.folder, os.path.join("scorers", "*.py"), self.dependent)
        names = {path: defined_names(self.read(path)) for path in paths}
        holders = [path for path in paths if name in names[path]]
        if len(holders) > 1:
            raise Invalid(f"`{name}` is defined in {' and '.join(map(os.path.basename, holders))}. Rename one")
        if holders:
            return PythonName(holders[0], name)
        for path in paths:
            if not names[path]:  # It may not parse; importing it says where.
                await self.call("function", PythonName(path, ""))
        if any(name in exported for exported in self._scripts_in_scorers().values()):
            raise Invalid(f"`{name}` is not Python. Write `typescript: {name}`")
        raise Invalid(f"no function `{name}` in the suite's scorers/. {suggest(name, set().union(*names.values()))}")

    def depend_on(self, target: PythonName) -> list[int | None]:
        """Records the files that importing the target reads, and gives their digests."""
        return list(depend_on_module(target.module, self.files, self.dependent).values())

    async def schema(self, written: Json, operation: Operation = "input_schema") -> Schema | None:
        """A schema that is written in place, or named as a file, as `module:name` or as `FILE#EXPORT`."""
        if written is None:
            return None
        if not isinstance(written, str):
            return Schema(written)
        if is_code(written):
            return Schema(await self.call(operation, self.code_name(written)))
        document = self.document(written)
        with document.at():
            return Schema(document.data())


def depend_on_module(module: str, files: FileTracker, dependent: Dependent) -> dict[str, int | None]:
    """Records every file that importing `module` reads, or would read if it were there, and gives their digests."""
    digests: dict[str, int | None] = {}

    def read(path: str) -> str:
        digests[path] = files.depend_on(path, dependent)
        return files.read(path, dependent)

    read_imports(module, dependent.root, read)
    return digests
