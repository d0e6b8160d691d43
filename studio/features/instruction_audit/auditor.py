"""One audit of the instructions that some cases of a project run with."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from math import log
from typing import NamedTuple

from studio.domain.case import Case
from studio.domain.events import turns_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.suite import Suite
from studio.domain.text import plural
from studio.domain.values import as_text
from studio.features.instruction_audit.findings import AuditedLine, LineAudit, keep_audit
from studio.features.instruction_audit.runs import outcome_of, run_without, version_of, why_not_auditable
from studio.features.instruction_audit.search import Lines, Probed, Search
from studio.features.instruction_audit.sources import locate, words_of
from studio.features.instruction_audit.splitting import spans_of
from studio.loading.files import Dependent
from studio.session.current import load_file, private_loader
from studio.session.experiment import Experiment
from studio.session.session import Session
from studio.session.tasks import together

_STEM = 5
_LEFT_OUT = {
    "failing": "it does not pass with all the lines",
    "unsteady": "it passes and fails with no pattern, whichever lines it has",
}


class _LineId(NamedTuple):
    """A text that stands twice is one line, and so is that of a file which several suites share."""

    file: str | None
    """None for what an agent's own code sends."""
    text: str


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in words_of(text.replace("_", " "))}


def _stems_of_conversation(result: FixtureResult, trial: Trial) -> set[str]:
    texts = [result.description, *(check.label for check in trial.checks)]
    for turn in turns_of(trial.events):
        texts += [turn.input, turn.output, *(f"{call.name} {as_text(call.args)}" for call in turn.calls.values())]
    return _stems(" ".join(texts))


def _lines_of_file(suite: Suite) -> list[AuditedLine]:
    text = suite.instructions
    rows = text.split("\n")
    lines = []
    for span in spans_of(text):
        first = text.count("\n", 0, span.start)
        last = first + text.count("\n", span.start, span.end)
        held_by = [row.strip() for row in rows[first : last + 1]]
        lines.append(AuditedLine(span.text, suite.instructions_file, first + 1, held_by))
    return lines


