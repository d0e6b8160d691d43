"""A new suite that passes without a key."""

import os
import re
from pathlib import Path

from studio.domain.problems import StudioError
from studio.editing.saving import write_new
from studio.editing.yaml_writing import to_yaml
from studio.features.scaffold.editor_schemas import with_schema_header
from studio.loading.discovery import SUITE_FILE, discover, relative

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
