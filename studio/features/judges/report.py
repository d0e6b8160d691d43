"""An audit of judges, as JSON and as blocks."""

import shlex
from collections.abc import Iterable, Iterator

from studio.domain.case_ids import FixtureFile
from studio.domain.text import clip, plural
from studio.domain.usage import Usage
from studio.domain.values import Json
from studio.features.judges.findings import Findings, JudgeAudit
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.summary import file_and_line, names

_VERSION = 1
_MOST_DISAGREEMENTS = 20
_MOST_DOUBTS = 10


def _judge_json(audit: JudgeAudit) -> Json:
    """A count that leaves out some of the labels would pass for a good one, so it is null."""
    entry = {
        "suite": audit.suite,
        "label": audit.name,
        "labels": audit.labels,
        "missed": None if audit.unjudged else audit.errors.missed,
        "falseAlarms": None if audit.unjudged else audit.errors.false_alarms,
        "next": list(dict.fromkeys([*(doubt.key for doubt in audit.next), *audit.unrun])),
    }
    if audit.draw:
        entry["random"] = {"drawn": audit.draw.size, "counts": audit.draw.errors}
    return entry


def as_json(findings: Findings, usage: Usage) -> Json:
    model_calls = {"live": usage.live, "replayed": usage.replayed}
    return {"version": _VERSION, "modelCalls": model_calls, "judges": list(map(_judge_json, findings.judges))}


def _describe_judge(audit: JudgeAudit, root: str) -> Iterator[Block]:
    """How it does on its labels."""
    is_wrong = audit.disagreements or audit.unjudged
    title = f"{audit.suite}: {audit.name}, {plural(audit.labels, 'label')}  [{file_and_line(audit.source, root)}]"
    yield Heading(title, "green" if audit.labels and not is_wrong else "yellow")
    yield from map(Item, audit.describe())
    if audit.unjudged:
        yield Item(f"! {audit.unjudged[0]}", "magenta")
    for each in audit.disagreements[:_MOST_DISAGREEMENTS]:
        kind = "missed" if each.is_miss else "false alarm"
        yield Item(f"✗ {kind}: {each.name}, {each.label}  [{file_and_line(each.source, root)}]", "red")
        yield Item(clip(each.opinion, 500), indent=6)
    if left_out := audit.disagreements[_MOST_DISAGREEMENTS:]:
        yield Item(f"likewise {names([each.name for each in left_out])}")


def describe_judges(judges: list[JudgeAudit], files: Iterable[FixtureFile]) -> Iterator[Block]:
    roots = {file.id.partition("/")[0]: file.root for file in files}
    for audit in judges:
        yield from _describe_judge(audit, roots.get(audit.suite, ""))


def _what_to_label(findings: Findings) -> Iterator[Block]:
    if doubts := findings.to_label(_MOST_DOUBTS):
        yield Heading(f"Label next, {findings.describe_order()}. `studio show` prints each:")
    for audit, doubt in doubts:
        command = " ".join(["studio label", shlex.quote(doubt.key), "pass|fail", *doubt.options])
        why = findings.explain(audit, doubt)
        yield Item(f"{command}  ({why})" if why else command)
    if unrun := list(dict.fromkeys(key for audit in findings.judges for key in audit.unrun)):
        yield Paragraph(f"No judged conversation is stored for {names(unrun)}. `studio run` makes them.")


def as_blocks(findings: Findings, files: Iterable[FixtureFile]) -> Iterator[Block]:
    yield from describe_judges([audit for audit in findings.judges if audit.labels or audit.draw], files)
    if untested := [audit.name for audit in findings.judges if not audit.labels and not audit.draw]:
        yield Paragraph(f"No label tests {names(untested)}.", "yellow")
    if not findings.judges and not findings.errors:
        yield Paragraph("No fixture here has a judge.")
    yield from (Paragraph(f"{caveat} --random N makes one.") for caveat in findings.caveats() if not findings.is_drawn)
    yield from _what_to_label(findings)
    yield from (Paragraph(f"Warning: {warning}", "yellow") for warning in findings.warnings)
    yield from (Paragraph(f"! {error}", "magenta") for error in findings.errors)
