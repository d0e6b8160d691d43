"""A cause as Markdown, with all that a teammate needs to judge it."""

import re
import shlex

from studio.domain.events import SCRIPTED, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.results import SYMBOLS, FixtureResult, Trial
from studio.domain.settings import Settings
from studio.domain.text import clip, visible
from studio.domain.values import dumps
from studio.reports.summary import explain, names
from studio.reports.triage import Group

_LINE_LENGTH = 500
_MOST_LINES = 30
_MOST_NAMES = 30


def _fence(text: str, shortest: int) -> str:
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def literal(text: str) -> str:
    """Wraps text in a code span, where links, mentions, HTML and images all stay text."""
    line = visible(clip(text, 1000))
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}"


def _block(lines: list[str], language: str) -> list[str]:
    text = "\n".join(visible(line).replace("\n", " ") for line in lines)
    fence = _fence(text, 3)
    return [f"{fence}{language}", text, fence]


def _turn_lines(trial: Trial, turn: int) -> list[str]:
    lines = []
    for event in trial.events:
        if event.turn != turn:
            continue
        match event:
            case TurnStarted():
                lines.append(f"user    {event.input}")
            case ModelCall(purpose="step" | "finalization" | "format") if event.text:
                lines.append(f"agent   {event.text}")
            case ToolCall():
                lines.append(f"call    {event.name} {dumps(event.args)}")
                outcome = event.outcome
                lines.append(f"result  {event.error or outcome}")
            case TurnEnded() if event.note:
                lines.append(f"stop    {event.note}")
    if len(lines) > _MOST_LINES:
        kept = _MOST_LINES // 2
        lines[kept:-kept] = [f"…       {len(lines) - 2 * kept:,} lines left out"]
    return [clip(line, _LINE_LENGTH) for line in lines]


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


def heading(group: Group) -> str:
    return f"### {SYMBOLS[group.first.now.verdict]} {group.label}: {literal(group.summary)}"


def cause_markdown(group: Group, example: FixtureResult, root: str, settings: Settings) -> list[str]:
    """The lines for a group. `example` is the member whose turn is shown."""
    triaged = group.members[example.key]
    lines = [heading(group), ""]
    if group.confirmation:
        lines += [f"Against the baseline: {literal(group.confirmation)}", ""]
    if len(group.members) > 1:
        lines += [f"Fixtures: {literal(names(list(group.members), _MOST_NAMES))}", ""]
    about = f"The verdict of {literal(example.key)}"
    if example.model:
        about += " on its script" if example.model == SCRIPTED else f" on {literal(example.model)}"
    about += f" is {example.verdict}"
    if triaged.baseline and triaged.baseline.verdict != example.verdict:
        about += f", and was {triaged.baseline.verdict} in the baseline ({triaged.baseline_name})"
    lines += [f"{about}.", ""]
    reasons = list(explain(example, root, triaged.cause))
    cause = triaged.cause
    if cause and example.verdict == "passed":
        reasons.append(cause.detail)
    lines += [f"- {literal(line)}" for line in reasons]
    if cause and cause.turn is not None and example.trials:
        turn = _turn_lines(example.trials[cause.trial], cause.turn)
        if turn:
            lines += ["", f"Turn {cause.turn + 1}:", "", *_block(turn, "text")]
    return [*lines, "", *_block([command_for(example, settings)], "sh")]
