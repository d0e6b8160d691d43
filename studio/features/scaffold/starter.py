"""What a user starts from, all of which passes without a key: a project, a suite or a fixture."""

import codecs
import os
import re
from pathlib import Path

from studio.domain.problems import StudioError
from studio.domain.schemas import skeleton_at
from studio.domain.suite import Suite
from studio.domain.values import Json, dumps
from studio.editing.saving import write_new
from studio.editing.yaml_writing import to_yaml
from studio.features.scaffold.bundled import bundled
from studio.features.scaffold.editor_schemas import FOLDER, schema_files, schema_header, with_schema_header
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, discover, relative
from studio.loading.fixtures import PLACEHOLDER

_NAME = re.compile(r"\w[\w.-]*")
_INSTRUCTIONS = "You answer questions about orders. Look each order up with get_order, and never guess its status.\n"
_SUITE = """\
agent:
  {instructions}
  model: scripted # Or a real one, such as openai:gpt-5.4-mini.
  memory: true
  tools:
    get_order:
      description: One order, by its id.
      readOnly: true
      inputSchema:
        type: object
        required: [id]
        properties:
          id: {{type: integer}}
"""
_FIXTURE = """\
description: The agent looks the order up, and tells its status
input: Where is order 1042?
mockTools:
  get_order:
    patterns:
      - when: {id: 1042}
        response: {status: shipped}
    default: {status: unknown}
gates:
  - calledTool: {name: get_order, mustIncludeParams: {id: 1042}}
  - includes: shipped
script: # What the scripted model replies. A real model ignores it.
  - toolCalls: [{name: get_order, args: {id: 1042}}]
  - template: Order 1042 is ${get_order.status}.
"""
_PROJECT = """\
# Every key here is optional. `studio docs models` lists the built-in providers.
# providers:
#   lab: {baseUrl: "http://127.0.0.1:8000/v1", api: chat, free: true}
# tiers: {fast: "openai:gpt-5.4-mini"}
# judge: "openai:gpt-5.4-mini"
concurrency: 16
"""
_IGNORES_KEYS = (b".env", b"/.env", b"**/.env", b".env*", b"*.env")


def free_folder(root: Path, name: str) -> Path:
    """Raises StudioError if the name is taken."""
    suites = [Path(file.suite) for file in discover([str(root)]).fixtures.values()]
    parent = root / "suites"
    if root in suites:
        raise StudioError("This project is itself a suite, so the studio would not find another inside it.")
    if suites and not parent.is_dir():
        parent = suites[0].parent  # A new suites/ folder would hide the suites that are elsewhere.
    for folder in (parent / name, *suites):
        if folder.name == name and os.path.lexists(folder):
            raise StudioError(f"{os.path.relpath(folder)} exists already.")
    return parent / name


def create_suite(root: Path, name: str) -> list[Path]:
    """Writes the instructions, the suite file and a first fixture, and gives their paths in that order."""
    if not _NAME.fullmatch(name):
        raise StudioError("A suite's name is that of its folder: letters, digits, `-`, `_` and `.`, as in `support`.")
    folder = free_folder(root, name)
    instructions = folder / "instructions.md"
    suite = folder / SUITE_FILE
    fixture = folder / "fixtures" / "first.yaml"
    line = to_yaml({"instructions": relative(str(instructions), str(root))}).rstrip()
    texts = {instructions: _INSTRUCTIONS, suite: _SUITE.format(instructions=line), fixture: _FIXTURE}
    for kind, path in (("suite", suite), ("fixture", fixture)):
        texts[path] = with_schema_header(texts[path], kind, path, root)
    for path, text in texts.items():
        write_new(path, text.encode())
    return list(texts)


def ignore_keys(gitignore: Path) -> bool:
    """Adds `.env` to a .gitignore that lacks it, and says whether it did."""
    existing = gitignore.read_bytes() if gitignore.exists() else b""
    lines = [line.rstrip() for line in existing.removeprefix(codecs.BOM_UTF8).splitlines()]
    rules = [line for line in lines if line.removeprefix(b"!") in _IGNORES_KEYS]
    # The last rule that matches decides.
    if rules and not rules[-1].startswith(b"!"):
        return False
    line_end = b"\r\n" if b"\r\n" in existing else b"\n"
    with gitignore.open("ab") as file:
        if existing and not existing.endswith(b"\n"):
            file.write(line_end)
        file.write(b".env" + line_end)
    return True


def starter_files(root: Path, *, with_demo: bool = True) -> dict[Path, bytes]:
    """Returns the path and content of each file that `studio init` writes."""
    files = {root / PROJECT_FILE: (schema_header("studio", root / PROJECT_FILE, root) + _PROJECT).encode()}
    suites = bundled("suites")
    for source in sorted((suites / "weather").rglob("*.*")) if with_demo else ():
        path = root / "suites" / source.relative_to(suites)
        header = ""
        if source.name == SUITE_FILE:
            header = schema_header("suite", path, root)
        elif source.suffix == ".yaml":
            header = schema_header("fixture", path, root)
        files[path] = header.encode() + source.read_bytes()
    return files | schema_files(root / FOLDER)


def starter_fixture(path: Path, root: Path, suite: Suite | None) -> str:
    """Returns the text of a new fixture, with a script unless the suite has a real model."""
    fixture: dict[str, Json] = {
        "description": "What this fixture proves",
        "input": PLACEHOLDER,
        "gates": ["noToolErrors"],
    }
    if not suite or not suite.routes:
        answer = "What the agent answers"
        if suite and suite.output_schema:
            answer = dumps(skeleton_at(suite.output_schema))
        fixture["script"] = [{"text": answer}]
    return new_fixture_text(fixture, path, root)


def new_fixture_text(fixture: dict[str, Json], path: Path, root: Path) -> str:
    return with_schema_header(to_yaml(fixture), "fixture", path, root)
