"""The suite of an agent that is being attached. Nothing is written until it is saved."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from studio.domain.agent_spec import AgentSpec
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.editing.saving import TextFile
from studio.editing.yaml_edits import rewrite
from studio.features.attach.python_source import numbered
from studio.features.attach.rehearsal import Rehearsal
from studio.features.attach.search import FoundAgent, find_agents
from studio.features.scaffold.editor_schemas import with_schema_header
from studio.features.scaffold.starter import free_folder
from studio.loading.discovery import SUITE_FILE, discover, project_root, relative
from studio.loading.documents import Document
from studio.loading.specs import SuiteSpec

_NEW_SUITE = """\
agent:
  {key}: "{reference}"
  provider: scripted # Remove this line, and the agent's requests go to its real model.
"""


@dataclass
class SuiteDraft:
    file: TextFile
    text: str
    root: str
    guessed_metadata: dict[str, Json] = field(default_factory=dict)
    """Made-up values for the keys without which the agent raised a KeyError."""

    @classmethod
    def open(cls, folder: Path) -> "SuiteDraft":
        file = TextFile.open(Path(os.path.abspath(folder), SUITE_FILE))
        if file.data is None:
            raise StudioError(f"{folder} has no {SUITE_FILE}. Name a suite's folder, or an agent.")
        return cls(file, file.text, str(project_root(file.path.parent)))

    @classmethod
    def new(cls, agent: FoundAgent, name: str, root: Path) -> "SuiteDraft":
        taken = {Path(folder).name for folder in _suite_folders(root)}
        path = free_folder(root, next(each for each in numbered(name) if each not in taken)) / SUITE_FILE
        text = _NEW_SUITE.format(key=agent.key, reference=agent.reference)
        return cls(TextFile(path, None), with_schema_header(text, "suite", path, root), str(root))

    @property
    def folder(self) -> str:
        return str(self.file.path.parent)

    @property
    def _document(self) -> Document:
        return Document(relative(str(self.file.path), self.root), self.text)

    @property
    def data(self) -> Json:
        return self._document.parse()

    @property
    def agent(self) -> AgentSpec:
        return self._document.validate(SuiteSpec, self.data).agent

    @property
    def is_changed(self) -> bool:
        return self.file.data is None or self.text != self.file.text

    @property
    def fixtures(self) -> list[FixtureFile]:
        return list(discover([self.folder]).fixtures.values()) if self.file.data else []

    @property
    def first_fixture(self) -> Path:
        return Path(self.folder, "fixtures", "first.yaml")

    @property
    def rehearsal(self) -> Rehearsal:
        name = f"{self.file.path.parent.name}/first"
        return Rehearsal(FixtureFile(name, str(self.first_fixture), self.folder, self.root))

    def opening(self) -> dict[str, Json]:
        """A fixture of one turn. It borrows `metadata` from one of the suite's, since a factory may need that."""
        fixture: dict[str, Json] = {"input": "Hello.", "script": [{"text": "Hello."}]}
        for file in self.fixtures[:10]:
            with suppress(StudioError, OSError):
                written = Document(file.path, TextFile.open(Path(file.path)).text).parse()
                if isinstance(written, dict) and "metadata" in written and "cases" not in written:
                    return fixture | {"metadata": written["metadata"]}
        return fixture

    def _set(self, key: str, value: Json) -> None:
        data = self.data
        self.text = rewrite(self.text, data | {"agent": data["agent"] | {key: value}}, self._document.file)

    def allow(self, hosts: list[str]) -> None:
        self._set("allow", [*self.agent.allow, *hosts])

    def pass_through(self, tool: str) -> None:
        self._set("passthrough", [*self.agent.passthrough, tool])

    def name_function(self, tool: str, function: str) -> None:
        tools = self.data["agent"].get("tools") or {}
        if isinstance(tools, str):
            raise StudioError(f"`{tool}` needs a `function`, which {tools} cannot hold. List the tools in the suite.")
        self._set("tools", tools | {tool: (tools.get(tool) or {}) | {"function": function}})

    def save(self) -> None:
        if self.file.changed_on_disk:
            raise StudioError(f"{self._document.file} has been edited since, so it was not changed.")
        self.file.save(self.text)


def _suite_folders(path: Path) -> list[str]:
    return [folder for folder, names in discover([str(path)]).listings.items() if SUITE_FILE in names]


def own_suites(path: Path) -> list[SuiteDraft]:
    """The suites at or below a path that run an agent of the user's own, also those that have no fixture yet."""
    drafts = [SuiteDraft.open(Path(folder)) for folder in _suite_folders(path)]
    return [draft for draft in drafts if draft.agent.is_own]


def agents_to_offer(folder: str) -> list[str]:
    """The references of a project's agents. It gives none once a suite runs one, or cannot be read."""
    agents = [agent.reference for agent in find_agents(os.path.abspath(folder))]
    with suppress(StudioError):
        if agents and not own_suites(Path(folder)):
            return agents
    return []
