"""A comparison for the terminal, for a pull request and as JSON."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.values import Json
from studio.features.compare.comparison import Compared, Comparison
from studio.features.compare.old_versions import Finding, OldVersion
from studio.reports.blocks import Block, Colour, Heading, Item, Own, Paragraph, TableBlock
from studio.reports.handoff import cause_heading, describe_cause
from studio.reports.summary import names
from studio.reports.triage import Group, group_by_cause, triage

_VERSION = 1
_MOST_CAUSES = 20
_MOST_NAMES = 10
_MOST_ROWS = 50
_COLUMNS = ("fixtures", "what was changed", "the old version on the head (passes, head against base)")
_DOUBTS: dict[Finding, str] = {
    "failing": "changed, and the old version fails on both sides",
    "unclear": "changed, and further trials cannot tell whether the old version broke",
    "flaky": "changed, and the old version is flaky on both sides",
}
_ADVICE = (
    "Restore these fixtures and mend the agent. "
    "If the agent is meant to behave otherwise now, a reviewer can accept them with `--allow-rewritten PATTERN`."
)
_COLOURS: dict[int, Colour] = {1: "red", 2: "magenta"}
"""By exit status."""
_SUITE = {
    "better": "The suite is better",
    "worse": "The suite is worse",
    "unclear": "Cannot tell from these fixtures whether the agent is better or worse in general",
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
        if each.old:
            continue
        base, head = each.screened
        key = each.listed.key
        examples[key] = _telling(head, each.change == "fixed")
        triages[key] = triage(examples[key], _telling(base, each.change == "broke"), comparison.base.name)
    return [(group, examples[next(iter(group.members))]) for group in group_by_cause(triages.items())]


def _counts(compared: Compared) -> str:
    return f"{compared.head} against {compared.base}"


def _with_counts(cases: list[Compared]) -> str:
    return names([f"{each.listed.key} ({_counts(each)})" for each in cases], _MOST_NAMES)


def _doubtful(comparison: Comparison) -> list[OldVersion]:
    """Those that fail on the head at least sometimes, but were not shown to have passed more often on the base."""
    return [each for finding in _DOUBTS for each in comparison.found(finding)]


def _about_old_versions(comparison: Comparison) -> Iterator[str]:
    if rewritten := comparison.found("rewritten"):
        allowed = sum(each.is_allowed for each in rewritten)
        yield f"{plural(len(rewritten), 'fixture')} rewritten" + (f" ({allowed:,} allowed)" if allowed else "")
    if untried := sum(each.error is not None for each in comparison.old_versions):
        yield f"{plural(untried, 'old version')} could not be tried"


def _sections(comparison: Comparison) -> Iterator[tuple[str, Colour, list[OldVersion]]]:
    """The old versions that a reader must see, under their headings."""
    rewritten = comparison.found("rewritten")
    untried = [each for each in comparison.old_versions if each.error]
    sections: list[tuple[str, Colour, list[OldVersion]]] = [
        ("rewritten, which hides a failure", "red", [each for each in rewritten if not each.is_allowed]),
        ("rewritten, and allowed", "yellow", [each for each in rewritten if each.is_allowed]),
        ("changed, and broken in the old version too", "red", comparison.found("broke")),
        ("changed, and the old version could not be tried", "magenta", untried),
    ]
    sections += [(words, "yellow", comparison.found(finding)) for finding, words in _DOUBTS.items()]
    for words, colour, members in sections:
        if members:
            yield f"{len(members):,} {words}", colour, members


def _rows(members: list[OldVersion]) -> list[tuple[str, str, str]]:
    """The fixtures, what was changed in them, and what their old version says. Those that agree share a row."""
    alike = defaultdict(list)
    for old in members:
        counts = f" ({old.head} against {old.base})" if old.base.trials else ""
        alike["; ".join(old.edits[:_MOST_NAMES]), clip(old.error or old.caught, 300) + counts].append(old.key)
    rows = [(names(keys, _MOST_NAMES), edits, caught) for (edits, caught), keys in alike.items()]
    if left_out := [key for keys in list(alike.values())[_MOST_ROWS:] for key in keys]:
        rows[_MOST_ROWS:] = [(names(left_out, _MOST_NAMES), "see --json", "see --json")]
    return rows


def _what_to_do(comparison: Comparison) -> Iterator[Block]:
    if any(not each.is_allowed and (each.error or each.finding == "rewritten") for each in comparison.old_versions):
        yield Paragraph(Own(_ADVICE))


def _verdict(comparison: Comparison) -> str:
    """One or two sentences, free of outside text."""
    verdict = _about_agents(comparison)
    if to_review := len(comparison.factories) + len(comparison.replies) + len(_doubtful(comparison)):
        verdict += f" {plural(to_review, 'change')} to review."
    return verdict


def _about_agents(comparison: Comparison) -> str:
    found = list(_about_old_versions(comparison))
    if not found and not comparison.cases:
        return "Every fixture is skipped, so nothing was compared."
    if not found and all(each.has_one_agent for each in comparison.cases):
        return "Both sides are the same agent, so there is nothing to compare."
    if broke := comparison.having("broke"):
        found.append(f"{plural(len(broke), 'fixture')} broke")
    if fixed := comparison.having("fixed"):
        found.append(f"{plural(len(fixed), 'fixture')} fixed")
    if errors := sum(each.error is not None for each in comparison.cases):
        found.append(f"{errors:,} could not be compared")
    return f"{', '.join(found) or 'No fixture was shown to have broken or been fixed'}. {_SUITE[comparison.change]}."


def _screening(comparison: Comparison) -> str | None:
    pairs = [(base, head) for _, base, head in comparison.screened if base.trials and head.trials]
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
    if comparison.factories:
        yield (
            "To review, a changed factory or target, which may test another agent",
            names(comparison.factories, _MOST_NAMES),
        )
    if comparison.replies:
        yield (
            "To review, exported replies that changed while their requests did not",
            names(comparison.replies, _MOST_NAMES),
        )
    if harmless := [each.key for each in comparison.found("harmless")]:
        yield f"{len(harmless):,} changed or removed, with no failure hidden", names(harmless)
    if unclear := [each for each in comparison.having("unclear") if each.flip and not each.error]:
        yield f"{len(unclear):,} flipped, but further trials cannot tell", _with_counts(unclear)
    if flaky := [each for each in comparison.having("flaky") if not each.old]:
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
    for heading, colour, members in _sections(comparison):
        yield Heading(heading, colour)
        for keys, edits, caught in _rows(members):
            yield Item(f"{keys}  {edits}")
            yield Item(f"old version: {caught}", indent=8)
    yield from _what_to_do(comparison)
    yield from _remarks(comparison)
    yield Paragraph(Own(_verdict(comparison)), _COLOURS.get(exit_status(comparison)))


def for_pull_request(comparison: Comparison) -> Iterator[Block]:
    """The verdict, then each cause."""
    by_key = {each.listed.key: each for each in comparison.cases}
    yield Heading(Own(f"Evals: {_verdict(comparison)}"), level=2)
    yield Paragraph([Own("From "), comparison.base.name, Own(" to "), comparison.head.name, Own(".")])
    yield from _remarks(comparison)
    for heading, _, members in _sections(comparison):
        yield Heading(Own(heading))
        yield TableBlock(_COLUMNS, [list(row) for row in _rows(members)])
    yield from _what_to_do(comparison)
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


def _entry(key: str, change: str, counted: Compared | OldVersion, error: str | None) -> Json:
    entry = {"id": key, "change": change, "base": counted.base._asdict(), "head": counted.head._asdict()}
    return entry | {"error": error} if error else entry


def _old_entry(old: OldVersion) -> Json:
    entry = _entry(old.key, old.finding, old, old.error)
    return entry | {"edits": old.edits, "caught": old.caught, "allowed": old.is_allowed}


def json_report(comparison: Comparison) -> Json:
    fixtures = []
    for each in comparison.cases:
        error = each.error or (each.old.error if each.old else None)
        fixtures.append(_entry(each.listed.key, each.change, each, error))
    for old in comparison.old_versions:
        if old.successor != old.key and (old.error or old.finding == "rewritten"):
            fixtures.append(_entry(old.key, old.finding, old, old.error))
    calls = {"live": comparison.usage.live, "replayed": comparison.usage.replayed}
    report = {"version": _VERSION, "change": comparison.change, "modelCalls": calls, "fixtures": fixtures}
    since_the_base = {
        "oldVersions": list(map(_old_entry, comparison.old_versions)),
        "changedFactories": comparison.factories,
        "changedReplies": comparison.replies,
    }
    return report | {key: listed for key, listed in since_the_base.items() if listed}


def exit_status(comparison: Comparison) -> int:
    held = [each for each in comparison.old_versions if not each.is_allowed]
    if any(each.error for each in comparison.cases) or any(each.error for each in held):
        return 2
    if comparison.change == "worse" or comparison.having("broke") or any(each.finding == "rewritten" for each in held):
        return 1
    return 0
