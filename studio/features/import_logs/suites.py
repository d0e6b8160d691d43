"""Imports transcripts: a suite for each system prompt, and a fixture for each conversation."""

import base64
import mimetypes
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import count, pairwise
from pathlib import Path

from studio.domain.messages import Attachment
from studio.domain.problems import Problem
from studio.domain.text import plural
from studio.domain.values import brief, composed, identity
from studio.editing.saving import write_new
from studio.features.import_logs.fixture import ONLY_FILES, fixture_text
from studio.features.import_logs.prompts import PromptGroup, group_by_prompt, needs_variables, variables_for
from studio.features.import_logs.target import KeptSuite, Target, from_root, write_suite
from studio.features.import_logs.tools import RecordedTool, Sightings, sight_tools
from studio.features.import_logs.transcripts import RecordedTurn, ShelvedTranscript, Transcript
from studio.loading.discovery import SUITE_FILE

Asked = tuple[str, Hashable]
"""A tool's name, and what a check asks of its arguments."""
_NOTES_GIVEN_SINGLY = 5


@dataclass
class _Demand:
    """What one turn asks of the agent, and what its mocks tell it."""

    line: int
    changes: Counter[Asked]
    results: dict[Asked, list[int | None]]
    """As hashes."""
    ends_on_call: bool

    def disputed_tool(self, other: "_Demand") -> str | None:
        """A tool that answered differently may be the reason for acting differently."""
        for call in self.results.keys() & other.results.keys():
            pairs = zip(self.results[call], other.results[call], strict=False)
            if any(own != others and None not in (own, others) for own, others in pairs):
                return None
        for wider, narrower in ((self, other), (other, self)):
            if not narrower.ends_on_call and (further := wider.changes - narrower.changes):
                return next(iter(further))[0]
        if (own := self.changes - other.changes) and other.changes - self.changes:
            return next(iter(own))[0]
        return None


def _openings(transcript: Transcript) -> Iterator[int]:
    """For each turn, a hash of all that the user has said up to it."""
    opening = 0
    for turn in transcript.turns:
        opening = hash((opening, turn.input))
        yield opening


class _Survey:
    """What must be known of all the logs of a suite, before its first file is written."""

    def __init__(self, transcripts: list[ShelvedTranscript]) -> None:
        sightings: defaultdict[str, Sightings] = defaultdict(Sightings)
        openings = array("q")
        self.greetings = 0
        self.reasoning = 0
        self.turns_without_text = 0
        self.system_messages = 0
        for shelved in transcripts:
            transcript = shelved.load()
            sight_tools(transcript, sightings)
            openings.extend(_openings(transcript))
            self.greetings += bool(transcript.greeting)
            self.reasoning += transcript.reasoning
            self.turns_without_text += sum(not turn.input for turn in transcript.turns)
            self.system_messages += sum(bool(turn.system) for turn in transcript.turns)
        self.sightings = dict(sorted(sightings.items()))
        self.shared_openings = {one for one, other in pairwise(sorted(openings)) if one == other}


