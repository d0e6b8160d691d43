"""Judges the labelled conversations again, and remembers how each judge did before it was changed."""

from collections.abc import Collection, Hashable

from studio.domain.case_ids import FixtureFile
from studio.domain.events import ModelCall
from studio.features.judges.findings import Errors, JudgeAudit
from studio.features.judges.labelled import LabelTest, audit_of, load_labels
from studio.features.judges.opinions import ask_the_rest, replay
from studio.session.session import Session
from studio.store.uses import reply_keys

LABELLED = "the labelled conversations"


def _label_id(test: LabelTest) -> Hashable:
    """It stays the same through an edit of the judge."""
    label = test.label
    return test.source.file, label.conversation_id, label.check, label.rubric, label.turn, test.twin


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
        self._judges: dict[Hashable, Hashable] = {}
        """By label, the judge that it last had."""
        self._passed: dict[Hashable, bool] = {}
        self._passed_before: dict[Hashable, bool] = {}
        """The same, as it was when the label's judge last changed."""

    def was(self, tests: list[LabelTest]) -> Errors | None:
        """On the labels that are judged now. None unless all of those were judged before too."""
        judged = [test for test in tests if test.question.opinion]
        if not all(_label_id(test) in self._passed_before for test in judged):
            return None
        return Errors.among((test.should_pass, self._passed_before[_label_id(test)]) for test in judged)

    async def run(self, files: list[FixtureFile], saved: Collection[FixtureFile]) -> list[JudgeAudit]:
        """Gives the judges that have changed, or were asked. Only the labels of `saved` may cost a call."""
        loaded = await load_labels(self._session, files, only_labelled=True)
        await replay(self._session, loaded.questions)
        asked = await ask_the_rest(
            self._session, [each for each in loaded.questions if each.case.file in saved], LABELLED
        )
        changed = [judge for judge, tests in loaded.tests.items() if any(map(self._has_another_judge, tests))]
        news = []
        for judge, tests in loaded.tests.items():
            self._note(tests, has_changed=judge in changed)
            if judge in changed or any(test.question in asked for test in tests):
                news.append(audit_of(judge, tests[0].question.placed.source, tests))
                news[-1].was = self.was(tests)
        return self._session.redacted(news)

    def _has_another_judge(self, test: LabelTest) -> bool:
        return self._judges.get(_label_id(test)) not in (None, _judge_today(test))

    def _note(self, tests: list[LabelTest], *, has_changed: bool) -> None:
        for test in tests:
            label = _label_id(test)
            self._judges[label] = _judge_today(test)
            if has_changed and label in self._passed:
                self._passed_before[label] = self._passed[label]
            if test.question.opinion:
                self._passed[label] = test.question.opinion.passed
