"""The suite that fixtures are imported into: a new one that is written here, or one that is there already."""

from dataclasses import dataclass, field
from pathlib import Path

from studio.domain.agent_spec import AgentSpec
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.editing.saving import write_new
from studio.editing.yaml_writing import to_yaml
from studio.features.import_logs.prompts import PromptGroup
from studio.features.import_logs.tools import RecordedTool, Sightings, as_written, describe_tool
from studio.loading.discovery import SUITE_FILE, project_root, relative
from studio.loading.documents import Document
from studio.loading.files import decode_text
from studio.loading.references import DEFAULT_MAX_STEPS
from studio.loading.specs import SuiteSpec
from studio.loading.tool_files import read_tool_file
from studio.source_code.conventions import import_roots

_NOT_RECORDED = "Error: no result was recorded for this call."


@dataclass
class Target:
    """What a fixture needs to know of its suite."""

    tools: dict[str, RecordedTool]
    max_steps: int = DEFAULT_MAX_STEPS
    is_own_agent: bool = False
    passthrough: list[str] = field(default_factory=list)


def from_root(path: Path, folder: Path) -> str:
    """How the suite in `folder` names a file."""
    return relative(str(path.absolute()), str(project_root(folder.absolute().parent)))


def _read(path: Path) -> Document:
    return Document(str(path), decode_text(path.read_bytes(), str(path)))


class KeptSuite:
    """A suite that is there already. Raises StudioError if it is not valid."""

    def __init__(self, folder: Path) -> None:
        self._root = project_root(folder.absolute().parent)
        self._document = _read(folder / SUITE_FILE)
        self._spec = self._document.validate(SuiteSpec, self._document.parse())
        self.agent: AgentSpec = self._spec.agent
        self.instructions = ""
        if self.agent.instructions:
            self.instructions = self._named_file(self.agent.instructions, "instructions").text

    def _named_file(self, name: str, key: str) -> Document:
        for base in import_roots(str(self._root)):
            if Path(base, name).is_file():
                return _read(Path(base, name))
        raise self._document.error(f"no file `{name}` in the project root or its src/.", "agent", key)

    def _schema(self, name: str, written: Json) -> Schema | None:
        """None for one that only running the user's Python would give."""
        if isinstance(written, str) and written.endswith((".json", ".yaml", ".yml")):
            written = self._named_file(written, "tools").data()
        if not isinstance(written, dict):
            return None
        with self._document.at("agent", "tools", name, "inputSchema"):
            return Schema(written)

    def _declared_tools(self) -> dict[str, Tool]:
        if isinstance(self.agent.tools, str):
            return read_tool_file(self._named_file(self.agent.tools, "tools"))
        tools = {}
        for name, spec in self.agent.tools.items():
            schema = self._schema(name, spec.input_schema)
            tools[name] = Tool(name, input_schema=schema, max_repeats=spec.max_repeats, read_only=spec.read_only)
        return tools

    def target(self, sightings: dict[str, Sightings]) -> Target:
        """It lacks the tools that the suite would have to declare first."""
        declared = self._declared_tools()
        tools = {}
        for name, seen in sightings.items():
            if name in declared or self.agent.is_own:
                tools[name] = RecordedTool(declared.get(name) or Tool(name), seen)
        return Target(tools, self._spec.max_steps or DEFAULT_MAX_STEPS, self.agent.is_own, self.agent.passthrough)


def _write_instructions(folder: Path, text: str) -> Path:
    """Under a name that no other text has."""
    path = folder / "instructions.md"
    number = 1
    while not write_new(path, text.encode()) and path.read_bytes() != text.encode():
        number += 1
        path = folder / f"instructions-{number}.md"
    return path


def _fallback_mock(tool: RecordedTool) -> Json:
    """For a conversation in which the tool was never called."""
    if tool.is_scratchpad:
        return tool.constant or ""
    return {"patterns": [], "default": _NOT_RECORDED}


def write_suite(folder: Path, group: PromptGroup, sightings: dict[str, Sightings], notes: list[str]) -> Target:
    tools = {name: describe_tool(name, seen, notes) for name, seen in sightings.items()}
    agent = {
        "instructions": from_root(_write_instructions(folder, group.template), folder),
        "model": "scripted",
        "memory": True,
        "tools": {name: as_written(recorded.tool) for name, recorded in tools.items()},
    }
    text = to_yaml({"agent": agent})
    if tools:
        text += "\n" + to_yaml({"mockTools": {name: _fallback_mock(tool) for name, tool in tools.items()}})
    write_new(folder / SUITE_FILE, text.encode())
    return Target(tools)
