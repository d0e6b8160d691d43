"""`studio label` and `studio audit --judges`. Both are about each case's latest result, which `studio show` prints."""

import os
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from studio.checks.judges import Judged
from studio.checks.labels import rubric_of
from studio.domain.case import Case
from studio.domain.case_ids import CaseId, split_key
from studio.domain.checks import PlacedCheck
from studio.domain.events import turns_of
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.values import composed
from studio.features.judges.auditing import JudgeAuditor
from studio.features.judges.findings import Findings
from studio.features.judges.labelled import JudgeId, cases_of, load_labels
from studio.features.judges.labelling import LabelVerdict, draft_label
from studio.features.judges.opinions import ask_the_rest, replay
from studio.features.judges.rejudging import LABELLED
from studio.features.judges.report import as_blocks, as_json
from studio.loading.discovery import (
    LABELS,
    PROJECT_FILE,
    discover,
    fixture_named,
    labels_path,
    nothing_selected,
    relative,
)
from studio.loading.files import digest_of
from studio.loading.fixtures import SkippedCase
from studio.reports.summary import names
from studio.reports.terminal import Printer, ReportFiles, notice, write_json
from studio.session.experiment import Experiment
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped, together


class _Shell(Listener):
    def __init__(self, printer: Printer) -> None:
        self._printer = printer

    def notice(self, text: str) -> None:
        notice(text)

    def working(self, text: str) -> None:
        self._printer.show_progress(lambda: text)


def _judges(case: Case) -> list[PlacedCheck]:
    return [placed for placed in case.checks if isinstance(placed.check, Judged)]


def _is_graded(result: FixtureResult, case: Case) -> bool:
    """A row without an id may have had its number from another."""
    trials = [trial for trial in result.trials if trial.verdict != "error"]
    return bool(trials) and case.opening in (None, composed(turns_of(trials[0].events)[0].input))


async def _latest_results(session: Session, cases: list[Case]) -> dict[str, FixtureResult]:
    """From history, or else from stored replies, as in a fresh clone. It calls no model."""
    experiment = Experiment(session)
    latest_in = cache(lambda root: session.workspaces[root].history.latest())
    results = {}

    async def find(case: Case) -> None:
        root = case.file.root
        result = session.workspaces[root].history.result(latest_in(root).get(case.id.key, 0))
        if not result or not _is_graded(result, case):
            result = await experiment.run(experiment.job(case, range(case.trials), replay_only=True))
        if _is_graded(result, case):
            results[case.id.key] = result

    await together(find(case) for case in cases if _judges(case) and not isinstance(case, SkippedCase))
    return results


def _orphans(session: Session) -> Iterator[Problem]:
    for suite, root in sorted({(file.suite, file.root) for file in session.fixtures.values()}):
        if paths := set(map(str, Path(suite, LABELS).rglob("*.y*ml"))):
            for path in sorted(paths - set(map(labels_path, discover([suite]).fixtures.values()))):
                yield Problem("these labels are not used. Name the file after their fixture", relative(path, root), 1)


def _edited_since(session: Session, results: dict[str, FixtureResult], cases: list[Case]) -> Iterator[Problem]:
    digest = cache(digest_of)
    edited = set()
    for case in cases:
        if result := results.get(case.id.key):
            agent = session.workspaces[case.file.root].history.agents.find(result.agent)
            digests = (agent.digests if agent else {}) | result.files
            for name in digests.keys() & {case.source.file, case.suite.source.file, PROJECT_FILE}:
                if digests[name] != digest(os.path.join(case.file.root, name)):
                    edited.add(name)
    if edited:
        yield Problem(f"what to label next rests on scores from before an edit of {names(sorted(edited))}. Run again")


async def _audit(session: Session, second: str | None, draw: int | None) -> Findings:
    fresh = session.settings.fresh
    try:
        session.discover()
        loaded = await load_labels(session, session.fixtures.values(), only_labelled=False)
        if not loaded.cases and not loaded.errors:
            raise nothing_selected(session.settings)
        loaded.warnings += _orphans(session)
        results = await _latest_results(session, loaded.cases)
        loaded.warnings += _edited_since(session, results, loaded.cases)
        if not fresh:
            await replay(session, loaded.questions)
        await ask_the_rest(session, loaded.questions, LABELLED, fresh=fresh)
        auditor = JudgeAuditor(session, loaded)
        await auditor.take_results(results)
        if second:
            await auditor.ask_second(second, may_call=True, fresh=fresh)
        return auditor.findings(draw)
    finally:
        await session.close()


