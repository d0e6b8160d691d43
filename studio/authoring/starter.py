"""The starter project, and the starter fixture."""

from pathlib import Path

from studio.authoring.bundled import bundled
from studio.authoring.editor_schemas import FOLDER, schema_files, schema_header
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE

_PROJECT = """\
# Every key here is optional. Built in: openai, google, anthropic, openrouter, ollama, llamacpp.
# providers:
#   lab: {baseUrl: "http://127.0.0.1:8000/v1", api: chat, free: true}
# tiers: {fast: "openai:gpt-5.4-mini"}
# judge: "openai:gpt-5.4-mini"
concurrency: 16
"""
_FIXTURE = """\
description: What this fixture proves
input: What the user says
gates:
  - includes: what the answer must hold
"""
_SCRIPT = """\
script:
  - text: A reply with what the answer must hold.
"""


def starter_files(root: Path) -> dict[Path, bytes]:
    files = {root / PROJECT_FILE: (schema_header("studio", root / PROJECT_FILE, root) + _PROJECT).encode()}
    suites = bundled("suites")
    for source in sorted((suites / "weather").rglob("*.*")):
        path = root / "suites" / source.relative_to(suites)
        kind = "suite" if source.name == SUITE_FILE else "fixture"
        header = schema_header(kind, path, root) if source.suffix == ".yaml" else ""
        files[path] = header.encode() + source.read_bytes()
    return files | schema_files(root / FOLDER)


def starter_fixture(path: Path, root: Path, is_scripted: bool) -> str:
    has_schema = (root / FOLDER / "fixture.schema.json").exists()
    return schema_header("fixture", path, root) * has_schema + _FIXTURE + _SCRIPT * is_scripted