class LineAuditor:
    """It starts from the session's results of these cases, which must be of one project."""

    def __init__(self, session: Session, keys: list[str], on_progress: Callable[[str], None]) -> None:
        self.experiment = Experiment(session)
        self._session = session
        self._results = {key: session.results[key] for key in keys}
        self._on_progress = on_progress
        self._cases: dict[str, Case] = {}
        self._numbers: dict[_LineId, int] = {}
        self._ids: list[_LineId] = []
        self._places: dict[tuple[_LineId, int | None], AuditedLine] = {}
        self._not_sent_again: set[int] = set()
        """Lines of an agent's own code that no later request had, since they hold the time or the like."""
        self._search = Search([], self._ask)
        suites = sorted({result.suite for result in self._results.values()})
        versions = {key: version_of(result) for key, result in self._results.items()}
        self._audit = LineAudit(session.cases[keys[0]].file.root, suites, [], versions)

    async def prepare(self) -> None:
        """Calls no model."""
        await self._load()
        usable = [key for key in self._results if key in self._cases and key not in self._audit.left_out]
        sent = await together(self._texts_of(self._cases[key]) for key in usable)
        lines_of = {}
        for key, texts in zip(usable, sent, strict=True):
            file = self._cases[key].suite.instructions_file
            if texts:
                lines_of[key] = [self._number(_LineId(file, text)) for text in texts]
            elif errors := self._results[key].errors:
                self._audit.errors[key] = str(errors[0])
            else:
                self._audit.left_out[key] = "its agent was not seen to send any instructions"
        self._not_sent_again = {number for number, each in enumerate(self._ids) if each.file is None}
        self._search = Search(self._fixtures(lines_of), self._ask)
        self.experiment.bill.may_stop_early = True
        self.experiment.expect(self._spread(self._search.most))

    def _spread(self, runs: int) -> dict[str, int]:
        """The conversations that are still to come, evenly by case."""
        keys = [each.key for each in self._search.fixtures]
        share, extra = divmod(runs - len(keys), max(1, len(keys)))
        return {key: share + (index < extra) for index, key in enumerate(keys)}

    @property
    def plan(self) -> str | None:
        """What it may cost. None if no fixture can be tried."""
        search = self._search
        if not any(each.standing == "steady" for each in search.fixtures):
            return None
        usual = self._spread(search.usual)
        size = f"{plural(len(self._ids), 'line')} against {plural(len(usual), 'fixture')}"
        return (
            f"Auditing {size} usually takes up to {sum(usual.values()):,} further conversations. "
            f"{self._session.consent.estimate(usual)} It never takes more than {search.most - len(usual):,}."
        )

    async def _load(self) -> None:
        files = dict.fromkeys(self._session.cases[key].file for key in self._results)
        async with private_loader(self._session) as loader:
            for file in files:
                with suppress(StudioError):
                    self._cases |= {case.id.key: case for case in await load_file(loader, file)}
        cases = {key: self._cases[key] for key in self._results if key in self._cases}
        for key, result in self._results.items():
            if key not in cases:
                self._audit.errors[key] = str(result.errors[0]) if result.errors else "its fixture does not load"
        for suite in dict.fromkeys(case.suite for case in cases.values()):
            for line in _lines_of_file(suite):
                self._places.setdefault((_LineId(line.file, line.text), line.line), line)
        self._audit.left_out |= {key: why for key, case in cases.items() if (why := why_not_auditable(case))}

    async def _texts_of(self, case: Case) -> list[str]:
        if not case.suite.agent.is_own:
            return [span.text for span in spans_of(case.suite.instructions)]
        return (await run_without(self.experiment, case, (), 0, replay_only=True))[1]

    def _number(self, line: _LineId) -> int:
        if line not in self._numbers:
            self._numbers[line] = len(self._ids)
            self._ids.append(line)
            if line.file is None:
                self._places[line, None] = AuditedLine(line.text)
        return self._numbers[line]

    def _fixtures(self, lines_of: dict[str, list[int]]) -> list[Probed]:
        """A word counts for more, the fewer lines have it."""
        stems = [_stems(each.text) for each in self._ids]
        counts = Counter(stem for each in stems for stem in each)
        fixtures = []
        for key, lines in lines_of.items():
            result = self._results[key]
            trial = result.trials[0] if result.trials else Trial(0, "", "", [], errors=result.errors)
            said = _stems_of_conversation(result, trial)
            likeness = {
                line: sum(log(len(stems) / counts[stem]) for stem in sorted(stems[line] & said)) for line in lines
            }
            fixture = Probed(key, likeness, has_passed=trial.verdict == "passed")
            if trial.errors:
                self._audit.errors[key] = str(trial.errors[0])
                fixture.standing = "unanswered" if outcome_of(trial) is None else "failing"
            elif trial.verdict == "unchecked":
                fixture.standing = "failing"
            fixtures.append(fixture)
        return fixtures

    async def _ask(self, key: str, left_out: Lines, number: int) -> bool | None:
        texts = {self._ids[line].text for line in left_out}
        trial, sent = await run_without(self.experiment, self._cases[key], texts, number)
        self._not_sent_again.difference_update(self._numbers.get(_LineId(None, text)) for text in sent)
        outcome = outcome_of(trial)
        if outcome is None:
            self._audit.errors[key] = str(trial.errors[0])
        search = self._search
        of = search.usual if search.runs <= search.usual else search.most
        self._on_progress(f"{search.stage}, {search.runs:,} of up to {of:,} conversations")
        return outcome

    def _judge(self, line: AuditedLine, number: int | None) -> None:
        """It is untested only if every fixture that may pass has been seen to pass without it."""
        fixtures = [each for each in self._search.fixtures if number in each.likeness and each.standing != "failing"]
        if number is None or not fixtures:
            return
        needing = [each for each in fixtures if number in each.needs]
        directly = [each for each in needing if not each.needs[number]]
        line.fixtures = [each.key for each in directly or needing]
        line.is_backed_up = bool(needing) and not directly
        if needing:
            line.tested = True
        elif number not in self._not_sent_again and all(each.passes_without(number) for each in fixtures):
            line.tested = False

    async def run(self) -> LineAudit:
        await self._search.run()
        audit = self._audit
        for (line_id, _), line in self._places.items():
            self._judge(line, self._numbers.get(line_id))
            audit.lines.append(line)
        for fixture in self._search.fixtures:
            if fixture.standing in _LEFT_OUT and fixture.key not in audit.errors:
                audit.left_out[fixture.key] = _LEFT_OUT[fixture.standing]
            if fixture.standing == "unanswered":
                audit.errors.setdefault(
                    fixture.key, f"the audit reached its limit of {self._search.most} conversations"
                )
            audit.has_all_fixtures &= fixture.has_all_needs or fixture.standing != "steady"
        audit.conversations = self._search.runs
        readers = {
            Dependent.of_suite(kind, case.suite) for case in self._cases.values() for kind in ("suite", "agentCode")
        }
        files = self._session.files
        read = {path for reader in readers for path in files.read_by(reader)} - files.private
        await asyncio.to_thread(locate, [line for line in audit.lines if not line.file], audit.root, read)
        audit = self._session.redacted(audit)
        if not audit.is_empty:
            keep_audit(audit)
        return audit