def audit_judges(settings: Settings, second: str | None, draw: int | None, json_file: str | None) -> int:
    """Carries out `studio audit --judges`, and returns its exit status."""
    printer = ReportFiles(json_file).prepare()
    session = Session(settings, _Shell(printer))
    findings = run_until_stopped(_audit(session, second, draw))
    budget = session.consent.budget
    if json_file:
        write_json(json_file, as_json(findings, budget.usage))
    printer.show(as_blocks(findings, session.fixtures.values()))
    if budget.usage.live:
        printer.say(budget.usage.describe_briefly())
    return 2 if findings.errors or any(audit.unjudged for audit in findings.judges) else 0


def _title(placed: PlacedCheck) -> str:
    return placed.check.label if placed.turn is None else f"turn {placed.turn + 1} {placed.check.label}"


def _words_of(case: Case, placed: PlacedCheck) -> str:
    return "\n".join([_title(placed), JudgeId.of(case, placed).name, rubric_of(placed) or ""])


def _judge_named(case: Case, name: str | None) -> PlacedCheck:
    """By its number among the judges, by its label, or by a part of that or of its rubric."""
    judges = _judges(case)
    if not judges:
        reason = " A scorer of your own is none, even if it asks a model." if case.scorers else ""
        raise StudioError(f"{case.id.key} has no judge to label.{reason}")
    named = judges
    if name is not None:
        named = [each for number, each in enumerate(judges, 1) if name in (str(number), _title(each), rubric_of(each))]
        if not named and not name.isdecimal():
            named = [each for each in judges if name.lower() in _words_of(case, each).lower()]
    if len(named) != 1:
        listed = "".join(f"\n  {number}  {_title(each)}" for number, each in enumerate(judges, 1))
        raise StudioError(f"Name one judge of {case.id.key} with --check, by its number or its label:{listed}")
    return named[0]


def _trial_numbered(result: FixtureResult, number: int | None) -> Trial:
    if number and number > len(result.trials):
        raise StudioError(f"The latest result of {result.key} has {plural(len(result.trials), 'trial')}.")
    trial = result.trials[number - 1] if number else result.telling_trial
    if trial is None or trial.verdict == "error":
        raise StudioError(f"That trial of {result.key} ended in an error. Choose another with --trial.")
    return trial


async def _case_named(session: Session, name: str) -> Case:
    file = fixture_named(name, session.fixtures)
    row, variant = split_key("" if os.path.exists(name) else name.removeprefix(file.id))
    wanted = CaseId(file.id, row[1:-1] or None, variant)
    session.loader.variants = [variant] if variant else []
    history = session.workspaces[file.root].history
    result = history.last_graded(wanted.key)
    if result and (agent := history.agents.find(result.agent)):
        session.loader.use_model(agent.model)  # A fixture without a script may load only with it.
    cases = await cases_of(session.loader, file, {wanted.row} if wanted.row else None)
    if not cases:
        raise StudioError(f"{file.id} has no row `{wanted.row}`.")
    if cases[0].id != wanted:
        raise StudioError(f"Name one case of {file.id}, such as `{cases[0].id.key}`.")
    return cases[0]


async def _label(
    session: Session, name: str, verdict: LabelVerdict, check: str | None, trial_number: int | None, **about: str | None
) -> None:
    try:
        session.discover()
        case = await _case_named(session, name)
        placed = _judge_named(case, check)
        run = shlex.join(["studio", "run", os.path.relpath(case.file.path)])
        result = (await _latest_results(session, [case])).get(case.id.key)
        if result is None:
            raise StudioError(f"{case.id.key} has no judged conversation to label. `{run}` makes one.")
        trial = _trial_numbered(result, trial_number)
        draft = draft_label(session, case, trial, placed, verdict, **about)
        draft.save()
    finally:
        await session.close()
    printer = Printer()
    which = f", trial {trial.index + 1}" if len(result.trials) > 1 else ""
    turn = turns_of(trial.events)[-1 if placed.turn is None else placed.turn]
    printer.say(session.redacted(f"Labelled {verdict}: {_title(placed)} on {case.id.key}{which}"))
    printer.say(f"    The agent said: {clip(turn.output, 200)}")
    printer.say(f"Commit {next(iter(draft.edits))}. The label counts from the next `{run}`.")


def label_conversation(
    name: str, verdict: LabelVerdict, check: str | None, trial: int | None, note: str | None, by: str | None
) -> None:
    """Carries out `studio label`."""
    session = Session(Settings(paths=[name] if os.path.exists(name) else [], offline=True), _Shell(Printer()))
    run_until_stopped(_label(session, name, verdict, check, trial, note=note, by=by))
