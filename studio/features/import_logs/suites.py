"""Imports transcripts: a suite for each system prompt, and a fixture for each conversation."""

import base64
import mimetypes
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import count
from pathlib import Path

from studio.domain.messages import Attachment
from studio.domain.problems import Problem
from studio.domain.text import plural
from studio.editing.saving import write_new
from studio.features.import_logs import notes
from studio.features.import_logs.contradictions import AskedSoFar
from studio.features.import_logs.fixture import fixture_text
from studio.features.import_logs.prompts import PromptGroup, group_by_prompt, needs_variables, variables_for
from studio.features.import_logs.target import KeptSuite, Target, from_root, write_suite
from studio.features.import_logs.tools import sight_tools
from studio.features.import_logs.transcripts import Transcript
from studio.loading.discovery import SUITE_FILE


@dataclass
class ImportOutcome:
    """How many fixtures an import wrote, which records it skipped, and what else the user should know."""

    fixtures: Counter[Path] = field(default_factory=Counter)
    """By suite."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _file_name(transcript_id: str, taken: Counter[str]) -> str:
    """Makes a name that is safe and unique on any file system, also where case is ignored."""
    stem = re.sub(r"[^\w.-]+", "-", transcript_id).strip(".-")
    stem = stem.encode()[:200].decode(errors="ignore") or "conversation"
    taken[stem.lower()] += 1
    number = taken[stem.lower()]
    if number == 1:
        return f"{stem}.yaml"
    return f"{stem}~{number}.yaml"


def _save_attachment(folder: Path, file: Attachment) -> str:
    """Named by its content, so that conversations share it. Gives its path as a fixture writes it."""
    data = base64.b64decode(file.base64 or "")
    suffix = mimetypes.guess_extension(file.media_type) or f".{'webp' if file.kind == 'image' else 'pdf'}"
    path = folder / "files" / (blake2b(data, digest_size=8).hexdigest() + suffix)
    write_new(path, data)
    return from_root(path, folder)


def _write_fixtures(group: PromptGroup, folder: Path, target: Target, file: str, outcome: ImportOutcome) -> None:
    taken: Counter[str] = Counter()
    save = partial(_save_attachment, folder)
    asked = AskedSoFar(target.tools)
    outcome.fixtures[folder] += 0
    for transcript in group.transcripts:
        path = folder / "fixtures" / _file_name(transcript.id, taken)
        undeclared = {each.call.name for each in transcript.calls} - target.tools.keys()
        variables = group.variables.get(transcript.instructions)
        if undeclared:
            why = f"declare its tool `{min(undeclared)}` in {folder / SUITE_FILE} first"
        elif variables is None:
            why = f"its system prompt gives no values for the variables in the instructions of {folder}"
        elif contradiction := asked.add(transcript, variables):
            why = contradiction
        elif path.exists() or not write_new(path, fixture_text(transcript, target, variables, save).encode()):
            why = f"{path} exists already"
        else:
            outcome.fixtures[folder] += 1
            continue
        outcome.problems.append(Problem(f"skipped this record: {why}", file, transcript.line))


def _fit_to(kept: KeptSuite, group: PromptGroup, folder: Path, outcome: ImportOutcome) -> PromptGroup:
    """The same logs, with the variables that the kept instructions need."""
    variables = {}
    others = set()
    for prompt in group.variables:
        values = variables_for(kept.instructions, prompt)
        if values is not None:
            variables[prompt] = values
        elif not needs_variables(kept.instructions):
            variables[prompt] = {}
            others.add(prompt)
    outcome.notes.append(f"Kept {folder / SUITE_FILE} and its instructions as they are.")
    if differing := sum(each.instructions in others for each in group.transcripts if each.instructions):
        against = "the agent's own" if kept.agent.is_own else "the suite's, which is different"
        logs = plural(differing, "conversation")
        outcome.notes.append(f"The system prompt of {logs} is left out. They are tested against {against}.")
    return PromptGroup(kept.instructions, group.transcripts, variables)


def _import_group(group: PromptGroup, folder: Path, file: str, outcome: ImportOutcome) -> None:
    suite_file = folder / SUITE_FILE
    sightings = sight_tools(group.transcripts)
    if suite_file.exists():
        kept = KeptSuite(folder)
        group = _fit_to(kept, group, folder, outcome)
        target = kept.target(sightings)
        outcome.notes += notes.on_unmarked_tools(target, suite_file)
    else:
        target = write_suite(folder, group, sightings, outcome.notes)
        outcome.notes += notes.on_template(group, folder)
        outcome.notes += notes.on_guessed_effects(target, suite_file)
    outcome.notes += notes.on_loose_checks(target)
    outcome.notes += notes.on_content(group.transcripts, target)
    _write_fixtures(group, folder, target, file, outcome)


def _has_prompt_of(folder: Path, group: PromptGroup) -> bool:
    instructions = KeptSuite(folder).instructions
    return any(variables_for(instructions, prompt) is not None for prompt in group.variables)


def _folder_beside(folder: Path, group: PromptGroup) -> Path:
    """The first numbered folder that is free, or whose suite has this group's prompt."""
    folder = folder if folder.name not in ("", "..") else folder.resolve()
    candidates = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
    return next(each for each in candidates if not (each / SUITE_FILE).exists() or _has_prompt_of(each, group))


def _groups_for(transcripts: list[Transcript], folder: Path) -> list[PromptGroup]:
    """The first group is for `folder` itself."""
    is_kept = (folder / SUITE_FILE).exists()
    if is_kept and KeptSuite(folder).agent.is_own:
        return [PromptGroup("", transcripts, {each.instructions: {} for each in transcripts})]
    groups = group_by_prompt(transcripts)
    if is_kept:
        groups.sort(key=lambda group: not _has_prompt_of(folder, group))
    return groups


def import_transcripts(transcripts: list[Transcript], folder: Path, file: str) -> ImportOutcome:
    """Writes a suite in `folder`, and one beside it for each further system prompt. It overwrites nothing."""
    outcome = ImportOutcome(notes=list(notes.on_records(transcripts)))
    first, *others = _groups_for(transcripts, folder)
    if others:
        outcome.notes.append(f"The logs have {len(others) + 1} different system prompts, so each gets its own suite.")
    _import_group(first, folder, file, outcome)
    for group in others:
        _import_group(group, _folder_beside(folder, group), file, outcome)
    outcome.notes = list(dict.fromkeys(outcome.notes))
    return outcome
