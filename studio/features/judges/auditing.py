"""Audits each judge: its errors on the labels, and the conversations that are most worth a label."""

import asyncio
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from studio.checks.judges import Judged, entries_of
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck
from studio.domain.events import turns_of
from studio.domain.labels import conversation_id
from studio.domain.problems import Invalid, Problem, StudioError
from studio.domain.results import CheckResult, FixtureResult, Trial
from studio.domain.text import plural
from studio.features.judges.findings import Doubt, Draw, Findings, JudgeAudit
from studio.features.judges.labelled import JudgeId, LabelTest, Loaded, audit_of, errors_in, subject_of
from studio.features.judges.opinions import Question, ask_the_rest, recording_of, replay
from studio.loading.fixtures import SkippedCase
from studio.loading.routes import route_to
from studio.session.fingerprints import digest_value
from studio.session.session import Session


@dataclass(slots=True, eq=False)
class _Score:
    """One judge's check of one stored conversation."""

    case: Case
    placed: PlacedCheck
    position: int
    trial: Trial
    result: CheckResult | None
    """None if the check has been edited since the run."""
    subject: Hashable
    trials: list["_Score"] = field(repr=False)
    """The same check in every trial of the case, this one too."""
    second: Question | None = None

    def signs(self) -> Iterator[tuple[int, str]]:
        """What speaks against it, each with a weight."""
        if self.result is None:
            return
        passed = self.result.judge_passed
        if self.second and self.second.opinion and self.second.opinion.passed != passed:
            yield 4, f"{self.second.route.label} {'fails' if passed else 'passes'} it"
        opposed = [each for each in self.trials if each.result and each.result.judge_passed != passed]
        if any(each.subject == self.subject for each in opposed):
            yield 4, "it judged the same conversation otherwise in another trial"
        elif opposed:
            yield 1, f"another trial {'fails' if passed else 'passes'}"
        turn = self.placed.turn
        others = [each for each in self.trial.checks if each is not self.result and turn in (None, each.turn)]
        if passed and not all(each.passed for each in others):
            yield 2, "another check fails"
        elif not passed and others and all(each.passed for each in others):
            yield 2, "every other check passes"

    def priority(self) -> tuple[int, float]:
        """Among equals, the score that the judge was least sure of comes first."""
        hedging = -abs(self.result.score - 0.5) if self.result else -1
        return sum(weight for weight, _ in self.signs()), hedging

    def doubt(self, *, is_drawn: bool = False) -> Doubt:
        """A conversation that was drawn is shown without hints, which would sway its label."""
        why = [] if self.placed.turn is None else [f"turn {self.placed.turn + 1}"]
        if self.result and not is_drawn:
            why.append(f"the judge {'passes' if self.result.judge_passed else 'fails'} it at {self.result.score:.2f}")
            why += [sign for _, sign in self.signs()]
        judges = [placed for placed in self.case.checks if isinstance(placed.check, Judged)]
        options = ["--check", str(judges.index(self.placed) + 1)] if len(judges) > 1 else []
        if len(self.trials) > 1:
            options += ["--trial", str(self.trial.index + 1)]
        return Doubt(self.case.id.key, self.trial.index, self.position, ", ".join(why), self.priority(), options)


def _scores_of(case: Case, position: int, result: FixtureResult) -> list[_Score]:
    placed = case.checks[position]
    scores: list[_Score] = []
    for trial in result.trials:
        turns = turns_of(trial.events)
        if trial.verdict == "error" or (placed.turn or 0) >= len(turns):
            continue
        in_place = trial.checks[position : position + 1]
        check = next((each for each in in_place if (each.label, each.turn) == (placed.check.label, placed.turn)), None)
        subject = subject_of(case, placed, conversation_id(entries_of(turns)), placed.turn)
        scores.append(_Score(case, placed, position, trial, check, subject, scores))
    return scores


