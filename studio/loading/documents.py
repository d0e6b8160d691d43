"""A file's text, read into a model with errors at their lines."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from studio.domain.case import Case
from studio.domain.problems import Invalid, KeyPath, Problem, Source, SourceFile, StudioError, WrongType
from studio.domain.scalars import plain
from studio.domain.values import Json, brief, decode
from studio.loading.discovery import relative
from studio.loading.files import Dependent, FileTracker
from studio.loading.yaml_values import line_of, parse_yaml

M = TypeVar("M", bound=BaseModel)
_EXPECTED = {
    "dict_type": "a mapping",
    "list_type": "a list",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}


@dataclass(frozen=True, slots=True)
class Document(SourceFile):
    """A file's text, with the means to parse it and to find the line of a value."""

    @classmethod
    def of(cls, source: SourceFile) -> "Document":
        if isinstance(source, Document):
            return source
        return cls(source.file, source.text)

    @staticmethod
    def read(path: str, files: FileTracker, reader: Dependent) -> "Document":
        """Raises StudioError."""
        return Document(relative(path, reader.root), files.read(path, reader))

    def parse(self) -> Json:
        """The file's value, in which scalars keep their spelling. Raises StudioError."""
        if not self.file.lower().endswith(".json"):
            return parse_yaml(self.text, self.file)
        try:
            json.loads(self.text)  # Only this parser's errors have lines.
            return decode(self.text)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            line = getattr(error, "lineno", 1)
            raise StudioError(Problem(f"not valid JSON: {reason}", self.file, line)) from None

    def may_hold(self, text: str) -> bool:
        """False if `text` is in none of its keys and values, which is quicker to tell than by walking them."""
        return text in self.text

    def data(self) -> Json:
        """The file's value as plain JSON."""
        return plain(self.parse())

    def problem(self, message: str, path: KeyPath) -> Problem:
        """A problem at the line of `path`."""
        return Problem(message, self.file, line_of(self.text, path))

    def error(self, message: str, *path: str | int) -> StudioError:
        return StudioError(self.problem(message, path))

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Gives errors that have no place this one."""
        try:
            yield
        except Invalid as error:
            raise self.error(str(error), *path, *error.path) from None
        except StudioError as error:
            located = [each if each.file else self.problem(each.message, path) for each in error.problems]
            raise StudioError(*located) from None

    def validate(self, model: type[M], value: Json, *path: str | int) -> M:
        """Reads `value`, which stands at `path`, into a model. Raises StudioError with the first 20 problems."""
        try:
            return model.model_validate(value)
        except ValidationError as error:
            raise StudioError(*(self._explain(each, path) for each in error.errors()[:20])) from None

    def _explain(self, error: ErrorDetails, base: KeyPath) -> Problem:
        """Puts one of pydantic's errors into the user's words."""
        path = (*base, *error["loc"])
        name = next((f"`{key}`" for key in reversed(path) if isinstance(key, str)), "the file")
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, WrongType):
            return self.problem(f"{name}: {cause}", (*path, *cause.path))
        if isinstance(cause, Invalid):
            return self.problem(str(cause), (*path, *cause.path))
        if error["type"] == "missing":
            return self.problem(f"{name} is missing", path)
        if error["type"].endswith("too_short"):
            return self.problem(f"{name} is empty", path)
        wanted = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Input should be ")
        return self.problem(f"{name} should be {wanted}, not {brief(plain(error['input']))}", path)


def locate(case: Case, message: str, source: Source) -> Problem:
    """A problem at the line of `source`, which is in the case's own file or in its suite's."""
    written_in = case.source if source.file == case.source.file else case.suite.source
    return Document.of(written_in).problem(message, source.path)
