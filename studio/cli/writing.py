"""The commands that write a project's files: `init`, `attach`, `new`, `schema` and `import`."""

import os
import shlex
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryFile

import click

from studio.domain.problems import Problem, StudioError
from studio.domain.text import plural, visible
from studio.domain.values import encode
from studio.editing.saving import replace_atomically, write_new
from studio.features.scaffold.agents_file import AGENTS_FILE, add_block
from studio.features.scaffold.editor_schemas import FOLDER, schema_files
from studio.features.scaffold.starter import create_suite, ignore_keys, starter_files
from studio.loading.discovery import project_root
from studio.reports.summary import names
from studio.reports.terminal import Printer, write_report

_MOST_AGENTS = 5
_printer = Printer(to_stderr=False)


class _ShellPrompter(Printer):
    """With `--json` it agrees to nothing, and with `--yes` to everything. Otherwise it asks, in a terminal."""

    def __init__(self, confirmed: bool, json_file: str | None) -> None:
        super().__init__(to_stderr=json_file == "-")
        self._confirmed = confirmed and not json_file
        self._can_ask = sys.stdin.isatty() and not json_file and not confirmed

    def agrees(self, question: str) -> bool:
        return self._confirmed or (self._can_ask and click.confirm(question, default=True))

    def choose(self, question: str, names: list[str]) -> int | None:
        if not self._can_ask:
            return None
        for number, name in enumerate(names, 1):
            self.say(f"  {number}. {name}")
        return int(click.prompt(question, default=1, type=click.IntRange(1, len(names)))) - 1


def attach_agent(wanted: str | None, confirmed: bool, json_file: str | None) -> int:
    """Carries out `studio attach`, and returns its exit status."""
    from studio.features.attach.steps import Attacher  # It brings the gateway, which is slow to import.

    attacher = Attacher(project_root(Path.cwd()), _ShellPrompter(confirmed, json_file))
    if json_file:
        write_report(json_file, encode(attacher.describe(wanted)) + b"\n")
        return 0
    return 0 if attacher.attach(wanted) else 1


def write_starter(folder: str) -> int:
    """In a terminal, it offers the project's own agent in place of the demo. Returns the exit status."""
    from studio.features.attach.suite_draft import agents_to_offer

    agents = agents_to_offer(folder)
    question = f"This project has {plural(len(agents), 'agent')}: {names(agents)}. Start with that, not with a demo?"
    attaches = bool(agents) and sys.stdin.isatty() and click.confirm(visible(question), default=True)
    for path, data in starter_files(Path(folder), with_demo=not attaches).items():
        if write_new(path, data):
            _printer.say(f"wrote {path}")
        else:
            _printer.say(f"kept  {path}")
    gitignore = Path(folder, ".gitignore")
    if ignore_keys(gitignore):
        _printer.say(f"added .env to {gitignore}")
    agents_file = Path(folder, AGENTS_FILE)
    if add_block(agents_file):
        _printer.say(f"added how to use the evals to {agents_file}")
    if attaches:
        with chdir(folder):
            return attach_agent(None, confirmed=False, json_file=None)
    _printer.say("Next: `studio` opens it, and `studio run` runs it without the UI.")
    there = "" if Path(folder) == Path() else f"cd {shlex.quote(folder)} && "
    for reference in agents[:_MOST_AGENTS]:
        _printer.say(f"To test your own agent: {there}studio attach {reference}")
    return 0


def write_suite(name: str) -> None:
    paths = create_suite(project_root(Path.cwd()), name)
    for path in paths:
        _printer.say(f"wrote {os.path.relpath(path)}")
    _printer.say("Next: `studio` opens it. Set `model` in its suite.yaml to test the instructions on a real model.")


def write_schemas(folder: str | None) -> None:
    target = Path(folder or project_root(Path.cwd()) / FOLDER)
    for path, data in schema_files(target).items():
        replace_atomically(path, data)
        _printer.say(f"wrote {os.path.relpath(path)}")


def import_file(file: str, suite: str) -> int:
    """Imports the good transcripts of a file, names the bad ones, and returns the exit status."""
    from studio.domain.redaction import MASK
    from studio.features.import_logs.log_files import KeyMasker, open_log, read_transcripts
    from studio.features.import_logs.shelf import Shelf
    from studio.features.import_logs.suites import import_transcripts
    from studio.features.import_logs.transcripts import ShelvedTranscript
    from studio.loading.files import FileTracker
    from studio.loading.project import load_project

    project = load_project(str(project_root(Path(suite).absolute().parent)), FileTracker())
    masker = KeyMasker(project.redactor)
    with open_log(file) as text, TemporaryFile() as scratch:
        records = read_transcripts(text, file, masker, Shelf(scratch))
        if masker.count:
            _printer.say(f"Wrote {MASK} in place of an API key in {plural(masker.count, 'place')}.", "yellow")
        problems = [record for record in records if isinstance(record, Problem)]
        transcripts = [record for record in records if isinstance(record, ShelvedTranscript)]
        if not transcripts:
            raise StudioError(*problems[:20], f"{file} holds no transcript that can be imported")
        imported = import_transcripts(transcripts, Path(suite), file)
    problems += imported.problems
    for problem in sorted(problems, key=lambda problem: problem.line or 0):
        Printer(to_stderr=True).say(str(problem), "red")
    for note in imported.notes:
        _printer.say(note, "yellow")
    counts = [f"{plural(count, 'fixture')} into {folder}" for folder, count in imported.fixtures.items()]
    summary = f"Imported {', '.join(counts)}"
    if problems:
        _printer.say(f"{summary}; skipped {len(problems)}")
        return 2
    _printer.say(summary)
    return 0
