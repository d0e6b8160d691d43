"""A comparison for the terminal, for a pull request and as JSON."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.values import Json
from studio.features.compare.comparison import Compared, Comparison, tally_of
from studio.reports.blocks import Block, Colour, Heading, Item, Own, Paragraph
from studio.reports.handoff import cause_heading, describe_cause
from studio.reports.summary import names
from studio.reports.triage import Group, group_by_cause, triage

_VERSION = 1
_MOST_CAUSES = 20
_MOST_NAMES = 10
_COLOURS: dict[int, Colour] = {1: "red", 2: "magenta"}
"""By exit status."""
_SUITE = {
    "better": "The suite is better",
    "worse": "The suite is worse",
    "unclear": "Cannot tell whether the suite as a whole is better or worse",
}


def _telling(result: FixtureResult, has_passed: bool) -> FixtureResult:
    """The result cut down to one graded trial that passed, or that did not."""
    graded = [trial for trial in result.trials if trial.verdict != "error"]
    trial = next(trial for trial in graded if (trial.verdict == "passed") == has_passed)
    return replace(result, verdict=trial.verdict, trials=[replace(trial, index=0)], errors=[])


def _causes(comparison: Comparison) -> list[tuple[Group, FixtureResult]]:
    """What really broke or was fixed, by cause, each with the head's result of its first member."""
    examples = {}
    triages = {}
    for each in (*comparison.having("broke"), *comparison.having("fixed")):
        base, head = each.screened
        key = each.listed.key
        examples[key] = _telling(head, each.change == "fixed")
        triages[key] = triage(examples[key], _telling(base, each.change == "broke"), comparison.base.name)
    return [(group, examples[next(iter(group.members))]) for group in group_by_cause(triages.items())]


def _counts(compared: Compared) -> str:
    return f"{compared.head} against {compared.base}"


def _with_counts(cases: list[Compared]) -> str:
    return names([f"{each.listed.key} ({_counts(each)})" for each in cases], _MOST_NAMES)


def _verdict(comparison: Comparison) -> str:
    """One or two sentences, free of outside text."""
    if not comparison.cases:
        return "Every fixture is skipped, so nothing was compared."
    if all(each.has_one_agent for each in comparison.cases):
        return "Both sides are the same agent, so there is nothing to compare."
    found = []
    if broke := comparison.having("broke"):
        found.append(f"{plural(len(broke), 'fixture')} broke")
    if fixed := comparison.having("fixed"):
        found.append(f"{plural(len(fixed), 'fixture')} fixed")
    if errors := sum(each.error is not None for each in comparison.cases):
        found.append(f"{errors:,} could not be compared")
    return f"{', '.join(found) or 'No fixture was shown to have broken or been fixed'}. {_SUITE[comparison.change]}."


def _screening(comparison: Comparison) -> str | None:
    pairs = [list(map(tally_of, each.screened)) for each in comparison.cases if each.screened]
    pairs = [pair for pair in pairs if all(tally.trials for tally in pair)]
    if not pairs:
        return None
    before, after = [sum(pair[side].rate for pair in pairs) / len(pairs) for side in (0, 1)]
    rates = f"{float(before):.0%} → {float(after):.0%}"
    return f"Pass rate in the screening trials of {plural(len(pairs), 'fixture')}: {rates}."


def _notes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """All but the causes: each as our own words, and then outside text."""
    by_error: defaultdict[str, list[str]] = defaultdict(list)
    for each in comparison.cases:
        if each.error:
            by_error[each.error].append(each.listed.key)
    for error, keys in list(by_error.items())[:_MOST_CAUSES]:
        yield f"{len(keys):,} with an error", f"{names(keys)}: {clip(error, 600)}"
    if unclear := [each for each in comparison.having("unclear") if each.flip and not each.error]:
        yield f"{len(unclear):,} flipped, but further trials cannot tell", _with_counts(unclear)
    if flaky := comparison.having("flaky"):
        yield f"{len(flaky):,} flaky on both sides", _with_counts(flaky)
    if new := [each.listed.key for each in comparison.cases if each.is_new]:
        yield f"{len(new):,} in a suite that one side lacks", names(new)
    if comparison.skipped:
        yield f"{len(comparison.skipped):,} skipped", names(comparison.skipped)
    if untouched := [each.listed.key for each in comparison.cases if each.has_one_agent]:
        yield f"{len(untouched):,} with the same agent on both sides", names(untouched)


def _closing(comparison: Comparison) -> Iterator[str]:
    if screening := _screening(comparison):
        yield screening
    if same := [each for each in comparison.having("same") if not each.has_one_agent]:
        line = f"{len(same):,} did not flip."
        if any(result.usage.has_calls for each in same for result in each.screened):
            line += " A fixture that now fails only sometimes can be among them: `--trials` screens with more."
        yield line
    yield f"{plural(comparison.conversations, 'conversation')} · {comparison.usage.describe()}"


def _remarks(comparison: Comparison) -> Iterator[Block]:
    for words, outside in _notes(comparison):
        yield Item([Own(f"{words}: "), outside], "yellow", indent=0)
    for line in _closing(comparison):
        yield Item(Own(line), indent=0)


def for_terminal(comparison: Comparison) -> Iterator[Block]:
    """The verdict comes last, where it stays in view."""
    by_key = {each.listed.key: each for each in comparison.cases}
    yield Paragraph(f"{comparison.base.name} → {comparison.head.name}")
    for group, _ in _causes(comparison):
        yield Heading(f"{group.label}: {group.summary}", "green" if group.change == "fixed" else "red")
        for key, cause in group.causes.items():
            yield Item(f"{key}  {_counts(by_key[key])}  {clip(cause.where_and_what, 200)}")
    yield from _remarks(comparison)
    yield Paragraph(Own(_verdict(comparison)), _COLOURS.get(exit_status(comparison)))


def for_pull_request(comparison: Comparison) -> Iterator[Block]:
    """The verdict, then each cause."""
    by_key = {each.listed.key: each for each in comparison.cases}
    yield Heading(Own(f"Evals: {_verdict(comparison)}"), level=2)
    yield Paragraph([Own("From "), comparison.base.name, Own(" to "), comparison.head.name, Own(".")])
    yield from _remarks(comparison)
    settings = Settings(model=comparison.head.model)
    for position, (group, example) in enumerate(_causes(comparison)):
        yield cause_heading(group)
        counts = _with_counts([by_key[key] for key in group.members])
        yield Paragraph([Own("Trials passed, head against base: "), counts])
        if position < _MOST_CAUSES:
            yield from describe_cause(group, example, by_key[example.key].listed.file.root, settings)


def in_sentences(comparison: Comparison) -> list[str]:
    """The verdict, and then what it rests on."""
    return [_verdict(comparison), *_closing(comparison)]


def json_report(comparison: Comparison) -> Json:
    fixtures = []
    for each in comparison.cases:
        entry = {"id": each.listed.key, "change": each.change, "base": each.base._asdict(), "head": each.head._asdict()}
        if each.error:
            entry["error"] = each.error
        fixtures.append(entry)
    calls = {"live": comparison.usage.live, "replayed": comparison.usage.replayed}
    return {"version": _VERSION, "change": comparison.change, "modelCalls": calls, "fixtures": fixtures}


def exit_status(comparison: Comparison) -> int:
    if any(each.error for each in comparison.cases):
        return 2
    if comparison.change == "worse" or comparison.having("broke"):
        return 1
    return 0
