"""What a project's Python source says of an agent's tools."""

import ast
import re
from collections.abc import Collection, Iterable

from studio.domain.values import Json
from studio.loading.references import is_python_name
from studio.loading.sources import Def, Scope, Value, meanings, named_by, source_files
from studio.loading.tool_search import name_key, propose, tool_definitions

MOCKED = "This came from the mock."
_SAMPLES: dict[str, Json] = {"dict": {"note": MOCKED}, "list": [], "int": 0, "float": 0.0, "bool": True, "str": MOCKED}
_SPEAKS_OF_TOOLS = re.compile(rb"tool|function|action", re.IGNORECASE)


def _kind(annotation: ast.expr | None) -> str:
    return re.split(r"\W", ast.unparse(annotation))[0].lower() if annotation else "str"


def _sample(annotation: ast.expr | None) -> Json:
    return _SAMPLES.get(_kind(annotation), MOCKED)


def _example(annotation: ast.expr | None) -> Json:
    sample = _sample(annotation)
    return "example" if sample == MOCKED else sample


class PythonTools:
    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """`paths` are the agent's files. By default they are the whole project's."""
        self._root = root
        self._paths = source_files(root, _SPEAKS_OF_TOOLS) if paths is None else list(paths)
        found = tool_definitions(self._paths, root)
        self.declared = {name: list(filter(is_python_name, references)) for name, references in found.items()}

    def _function(self, reference: str) -> Scope | None:
        found = named_by(reference, self._root)
        return next((each for each in found if isinstance(each, Scope) and isinstance(each.node, Def)), None)

    def defined_as(self, reference: str) -> str:
        """Its reference where it is defined, if this one only imports it."""
        function = self._function(reference)
        return function.reference if function else reference

    def is_missing(self, reference: str) -> bool:
        module, _, name = reference.partition(":")
        holders = [each for each in named_by(f"{module}:", self._root) if isinstance(each, Scope) and each.names]
        return any(each.names.keys().isdisjoint({name.partition(".")[0], "*"}) for each in holders)

    def bodies_of(self, tool: str) -> list[str]:
        return [body for name, bodies in self.declared.items() if name_key(name) == name_key(tool) for body in bodies]

    def contradicts(self, tool: str, reference: str) -> bool:
        """Whether the tool evidently runs other code. A function that its body calls may be named in its place."""
        bodies = [function for body in self.bodies_of(tool) if (function := self._function(body))]
        named = self._function(reference)
        if not bodies or named is None:
            return self.is_missing(reference)
        for body in bodies:
            bodies += [each for each in body.callees() if each not in bodies]
        return named not in bodies

    def propose(self, tool: str, description: str, parameters: Collection[str]) -> str | None:
        reference = propose(self._root, tool, description, parameters, self._paths)
        return reference if reference and is_python_name(reference) else None

    def result_for(self, reference: str | None) -> Json:
        """A mock of the type that the function says it returns."""
        function = self._function(reference) if reference else None
        return _sample(function.node.returns if function and isinstance(function.node, Def) else None)

    def arguments_for(self, reference: str | None) -> dict[str, Json]:
        """Values for the parameters that have no default."""
        function = self._function(reference) if reference else None
        if function is None or not isinstance(function.node, Def):
            return {}
        parameters = function.node.args.args
        required = parameters[: len(parameters) - len(function.node.args.defaults)]
        return {each.arg: _example(each.annotation) for each in required if each.arg not in ("self", "cls")}

    def metadata_for(self, agent: str | None) -> dict[str, Json]:
        """Values for the context that an agent object declares. Empty unless all that it requires is plain data."""
        kinds = [
            kind.node
            for value in (named_by(agent, self._root) if agent else ())
            if isinstance(value, Value)
            for node in ast.walk(value.node)
            if isinstance(node, ast.keyword) and node.arg in ("deps_type", "context_schema")
            for kind in meanings(node.value, value.scope)
            if isinstance(kind, Scope) and isinstance(kind.node, ast.ClassDef)
        ]
        fields = [each for kind in kinds for each in kind.body if isinstance(each, ast.AnnAssign) and not each.value]
        if any(_kind(each.annotation) not in _SAMPLES for each in fields):
            return {}
        return {ast.unparse(each.target): _example(each.annotation) for each in fields}
