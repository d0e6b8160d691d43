"""Loads labels beside their fixtures, and finds the judge that each tests today."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from studio.checks.judges import Judged
from studio.checks.labels import judges_of, rubric_of, was_made_under
from studio.domain.case import Case, outcomes_by_id
from studio.domain.case_ids import CaseId, FixtureFile
from studio.domain.checks import PlacedCheck
from studio.domain.labels import Label
from studio.domain.problems import Problem, Source, StudioError
from studio.domain.values import Json, brief, pretty
from studio.features.judges.findings import Disagreement, Errors, JudgeAudit
from studio.features.judges.opinions import Question
from studio.loading.discovery import labels_path
from studio.loading.labels import read_labels
from studio.loading.loader import Loader
from studio.loading.rows import RowDocument
from studio.session.current import private_loader
from studio.session.session import Session


class JudgeId(NamedTuple):
    """Checks with one rubric are one judge, wherever in a suite they stand."""

    suite: str
    check: str
    rubric: str | None
    """As it is written, before a row fills it in."""
    model: str | None

    @classmethod
    def of(cls, case: Case, placed: PlacedCheck) -> "JudgeId":
        assert isinstance(placed.check, Judged)
        return cls(case.file.id.partition("/")[0], placed.check.key, _written_rubric(case, placed), placed.check.model)

    @property
    def name(self) -> str:
        return f"{self.check} {brief(self.rubric, 40)}" if self.rubric else self.check


def _written_rubric(case: Case, placed: PlacedCheck) -> str | None:
    if not isinstance(case.source, RowDocument) or placed.source.file != case.source.file:
        return rubric_of(placed)
    written: Json = case.source.template.data
    for key in (*placed.source.path, "rubric"):
        if isinstance(written, list):
            written = written[key] if isinstance(key, int) else None
        elif isinstance(written, dict):
            written = written.get(key)
    return written if isinstance(written, str) and rubric_of(placed) else rubric_of(placed)


@dataclass(slots=True)
class LabelTest:
    """One label, and what its judge says today."""

    label: Label
    name: str
    source: Source
    judge: JudgeId
    question: Question
    twin: int
    """Its place among the tests of its label. There are several where two models judge by one rubric."""

    @property
    def should_pass(self) -> bool:
        return self.label.verdict == "pass"

    @property
    def subject(self) -> Hashable:
        return subject_of(self.question.case, self.question.placed, self.label.conversation_id, self.label.turn_index)

    def disagreement(self) -> Disagreement | None:
        opinion = self.question.opinion
        if opinion is None or opinion.passed == self.should_pass:
            return None
        label = self.label
        turn = f"turn {label.turn} " if label.turn else ""
        note = f" ({label.note})" if label.note else ""
        return Disagreement(
            self.question.case.id.key,
            self.name,
            opinion.passed,
            f"{turn}labelled {label.verdict} by {label.by}{note}",
            f"the judge gives {opinion.score:.2f}: {opinion.reason}",
            pretty(label.conversation),
            self.source,
        )


def subject_of(case: Case, placed: PlacedCheck, conversation: Hashable, turn: int | None) -> Hashable:
    """What one label is a verdict on."""
    return case.file.id, placed.check.key, rubric_of(placed), turn, conversation


def errors_in(tests: Iterable[LabelTest]) -> Errors:
    return Errors.among((test.should_pass, opinion.passed) for test in tests if (opinion := test.question.opinion))


def audit_of(judge: JudgeId, source: Source, tests: list[LabelTest]) -> JudgeAudit:
    disagreements = list(filter(None, (test.disagreement() for test in tests)))
    disagreements.sort(key=lambda each: not each.is_miss)
    unjudged = [test.question.error for test in tests if test.question.opinion is None]
    return JudgeAudit(judge.suite, judge.name, source, len(tests), errors_in(tests), disagreements, unjudged)


def _own_case(label: Label, cases: list[Case], alike: list[Case]) -> Case | None:
    """Rows without ids change their numbers, so a row is known first by its opening, which those `alike` share."""
    same_rubric = [case for case in alike if any(was_made_under(label, placed) for placed in case.checks)]
    same_row = [case for case in same_rubric or alike or cases if case.id.row == label.row]
    return next(iter(same_row or same_rubric or alike), None)


@dataclass
class Loaded:
    cases: list[Case] = field(default_factory=list)
    tests: dict[JudgeId, list[LabelTest]] = field(default_factory=dict)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    @property
    def questions(self) -> list[Question]:
        return [test.question for tests in self.tests.values() for test in tests]


def _is_selected(case: Case, session: Session) -> bool:
    settings = session.settings
    return settings.selects_tags(case.tags) and (settings.keyword or "").lower() in case.id.name.lower()


def _tests_of(label: Label, source: Source, cases: list[Case], alike: list[Case]) -> list[LabelTest]:
    own = _own_case(label, cases, alike)
    case = own or cases[0]
    name = own.id.name if own else CaseId(case.file.id, label.row).name
    tests: list[LabelTest] = []
    for placed in judges_of(label, case.checks):
        judge = JudgeId.of(case, placed)
        if own or judge.rubric == rubric_of(placed):  # Another row's rubric says nothing of this conversation.
            question = Question(case, placed, case.suite.judges[judge.model], label.recording, label.trial - 1)
            tests.append(LabelTest(label, name, source, judge, question, len(tests)))
    return tests


async def cases_of(loader: Loader, file: FixtureFile, rows: set[str] | None) -> list[Case]:
    """Raises StudioError."""
    outcomes = outcomes_by_id(file.id, await loader.load(file, rows)).values()
    problems = [problem for each in outcomes if not isinstance(each, Case) for problem in each.problems]
    if problems:
        raise StudioError(*problems)
    return [each for each in outcomes if isinstance(each, Case)]


async def _labelled_cases(loader: Loader, file: FixtureFile, labels: list[Label]) -> list[Case]:
    """All of a large table would take seconds, so it is loaded only if a labelled row has moved or gone."""
    cases = await cases_of(loader, file, {label.row for label in labels if label.row is not None} or None)
    found = {(case.id.row, case.opening) for case in cases}
    if all((label.row, label.opening) in found for label in labels) and cases:
        return cases
    return await cases_of(loader, file, None)


async def _add(loaded: Loaded, session: Session, loader: Loader, file: FixtureFile, only_labelled: bool) -> None:
    """Raises StudioError."""
    session.loader.project(file.root)  # The session then knows which keys to redact.
    document, labels = read_labels(file)
    cases = await (_labelled_cases(loader, file, labels) if only_labelled else cases_of(loader, file, None))
    loaded.cases += [case for case in cases if _is_selected(case, session)]
    last: dict[Hashable, LabelTest] = {}
    by_opening: defaultdict[str | None, list[Case]] = defaultdict(list)
    for case in cases:
        by_opening[case.opening].append(case)
    for index, label in enumerate(labels):
        source = document.at_path("labels", index)
        tests = _tests_of(label, source, cases, by_opening[label.opening]) if cases else []
        last |= {(test.judge, test.subject): test for test in tests if _is_selected(test.question.case, session)}
        if not tests:
            message = "this label tests nothing, since its judge or its row is gone"
            loaded.warnings.append(document.problem(message, ("labels", index)))
    for test in last.values():
        loaded.tests.setdefault(test.judge, []).append(test)


async def load_labels(session: Session, files: Iterable[FixtureFile], *, only_labelled: bool) -> Loaded:
    loaded = Loaded()
    async with private_loader(session) as loader:
        for file in files:
            if only_labelled and not os.path.isfile(labels_path(file)):
                continue
            try:
                await _add(loaded, session, loader, file, only_labelled)
            except StudioError as error:
                loaded.errors += [problem for problem in error.problems if problem not in loaded.errors]
            await asyncio.sleep(0)
    return loaded
