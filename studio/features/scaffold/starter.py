"""The starter project, and the starter fixture."""

import codecs
from pathlib import Path

from studio.domain.skeletons import skeleton_at
from studio.domain.suite import Suite
from studio.domain.values import Json, dumps
from studio.editing.yaml_writing import to_yaml
from studio.features.scaffold.bundled import bundled
from studio.features.scaffold.editor_schemas import FOLDER, schema_files, schema_header, with_schema_header
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE
from studio.loading.fixtures import PLACEHOLDER

_PROJECT = """\
# Every key here is optional. Built in: openai, google, anthropic, openrouter, ollama, llamacpp.
# providers:
#   lab: {baseUrl: "http://127.0.0.1:8000/v1", api: chat, free: true}
# tiers: {fast: "openai:gpt-5.4-mini"}
# judge: "openai:gpt-5.4-mini"
concurrency: 16
"""
_IGNORES_KEYS = (b".env", b"/.env", b"**/.env", b".env*", b"*.env")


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