class AskedSoFar:
    """What the fixtures ask that one import writes into one suite."""

    def __init__(self, tools: dict[str, RecordedTool], shared_openings: set[int]) -> None:
        self._tools = tools
        self._shared_openings = shared_openings
        self._by_situation: dict[int, list[_Demand]] = {}

    def _of(self, turn: RecordedTurn, line: int) -> _Demand:
        demand = _Demand(line, Counter(), {}, turn.ends_on_call)
        for recorded in (each for step in turn.steps for each in step.calls):
            tool = self._tools[recorded.call.name]
            if tool.rejects(recorded.call) or tool.is_scratchpad:
                continue
            asked = (recorded.call.name, identity(composed(tool.free_text.conditions(recorded.call.args))))
            demand.results.setdefault(asked, []).append(None if recorded.result is None else hash(recorded.result))
            if not tool.tool.read_only:
                demand.changes[asked] += 1
        return demand

    def add(self, transcript: Transcript, variables: dict[str, str]) -> str | None:
        """Takes a conversation in, unless it contradicts an earlier one. Then it says how."""
        situation = hash(tuple(variables.items()))
        own = []
        for turn, opening in zip(transcript.turns, _openings(transcript), strict=True):
            if opening not in self._shared_openings:
                break  # No other log comes here, so the rest need not be remembered.
            situation = hash((situation, turn.system, turn.input, *(file.url for file in turn.files)))
            demand = self._of(turn, transcript.line)
            for earlier in self._by_situation.get(situation, ()):
                if tool := demand.disputed_tool(earlier):
                    return (
                        f"it contradicts the one on line {earlier.line}. After the same {brief(turn.input, 40)} they "
                        f"differ in their calls of `{tool}`. If this one is right, import it in place of the other"
                    )
            own.append((situation, demand))
            for step in turn.steps:
                calls = [(each.call.name, identity(each.call.args), each.result) for each in step.calls]
                situation = hash((situation, step.text, *calls))
        for situation, demand in own:
            known = self._by_situation.setdefault(situation, [])
            if not known or (known[-1].changes, known[-1].results) != (demand.changes, demand.results):
                known.append(demand)
        return None


def on_records(transcripts: list[ShelvedTranscript]) -> Iterator[str]:
    """What reading them left out. A note that many records share is given once, with all their lines."""
    by_message: defaultdict[str, list[Problem]] = defaultdict(list)
    for transcript in transcripts:
        for note in transcript.notes:
            by_message[note.message].append(note)
    for first, *others in by_message.values():
        if len(others) < _NOTES_GIVEN_SINGLY:
            yield from map(str, [first, *others])
        else:
            yield f"{first}; also on lines {', '.join(str(note.line) for note in others)}"


def on_guessed_effects(target: Target, suite_file: Path) -> Iterator[str]:
    """For a new suite."""
    guessed = [each.tool for each in target.tools.values() if each.is_guessed]
    reading = [tool.name for tool in guessed if tool.read_only]
    changing = [tool.name for tool in guessed if not tool.read_only]
    if reading:
        yield f"Guessed that these tools only read, so further calls of them pass: {', '.join(reading)}."
    if changing:
        yield f"Guessed that these tools change things, so a call that was not recorded fails: {', '.join(changing)}."
    if guessed:
        yield f"To correct a guess, change the tool's `readOnly` in {suite_file}."


def on_unmarked_tools(target: Target, suite_file: Path) -> Iterator[str]:
    """For a suite that was kept."""
    names = [name for name, each in target.tools.items() if each.seems_read_only and not each.tool.read_only]
    if names:
        yield (
            f"These tools seem only to read, but a further call of them fails until {suite_file} marks them "
            f"`readOnly`: {', '.join(names)}."
        )


def on_loose_checks(target: Target) -> Iterator[str]:
    places = []
    for name, tool in target.tools.items():
        places += [".".join([name, *[key or "*" for key in place]]) for place in tool.free_text.places]
    if places:
        yield f"Took these arguments for free text, so any wording passes: {', '.join(places)}."
    if scratchpads := [name for name, tool in target.tools.items() if tool.is_scratchpad]:
        yield f"These tools return nothing of use, so they need not be called: {', '.join(scratchpads)}."


def on_template(group: PromptGroup, folder: Path) -> Iterator[str]:
    if len(group.variables) > 1:
        yield (
            f"The logs in {folder} have {len(group.variables):,} different system prompts. Its instructions hold what "
            "they share, and each fixture's `variables` hold the rest."
        )


def on_content(survey: _Survey, target: Target) -> Iterator[str]:
    if survey.greetings:
        yield f"Left out the assistant's opening greeting in {plural(survey.greetings, 'conversation')}."
    if survey.reasoning:
        yield f"Left out {plural(survey.reasoning, 'piece')} of the model's reasoning."
    if survey.turns_without_text:
        yield f'Wrote "{ONLY_FILES}" for {plural(survey.turns_without_text, "message")} with files and no text.'
    if survey.system_messages and target.is_own_agent:
        messages = plural(survey.system_messages, "system message")
        yield f"Left out {messages} in mid-conversation, since the agent's code writes those."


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


