"""A cause with all that a teammate needs to judge it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from studio.domain.events import SCRIPTED
from studio.domain.results import SYMBOLS, FixtureResult, Trial
from studio.domain.settings import Settings
from studio.domain.text import clip
from studio.domain.triage import Edits, Triage
from studio.reports.blocks import Block, CodeBlock, Heading, Item, Own, Paragraph
from studio.reports.conversation_diff import transcript
from studio.reports.summary import edited_lines, explain, introduce_edits, names
from studio.reports.triage import Group

_LINE_LENGTH = 500
_MOST_LINES = 30
_MOST_NAMES = 30


def _turn_lines(trial: Trial, turn: int) -> list[str]:
    lines = [f"{line.role:8}{line.text}" for line in transcript(trial) if line.turn == turn and line.role != "error"]
    if len(lines) > _MOST_LINES:
        kept = _MOST_LINES // 2
        lines[kept:-kept] = [f"…       {len(lines) - 2 * kept:,} lines left out"]
    return [clip(line, _LINE_LENGTH) for line in lines]


class Leads(NamedTuple):
    """Where to look for the cause of a failure."""

    edits: Edits | None = None
    blamed: Sequence[str] = ()
    """The lines that a blame has found guilty."""
    source_files: Sequence[str] = ()
    """The agent's."""


_NO_LEADS = Leads()


def command_for(result: FixtureResult, settings: Settings) -> str:
    """What runs the fixture again, from the project's root."""
    words = ["studio", "run", f"./{result.file}" if result.file.startswith("-") else result.file]
    if result.id.endswith("]"):
        words += ["-k", result.id]
    if result.variant:
        words += ["--variant", result.variant]
    if settings.model:
        words += ["--model", settings.model]
    if len(result.trials) > 1:
        words += ["--trials", str(len(result.trials))]
    return shlex.join(words)


def baseline_name(name: str) -> str | Own:
    """A revision or a variant can be named anything, so only the plainest names are left as prose."""
    return Own(name) if re.fullmatch("[A-Za-z0-9 ,:-]*", name) else name


def cause_heading(group: Group) -> Heading:
    return Heading([Own(f"{SYMBOLS[group.first.now.verdict]} {group.label}: "), group.summary])


def _about_verdict(example: FixtureResult, triaged: Triage) -> Paragraph:
    parts: list[str | Own] = [Own("The verdict of "), example.key]
    if example.model == SCRIPTED:
        parts.append(Own(" on its script"))
    elif example.model:
        parts += [Own(" on "), example.model]
    parts.append(Own(f" is {example.verdict}"))
    if triaged.baseline and triaged.baseline.verdict != example.verdict:
        was = Own(f", and was {triaged.baseline.verdict} in the baseline (")
        parts += [was, baseline_name(triaged.baseline_name), Own(")")]
    return Paragraph([*parts, Own(".")])


def _describe_leads(leads: Leads) -> Iterator[Block]:
    if leads.edits:
        yield Paragraph(Own(introduce_edits(leads.edits)))
        yield CodeBlock(edited_lines(leads.edits, _MOST_LINES), "text")
    if leads.blamed:
        yield Paragraph(Own("Blame found that this breaks it:"))
        yield CodeBlock(list(leads.blamed), "text")
    if leads.source_files:
        yield Paragraph([Own("The agent's files: "), names(list(leads.source_files), _MOST_NAMES)])


def describe_cause(
    group: Group, example: FixtureResult, root: str, settings: Settings, leads: Leads = _NO_LEADS
) -> Iterator[Block]:
    """What stands under the heading of a group. `example` is the member whose turn is shown."""
    triaged = group.members[example.key]
    cause = triaged.cause
    assert cause
    if group.confirmation:
        yield Paragraph([Own("Against the baseline: "), group.confirmation])
    if len(group.members) > 1:
        yield Paragraph([Own("Fixtures: "), names(list(group.members), _MOST_NAMES)])
    yield _about_verdict(example, triaged)
    yield from map(Item, explain(example, root, cause, leads.edits))
    if example.verdict == "passed":
        yield Item(cause.detail)
    if cause.turn is not None and example.trials and (lines := _turn_lines(example.trials[cause.trial], cause.turn)):
        yield Paragraph(Own(f"Turn {cause.turn + 1}:"))
        yield CodeBlock(lines, "text")
    yield from _describe_leads(leads)
    yield CodeBlock([command_for(example, settings)], "sh")
