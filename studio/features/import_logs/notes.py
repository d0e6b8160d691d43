"""What an import tells the user of its guesses, and of what it left out."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from studio.domain.problems import Problem
from studio.domain.text import plural
from studio.features.import_logs.fixture import ONLY_FILES
from studio.features.import_logs.prompts import PromptGroup
from studio.features.import_logs.target import Target
from studio.features.import_logs.transcripts import Transcript

_NOTES_GIVEN_SINGLY = 5


def on_records(transcripts: list[Transcript]) -> Iterator[str]:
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


def on_content(transcripts: list[Transcript], target: Target) -> Iterator[str]:
    turns = [turn for transcript in transcripts for turn in transcript.turns]
    if count := sum(bool(each.greeting) for each in transcripts):
        yield f"Left out the assistant's opening greeting in {plural(count, 'conversation')}."
    if count := sum(each.reasoning for each in transcripts):
        yield f"Left out {plural(count, 'piece')} of the model's reasoning."
    if count := sum(not turn.input for turn in turns):
        yield f'Wrote "{ONLY_FILES}" for {plural(count, "message")} with files and no text.'
    count = sum(bool(turn.system) for turn in turns)
    if count and target.is_own_agent:
        yield f"Left out {plural(count, 'system message')} in mid-conversation, since the agent's code writes those."
