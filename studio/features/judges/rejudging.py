"""Judges the labelled conversations again, and remembers how each judge did before it was changed."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from studio.domain.case_ids import FixtureFile
from studio.domain.events import ModelCall
from studio.features.judges.findings import Errors, JudgeAudit
from studio.features.judges.labelled import JudgeId, LabelTest, audit_of, load_labels
from studio.features.judges.opinions import ask_the_rest, replay
from studio.session.session import Session
from studio.store.uses import reply_keys

LABELLED = "the labelled conversations"


class _Judgement(NamedTuple):
    judge: Hashable
    """All that decided it, beside the conversation."""
    passed: bool


def _label_id(test: LabelTest) -> Hashable:
    """It stays the same through an edit of the judge."""
    label = test.label
    return test.source.file, label.conversation_id, label.check, label.rubric, label.turn, label.verdict


def _judge_today(test: LabelTest) -> Hashable:
    placed = test.question.placed
    return repr(placed.check), test.question.route.label, placed.minimum, placed.maximum


async def add_calls_of_labels(session: Session) -> None:
    """Adds the stored replies about each fixture's labels to its results, so that an export or a pruning sees them."""
    loaded = await load_labels(session, session.fixtures.values(), only_labelled=True)
    await replay(session, loaded.questions)
    for question in loaded.questions:
        result = session.results.get(question.case.id.key)
        if question.opinion and result and result.trials:
            used = reply_keys(result)
            calls = [
                each for each in question.events if isinstance(each, ModelCall) and each.stored_keys[0] not in used
            ]
            result.trials[0].events += calls


class Rejudging:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: dict[Hashable, _Judgement] = {}
        self._was: dict[JudgeId, tuple[set[Hashable], Errors]] = {}
        """With the labels that were counted."""

    def was(self, judge: JudgeId, tests: list[LabelTest]) -> Errors | None:
        labels, errors = self._was.get(judge, (None, None))
        is_comparable = labels == set(map(_label_id, tests)) and all(test.question.opinion for test in tests)
        return errors if is_comparable else None

    async def run(self, files: list[FixtureFile], saved: Collection[FixtureFile]) -> list[JudgeAudit]:
        """Gives the judges that have changed, or were asked. Only the labels of `saved` may cost a call."""
        loaded = await load_labels(self._session, files, only_labelled=True)
        await replay(self._session, loaded.questions)
        asked = {each for each in loaded.questions if each.opinion is None and each.case.file in saved}
        if not await ask_the_rest(self._session, [each for each in loaded.questions if each in asked], LABELLED):
            asked = set()
        news = []
        last = dict(self._last)
        for judge, tests in loaded.tests.items():
            if self._note(judge, tests, last) or any(test.question in asked for test in tests):
                news.append(audit_of(judge, tests[0].question.placed.source, tests))
                news[-1].was = self.was(judge, tests)
        return self._session.redacted(news)

    def _note(self, judge: JudgeId, tests: list[LabelTest], last: dict[Hashable, _Judgement]) -> bool:
        """Says whether the judge has changed since it last judged all its labels."""
        before = [(test, last[_label_id(test)]) for test in tests if _label_id(test) in last]
        has_changed = any(judgement.judge != _judge_today(test) for test, judgement in before)
        opinions = [(test, test.question.opinion) for test in tests if test.question.opinion]
        if len(opinions) < len(tests):
            return has_changed
        if has_changed:
            errors = Errors.among((test.should_pass, judgement.passed) for test, judgement in before)
            self._was[judge] = {_label_id(test) for test, _ in before}, errors
        self._last |= {_label_id(test): _Judgement(_judge_today(test), opinion.passed) for test, opinion in opinions}
        return has_changed
