"""Sorts logs by their system prompt. Prompts that differ only in data, such as a date or a name, share a template."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from os.path import commonprefix

from studio.domain.templates import VARIABLE, filled
from studio.features.import_logs.transcripts import Prompt, ShelvedTranscript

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
    variables: dict[Prompt, dict[str, str]]
    """For each prompt, the values that make the template into it."""


class _Form:
    """Prompts that are split so that all are equal apart from their data. Only the first is held whole."""

    def __init__(self) -> None:
        self._usual: list[str] = []
        self._differences: dict[Prompt, dict[int, str]] = {}

    def add(self, prompt: Prompt, pieces: list[str]) -> None:
        self._usual = self._usual or pieces
        self._differences[prompt] = {index: text for index, text in enumerate(pieces) if text != self._usual[index]}

    def group(self, transcripts: list[ShelvedTranscript]) -> PromptGroup:
        varying = {index for differences in self._differences.values() for index in differences}
        variables: dict[Prompt, dict[str, str]] = {prompt: {} for prompt in self._differences}
        names: dict[tuple[str, ...], str] = {}
        template = ""
        for index, usual in enumerate(self._usual):
            if index not in varying:
                template += usual
                continue
            texts = tuple(differences.get(index, usual) for differences in self._differences.values())
            name = names.setdefault(texts, f"value{len(names) + 1}")
            template += "{{" + name + "}}"
            for values, text in zip(variables.values(), texts, strict=True):
                values[name] = text
        return PromptGroup(template, transcripts, variables)


def _shared_lines(texts: Iterable[str]) -> str:
    """Those that all the texts start with."""
    start = reduce(lambda one, other: commonprefix([one, other]), texts)
    return start[: start.rfind("\n") + 1]


def _by_shared_lines(transcripts: list[ShelvedTranscript]) -> PromptGroup:
    """One template for any prompts: the lines that all start and end with, and a variable between them."""
    prompts = dict.fromkeys(each.prompt for each in transcripts)
    start = _shared_lines(prompt.load() for prompt in prompts)
    end = _shared_lines(prompt.load().removeprefix(start)[::-1] for prompt in prompts)[::-1]
    form = _Form()
    for prompt in prompts:
        form.add(prompt, [start, prompt.load().removeprefix(start).removesuffix(end), end])
    return form.group(transcripts)


def group_by_prompt(transcripts: list[ShelvedTranscript]) -> list[PromptGroup]:
    """The largest group comes first. Where there would be too many, all logs are one group."""
    by_words: defaultdict[tuple[str, ...], _Form] = defaultdict(_Form)
    by_prompt: dict[Prompt, _Form] = {}
    members: defaultdict[_Form, list[ShelvedTranscript]] = defaultdict(list)
    for transcript in transcripts:
        prompt = transcript.prompt
        if prompt not in by_prompt:
            pieces = _DATA.split(prompt.load())
            by_prompt[prompt] = by_words[tuple(pieces[::2])]
            by_prompt[prompt].add(prompt, pieces)
        members[by_prompt[prompt]].append(transcript)
        if len(members) > MOST_SUITES:
            return [_by_shared_lines(transcripts)]
    groups = [form.group(own) for form, own in members.items()]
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
