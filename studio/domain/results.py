"""What running a fixture gives."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct, field

from studio.domain.case_ids import case_key
from studio.domain.events import SCRIPTED, CallFailed, Event, ModelCall
from studio.domain.problems import OFFLINE_MISS, Problem, Source
from studio.domain.usage import Usage

Verdict = Literal["error", "failed", "scored", "unchecked", "passed"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""Worst first."""
SYMBOLS: dict[Verdict, str] = {"error": "!", "failed": "✗", "scored": "~", "unchecked": "?", "passed": "✓"}
Kind = Literal["gate", "scorer"]
Miss = Literal[
    "noCall",
    "wrongTool",
    "wrongArguments",
    "rejected",
    "tooFew",
    "tooMany",
    "wrongOrder",
    "extraCall",
    "notJson",
    "blocked",
    "notBlocked",
]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing at all is an error: it proves nothing."""
    return min(verdicts, key=VERDICTS.index, default="error")


class Labelled(Struct, rename="camel", gc=False):
    """Says that a label has decided a check, and what the judge made of it."""

    by: str
    note: str
    judge_score: float
    judge_passed: bool


class CheckResult(Struct, omit_defaults=True, gc=False):
    """How one check scored in one trial."""

    name: str
    label: str
    kind: Kind
    turn: int | None
    score: float
    passed: bool
    reason: str
    minimum: float = 1.0
    maximum: float = 1.0
    source: Source | None = None
    evidence: int | None = None
    """The index of the event that shows it best."""
    miss: Miss | None = None
    """How it failed, for a check that can fail in several ways."""
    tool: str | None = None
    """The tool whose expected call is missing."""
    labelled: Labelled | None = None

    @property
    def judge_passed(self) -> bool:
        return self.labelled.judge_passed if self.labelled else self.passed

    @property
    def title(self) -> str:
        if self.turn is None:
            return self.label
        return f"turn {self.turn + 1} {self.label}"

    @property
    def standing(self) -> str:
        """The score against its threshold."""
        if self.labelled:
            return "labelled pass" if self.passed else "labelled fail"
        if self.score > self.maximum:
            return f"{self.score:.2f} > {self.maximum:.2f}"
        if self.passed:
            return f"{self.score:.2f} ≥ {self.minimum:.2f}"
        if round(self.score, 2) == round(self.minimum, 2):
            return f"{self.score:.4f} < {self.minimum:.2f}"
        return f"{self.score:.2f} < {self.minimum:.2f}"


class Origin(Struct, array_like=True, gc=False):
    """What decided a conversation of an agent's own code."""

    fingerprint: str
    """Of the case, and of the content of `files`."""
    files: list[str]


def new_thread_id() -> str:
    return f"thread-{os.urandom(8).hex()}"


class Trial(Struct, omit_defaults=True):
    """One conversation of a fixture, with its events and its grades."""

    index: int
    thread_id: str
    resource_id: str
    events: list[Event]
    verdict: Verdict = "error"
    checks: list[CheckResult] = []
    errors: list[Problem] = []
    warnings: list[str] = []
    origin: Origin | None = None
    drift: str | None = None
    """How its requests differed from the last run's, though its origin was the same."""


class PatternOutline(Struct, array_like=True, gc=False):
    """One pattern of a mock, with its conditions as text."""

    label: str
    conditions: dict[str, str]
    uses: int | None
    """How many calls it answers before it is spent."""
    is_error: bool = False
    equals_default: bool = False


class MockOutline(Struct, omit_defaults=True, gc=False):
    """A mock as the run saw it, to explain each match afterwards."""

    source: Source
    patterns: list[PatternOutline] | None = None
    cap: int | None = None


class FixtureResult(Struct, omit_defaults=True):
    """Everything that a run learned of one case. It is stored in history as it is."""

    id: str
    suite: str
    file: str
    verdict: Verdict
    model: str | None = None
    description: str = ""
    tags: list[str] = []
    trials: list[Trial] = []
    """Empty when the fixture did not load."""
    errors: list[Problem] = []
    warnings: list[str] = []
    usage: Usage = field(default_factory=Usage)
    mocks: dict[str, MockOutline] = {}
    turn_count: int = 0
    max_steps: int = 0
    forgets: bool = False
    """It has several turns and no memory."""
    required_pass_rate: float | None = None
    seconds: float = 0.0
    """How long its trials took to run and to score."""
    variant: str | None = None
    agent: str | None = None
    """The id under which the store keeps this version of its agent."""
    row_hash: str | None = None
    """Of its row's values, if the row has no id of its own. It finds the row again after that has moved."""
    files: dict[str, int | None] = {}
    """The digest of each file that it was loaded from, beside its agent's, by its path from the project's root."""
    fixture_hash: str | None = None
    """Of its fixture's version: all that tested the agent. A case that did not load has none."""

    @property
    def key(self) -> str:
        return case_key(self.id, self.variant)

    @property
    def row_key(self) -> tuple[str, str | None, str | None]:
        """What a row without an id is known by, wherever it is in its table."""
        return self.file, self.variant, self.row_hash

    def has_other_fixture(self, earlier: "FixtureResult") -> bool:
        """Whether its fixture is known to have been changed since that result."""
        return bool(self.fixture_hash and earlier.fixture_hash) and self.fixture_hash != earlier.fixture_hash

    @property
    def asked_model(self) -> str | None:
        """`model`, unless that is only a provider because the agent's own code names the model."""
        if self.model in (None, SCRIPTED) or ":" in str(self.model):
            return self.model
        events = [event for trial in self.trials for event in trial.events]
        answered = [event for event in events if type(event) is ModelCall and event.is_the_agents]
        answered.sort(key=lambda call: call.purpose != "step")
        if answered and not answered[0].fallback:
            return answered[0].model
        return next((event.model for event in events if type(event) is CallFailed and event.model), None)

    @property
    def telling_trial(self) -> Trial | None:
        """The first trial with the fixture's verdict."""
        return next((trial for trial in self.trials if trial.verdict == self.verdict), None)

    @property
    def is_offline_miss(self) -> bool:
        return any(OFFLINE_MISS in problem.message for problem in self.errors)

    @property
    def passes(self) -> int:
        return sum(trial.verdict == "passed" for trial in self.trials)

    @property
    def graded(self) -> int:
        """How many trials ended without an error."""
        return sum(trial.verdict != "error" for trial in self.trials)

    @property
    def flaky(self) -> bool:
        return 0 < self.passes < self.graded

    @property
    def score(self) -> float | None:
        """The mean of every check's score."""
        scores = [check.score for trial in self.trials for check in trial.checks]
        if not scores:
            return None
        return sum(scores) / len(scores)


class PastResult(Struct, array_like=True):
    """One line of a fixture's history."""

    id: int
    run: int
    started: float
    verdict: Verdict
    score: float | None
    model: str | None
    pinned: bool


def check_keys(checks: list[CheckResult]) -> list[str]:
    """Names that find the same check in another run, though checks around it were added or removed."""
    seen: Counter[str] = Counter()
    keys = []
    for check in checks:
        seen[check.title] += 1
        keys.append(f"{check.title} {seen[check.title]}")
    return keys


class PastRun(Struct):
    """One line of the list of earlier runs."""

    id: int
    started: float
    label: str
    is_trimmed: bool
    fixtures: int
    passed: int
    pinned: int
    """How many of its results are their fixture's baseline."""
