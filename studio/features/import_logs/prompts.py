"""Sorts logs by their system prompt. Prompts that differ only in data, such as a date or a name, share a template."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from os.path import commonprefix

from studio.domain.templates import VARIABLE, filled
from studio.features.import_logs.transcripts import ShelvedTranscript

MOST_SUITES = 10
# A word that is capitalized, or that holds a digit, `@` or `_`.
_DATUM = r"(?<![\w.@])(?:[^\W\da-z_]|[a-z.]*[\d@_])(?:\S*\w)?"
_DATA = re.compile(rf"({_DATUM}(?:,? {_DATUM})*)")
_OUR_VARIABLE = re.compile(r"\{\{value\d+\}\}")


@dataclass
class PromptGroup:
    """The logs of one suite."""

    template: str
    transcripts: list[ShelvedTranscript]
    variables: dict[str, dict[str, str]]
    """For each prompt, the values that make the template into it."""


def _by_data(transcripts: list[ShelvedTranscript], pieces: dict[str, list[str]]) -> PromptGroup:
    """`pieces` has each prompt, split so that all are equal apart from their data."""
    variables: dict[str, dict[str, str]] = {prompt: {} for prompt in pieces}
    names: dict[tuple[str, ...], str] = {}
    template = ""
    for texts in zip(*pieces.values(), strict=True):
        if len(set(texts)) == 1:
            template += texts[0]
            continue
        name = names.setdefault(texts, f"value{len(names) + 1}")
        template += "{{" + name + "}}"
        for prompt, text in zip(pieces, texts, strict=True):
            variables[prompt][name] = text
    return PromptGroup(template, transcripts, variables)


def _by_shared_lines(transcripts: list[ShelvedTranscript]) -> PromptGroup:
    """One template for any prompts: the lines that all start and end with, and a variable between them."""
    prompts = list(dict.fromkeys(each.instructions for each in transcripts))
    start = commonprefix(prompts)
    start = start[: start.rfind("\n") + 1]
    end = commonprefix([prompt[len(start) :][::-1] for prompt in prompts])
    end = end[: end.rfind("\n") + 1][::-1]
    pieces = {prompt: [start, prompt[len(start) : len(prompt) - len(end)], end] for prompt in prompts}
    return _by_data(transcripts, pieces)


def group_by_prompt(transcripts: list[ShelvedTranscript]) -> list[PromptGroup]:
    """The largest group comes first. Where there would be too many, all logs are one group."""
    forms: dict[str, tuple[str, ...]] = {}
    pieces: defaultdict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    members: defaultdict[tuple[str, ...], list[ShelvedTranscript]] = defaultdict(list)
    for transcript in transcripts:
        prompt = transcript.instructions
        if prompt not in forms:
            split = list(map(sys.intern, _DATA.split(prompt)))  # Most pieces are the same in each prompt.
            forms[prompt] = tuple(split[::2])
            pieces[forms[prompt]][prompt] = split
        members[forms[prompt]].append(transcript)
        if len(members) > MOST_SUITES:
            return [_by_shared_lines(transcripts)]
    groups = [_by_data(members[form], pieces[form]) for form in members]
    return sorted(groups, key=lambda group: -len(group.transcripts))


def needs_variables(instructions: str) -> bool:
    return _OUR_VARIABLE.search(instructions) is not None


def variables_for(template: str, prompt: str) -> dict[str, str] | None:
    """The values that make a suite's instructions into this prompt. None if no values do."""
    if template.strip() == prompt.strip():
        return {}
    first, *rest = VARIABLE.split(template)
    if not rest or not prompt.startswith(first):
        return None
    values: dict[str, str] = {}
    position = len(first)
    for index in range(0, len(rest), 2):
        after = rest[index + 1]
        is_last = index + 2 == len(rest)
        end = prompt.rfind(after, position) if is_last else prompt.find(after, position)
        if end == -1:
            return None
        values[rest[index]] = prompt[position:end]
        position = end + len(after)
    if filled(template, values) != prompt:
        return None
    return values