@dataclass
class _Judge:
    audit: JudgeAudit
    tests: list[LabelTest]
    firsts: list[_Score] = field(default_factory=list)
    """Of each place where it stands in each case, the first trial's score."""

    def unlabelled(self) -> list[_Score]:
        """One label on a place is enough, whichever trial it is on."""
        labelled = {test.subject for test in self.tests}
        places = [first.trials for first in self.firsts if labelled.isdisjoint(each.subject for each in first.trials)]
        return [score for trials in places for score in trials]

    def offer_the_doubtful(self) -> None:
        by_place: dict[tuple[str, int], _Score] = {}
        for score in sorted(self.unlabelled(), key=_Score.priority, reverse=True):
            by_place.setdefault((score.case.id.key, score.position), score)
        self.audit.next = [score.doubt() for score in by_place.values()]

    def offer_a_draw(self, size: int) -> None:
        """It goes by a hash of each case's key, so it is the same each time, and blind to scores and to labels."""
        drawn = sorted(self.firsts, key=lambda score: digest_value([score.case.id.key, score.placed.turn]))[:size]
        tests = {test.subject: test for test in self.tests}
        judged = [test for score in drawn if (test := tests.get(score.subject)) and test.question.opinion]
        self.audit.draw = Draw(len(drawn), errors_in(judged) if drawn and len(judged) == len(drawn) else None)
        self.audit.next = [score.doubt(is_drawn=True) for score in drawn if score.subject not in tests]
        self.audit.unrun = []


class JudgeAuditor:
    """For labels that have been judged already."""

    def __init__(self, session: Session, loaded: Loaded) -> None:
        self._session = session
        self._loaded = loaded
        self._errors = list(loaded.errors)
        self.judges: dict[JudgeId, _Judge] = {}
        for judge, tests in loaded.tests.items():
            self.judges[judge] = _Judge(audit_of(judge, tests[0].question.placed.source, tests), tests)

    async def take_results(self, results: Mapping[str, FixtureResult]) -> None:
        """They are the latest of each case, by its key."""
        labelled = {(test.judge, test.question.case.id.name) for each in self.judges.values() for test in each.tests}
        for case in self._loaded.cases:
            for position, placed in enumerate(case.checks):
                if not isinstance(placed.check, Judged) or isinstance(case, SkippedCase):
                    continue
                name = JudgeId.of(case, placed)
                if name not in self.judges:
                    self.judges[name] = _Judge(audit_of(name, placed.source, []), [])
                if case.id.key in results:
                    self.judges[name].firsts += _scores_of(case, position, results[case.id.key])[:1]
                elif (name, case.id.name) not in labelled:
                    self.judges[name].audit.unrun.append(case.id.key)
            await asyncio.sleep(0)

    def _second_questions(self, model: str) -> list[Question]:
        questions = []
        for score in (score for judge in self.judges.values() for score in judge.unlabelled() if score.result):
            try:
                route = route_to(model, self._session.loader.project(score.case.file.root))
            except Invalid as error:
                raise StudioError(f"The second judge: {error}") from None
            try:
                recording = recording_of(self._session, score.case, score.placed, score.trial)
            except StudioError as error:
                self._errors += error.problems
                continue
            score.second = Question(score.case, score.placed, route, recording, score.trial.index)
            questions.append(score.second)
        return questions

    async def ask_second(self, model: str, *, may_call: bool, fresh: bool = False) -> None:
        """About every unlabelled conversation. Raises StudioError for what is no model."""
        questions = self._second_questions(model)
        if not fresh:
            await replay(self._session, questions)
        if may_call:
            await ask_the_rest(self._session, questions, "the unlabelled conversations", fresh=fresh)
            self._spare_from_pruning(questions)
        if missing := [question.error for question in questions if question.opinion is None]:
            why = f": {missing[0]}" if may_call else ""
            self._errors.append(Problem(f"{plural(len(missing), 'conversation')} without a second opinion{why}"))

    def _spare_from_pruning(self, questions: list[Question]) -> None:
        by_root: dict[str, dict[str, FixtureResult]] = {}
        for question in questions:
            case = question.case
            spared = FixtureResult(f"{case.id.key} (second opinion)", "", case.source.file, "passed")
            spared = by_root.setdefault(case.file.root, {}).setdefault(case.id.key, spared)
            spared.trials.append(Trial(question.trial, "", "", question.events))
        for root, results in by_root.items():
            self._session.workspaces[root].uses.save(results.values())

    def findings(self, draw: int | None) -> Findings:
        for judge in self.judges.values():
            if draw:
                judge.offer_a_draw(draw)
            else:
                judge.offer_the_doubtful()
        audits = sorted((judge.audit for judge in self.judges.values()), key=lambda audit: (audit.suite, audit.name))
        return self._session.redacted(Findings(audits, self._errors, self._loaded.warnings))
