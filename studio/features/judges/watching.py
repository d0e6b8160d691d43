"""Judges beside a session that watches. Without labels it does nothing, and imports the rest only when asked."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from studio.domain.case_ids import FixtureFile
from studio.domain.check_traits import traits_of
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.editing.drafts import Draft
from studio.loading.discovery import LABELS, labels_path
from studio.session.current import current_result, load_case
from studio.session.scheduler import Batch
from studio.session.session import Session

if TYPE_CHECKING:
    from studio.features.judges.findings import Findings, JudgeAudit
    from studio.features.judges.rejudging import Rejudging


class Judges:
    """`on_judged` hears of each round over the labels, with the judges that there is news of."""

    def __init__(self, session: Session, on_judged: Callable[[list["JudgeAudit"]], None]) -> None:
        self._session = session
        self._on_judged = on_judged
        self._rounds = session.background()
        self._second_opinions = session.background()
        self._saved: set[FixtureFile] = set()
        """The fixtures that have run since their labels were last judged."""
        self._second: str | None = None
        self._draw: int | None = None

    @cached_property
    def _rejudging(self) -> "Rejudging":
        from studio.features.judges.rejudging import Rejudging

        return Rejudging(self._session)

    def follow(self, batch: Batch) -> None:
        """The labels are judged beside the batch, so that their answer does not wait for the whole suite."""
        files = {self._session.cases[key].file for key in batch.remaining}
        labelled = {suite for suite in {file.suite for file in files} if os.path.isdir(os.path.join(suite, LABELS))}
        if labelled:
            self._saved |= {file for file in files if file.suite in labelled}
            self._rounds.stop()
            self._rounds.start(self._judge_again())

    async def _judge_again(self) -> None:
        suites = {file.suite for file in self._saved}
        files = [file for file in self._session.fixtures.values() if file.suite in suites]
        news = await self._rejudging.run(files, self._saved)
        self._saved = set()
        self._on_judged(news)

    @property
    def is_busy(self) -> bool:
        return self._rounds.is_busy or self._second_opinions.is_busy

    def stop(self) -> None:
        self._saved = set()
        self._rounds.stop()
        self._second_opinions.stop()

    async def label(
        self, key: str, thread_id: str, position: int, verdict: Literal["pass", "fail"], note: str | None
    ) -> Draft:
        """`thread_id` names the trial on screen, so that a result that has just come in is never labelled unseen."""
        from studio.features.judges.labelling import draft_label

        case = await load_case(self._session, key)
        trial = next((each for each in current_result(self._session, key).trials if each.thread_id == thread_id), None)
        if trial is None:
            raise StudioError("It has run again meanwhile, so nothing was labelled.")
        return draft_label(self._session, case, trial, case.checks[position], verdict, note)

    def _has_a_judge(self, key: str) -> bool:
        result = self._session.results.get(key)
        checks = (check for trial in result.trials for check in trial.checks) if result else ()
        return any(traits_of(check.name).is_judged for check in checks)

    async def audit(self, keys: list[str], may_call: bool = False) -> "Findings | None":
        """Of these cases. Only with `may_call` does it call a model, and then only the second judge."""
        session = self._session
        cases = [session.cases[key] for key in keys if key in session.cases]
        judged = {case.file for case in cases if self._has_a_judge(case.key)}
        files = dict.fromkeys(case.file for case in cases)
        wanted = [file for file in files if file in judged or os.path.isfile(labels_path(file))]
        if not wanted:
            return None
        from studio.features.judges.auditing import JudgeAuditor
        from studio.features.judges.labelled import load_labels
        from studio.features.judges.opinions import replay

        loaded = await load_labels(session, wanted, only_labelled=False)
        await replay(session, loaded.questions)
        auditor = JudgeAuditor(session, loaded)
        await auditor.take_results(
            {key: session.results[key] for key in (session.results.keys() & keys) - session.stale}
        )
        if self._second:
            await auditor.ask_second(self._second, may_call=may_call)
        for judge in auditor.judges.values():
            judge.audit.was = self._rejudging.was(judge.tests)
        return auditor.findings(self._draw)

    async def ask_second(self, keys: list[str], model: str) -> str:
        """Its stored opinions count in every audit from now on. Gives a sentence on how it went."""
        for root in {file.root for file in self._session.fixtures.values()}:
            self._session.loader.project(root).split_model(model)
        self._second = model
        self._draw = None
        findings = await self._second_opinions.result_of(self.audit(keys, may_call=True), "It was stopped.")
        if findings and findings.errors:
            raise StudioError(findings.errors[-1])
        return f"With the opinions of {model}, {plural(findings.disputed if findings else 0, 'score')} to label first."

    async def draw(self, size: int) -> None:
        """With 0, audits offer the most doubtful conversations again."""
        self._draw = size