def _write_fixtures(
    group: PromptGroup, folder: Path, target: Target, asked: AskedSoFar, file: str, outcome: ImportOutcome
) -> None:
    taken: Counter[str] = Counter()
    save = partial(_save_attachment, folder)
    outcome.fixtures[folder] += 0
    for shelved in group.transcripts:
        transcript = shelved.load()
        path = folder / "fixtures" / _file_name(transcript.id, taken)
        undeclared = {each.call.name for each in transcript.calls} - target.tools.keys()
        variables = group.variables.get(shelved.prompt)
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
        text = prompt.load()
        values = variables_for(kept.instructions, text)
        if values is not None:
            variables[prompt] = values
        elif not needs_variables(kept.instructions):
            variables[prompt] = {}
            if text:
                others.add(prompt)
    outcome.notes.append(f"Kept {folder / SUITE_FILE} and its instructions as they are.")
    if differing := sum(each.prompt in others for each in group.transcripts):
        against = "the agent's own" if kept.agent.is_own else "the suite's, which is different"
        logs = plural(differing, "conversation")
        outcome.notes.append(f"The system prompt of {logs} is left out. They are tested against {against}.")
    return PromptGroup(kept.instructions, group.transcripts, variables)


def _import_group(group: PromptGroup, folder: Path, file: str, outcome: ImportOutcome) -> None:
    suite_file = folder / SUITE_FILE
    survey = _Survey(group.transcripts)
    if suite_file.exists():
        kept = KeptSuite(folder)
        group = _fit_to(kept, group, folder, outcome)
        target = kept.target(survey.sightings)
        outcome.notes += on_unmarked_tools(target, suite_file)
    else:
        target = write_suite(folder, group, survey.sightings, outcome.notes)
        outcome.notes += on_template(group, folder)
        outcome.notes += on_guessed_effects(target, suite_file)
    outcome.notes += on_loose_checks(target)
    outcome.notes += on_content(survey, target)
    _write_fixtures(group, folder, target, AskedSoFar(target.tools, survey.shared_openings), file, outcome)


def _has_prompt_of(folder: Path, group: PromptGroup) -> bool:
    instructions = KeptSuite(folder).instructions
    return any(variables_for(instructions, prompt.load()) is not None for prompt in group.variables)


def _folder_beside(folder: Path, group: PromptGroup) -> Path:
    """The first numbered folder that is free, or whose suite has this group's prompt."""
    folder = folder if folder.name not in ("", "..") else folder.resolve()
    candidates = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
    return next(each for each in candidates if not (each / SUITE_FILE).exists() or _has_prompt_of(each, group))


def _groups_for(transcripts: list[ShelvedTranscript], folder: Path) -> list[PromptGroup]:
    """The first group is for `folder` itself."""
    is_kept = (folder / SUITE_FILE).exists()
    if is_kept and KeptSuite(folder).agent.is_own:
        return [PromptGroup("", transcripts, {each.prompt: {} for each in transcripts})]
    groups = group_by_prompt(transcripts)
    if is_kept:
        groups.sort(key=lambda group: not _has_prompt_of(folder, group))
    return groups


def import_transcripts(transcripts: list[ShelvedTranscript], folder: Path, file: str) -> ImportOutcome:
    """Writes a suite in `folder`, and one beside it for each further system prompt. It overwrites nothing."""
    outcome = ImportOutcome(notes=list(on_records(transcripts)))
    first, *others = _groups_for(transcripts, folder)
    if others:
        outcome.notes.append(f"The logs have {len(others) + 1} different system prompts, so each gets its own suite.")
    _import_group(first, folder, file, outcome)
    for group in others:
        _import_group(group, _folder_beside(folder, group), file, outcome)
    outcome.notes = list(dict.fromkeys(outcome.notes))
    return outcome
