"""What a project's TypeScript and JavaScript source says of an agent's tools."""

import os
import re
from collections.abc import Collection, Iterable

from studio.domain.values import Json
from studio.features.attach.python_tools import MOCKED
from studio.loading.node_sources import field, node_files, source_at
from studio.loading.node_tool_search import search_in

_SAMPLES: dict[str, Json] = {
    r"string": MOCKED,
    r"number": 0,
    r"boolean": True,
    r"(?s).*\[\]|Array<.*": [],
    r"(?s).+": {"note": MOCKED},
}


class NodeTools:
    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """`paths` are the agent's files. By default they are the whole project's."""
        self._root = root
        self._search = search_in(root, node_files(root) if paths is None else paths)
        self.declared = self._search.declared

    def defined_as(self, reference: str) -> str:
        return os.path.normpath(reference).replace(os.sep, "/")

    def is_missing(self, reference: str) -> bool:
        file, _, name = reference.rpartition("#")
        return name not in source_at(os.path.join(self._root, file)).functions

    def bodies_of(self, tool: str) -> list[str]:
        return self.declared.get(tool, [])

    def contradicts(self, tool: str, reference: str) -> bool:
        return self.is_missing(reference) or bool(self._search.runs_in_place_of(tool, reference.rpartition("#")[2]))

    def propose(self, tool: str, description: str, parameters: Collection[str]) -> str | None:
        return self._search.propose(tool)

    def result_for(self, reference: str | None) -> Json:
        """A mock of the type that the function says it returns."""
        file, _, name = (reference or "").rpartition("#")
        function = source_at(os.path.join(self._root, file)).functions.get(name)
        written = field(function, "return_type").lstrip(": ") if function else ""
        kind = re.sub(r"(?s)^Promise<(.*)>$", r"\1", written)
        return next((sample for pattern, sample in _SAMPLES.items() if re.fullmatch(pattern, kind)), MOCKED)

    def arguments_for(self, reference: str | None) -> dict[str, Json]:
        """A missing argument is only `undefined`."""
        return {}

    def metadata_for(self, agent: str | None) -> dict[str, Json]:
        return {}
