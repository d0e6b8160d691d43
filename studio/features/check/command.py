"""`studio check`."""

from collections import defaultdict

from studio.domain.case import BrokenFixture, Case, outcomes_by_id
from studio.domain.case_ids import DEFAULT_VARIANT, CaseId
from studio.domain.problems import Problem
from studio.domain.settings import Settings
from studio.domain.suite import Suite
from studio.domain.text import plural
from studio.loading.discovery import nothing_selected
from studio.loading.fixtures import SkippedCase
from studio.loading.variants import declared_variants
from studio.models.spending import RunState
from studio.reports.terminal import Printer
from studio.session.case_runner import Job
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped


async def _target_problems(session: Session, cases: list[Case]) -> dict[CaseId, list[Problem]]:
    """A TypeScript agent's tools have schemas of their own, which show once it has started."""
    by_suite: defaultdict[Suite, list[Case]] = defaultdict(list)
    for case in cases:
        if case.suite.export and not isinstance(case, SkippedCase):
            by_suite[case.suite].append(case)
    problems: dict[CaseId, list[Problem]] = {}
    for suite, its_cases in by_suite.items():
        workspace = session.workspaces[suite.project.root]
        job = Job(its_cases[0], workspace, RunState(offline=True), 1, False, lambda events: None, lambda: None)
        problems |= await session.runner.look_at_target(job, its_cases)
    return problems


async def _load_selected(session: Session) -> list[list[Case] | BrokenFixture]:
    selected = []
    for file in session.fixtures.values():
        loaded = await session.loader.load(file)
        outcomes = outcomes_by_id(file.id, loaded)
        if any(session.is_selected(each.key, outcome.tags) for each, outcome in outcomes.items()):
            selected.append(loaded)
    return selected


async def _check(session: Session) -> int:
    printer = Printer()
    session.discover()
    if not session.settings.variants:
        declared = declared_variants(session.fixtures.values())
        if declared:
            session.loader.variants = [DEFAULT_VARIANT, *declared]
    printed: set[str] = set()
    broken = 0
    try:
        selected = await _load_selected(session)
        checked = len(selected)
        found = await _target_problems(session, [case for each in selected if isinstance(each, list) for case in each])
        for loaded in selected:
            if isinstance(loaded, BrokenFixture):
                problems = loaded.problems
                warnings = []
            else:
                problems = [problem for case in loaded for problem in found.get(case.id, ())]
                warnings = [f"{case.source.file}: warning: {warning}" for case in loaded for warning in case.warnings]
            broken += bool(problems)
            for text in map(str, problems or warnings):
                line = session.redacted(text)
                if line not in printed:
                    printed.add(line)
                    printer.say(line, "red" if problems else "yellow")
        for warning in session.rows.new_warnings():
            printer.say(warning, "yellow")
    finally:
        await session.close()
    if not checked:
        raise nothing_selected(session.settings)
    if broken:
        printer.say(f"{plural(checked, 'fixture')} checked, {broken} with errors", "red")
        return 2
    printer.say(f"{plural(checked, 'fixture')} checked, none with errors", "green")
    return 0


def check_files(settings: Settings) -> int:
    """Loads the selected fixtures, prints each error and warning once, and returns the exit status."""
    return run_until_stopped(_check(Session(settings, Listener())))
