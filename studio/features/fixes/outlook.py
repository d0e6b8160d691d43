"""What a draft would do to the verdicts, as far as stored replies can tell."""

import os
from contextlib import suppress

from studio.domain.case import BrokenFixture, Case, outcomes_by_id
from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.editing.drafts import Draft, FileEdit, Outlook, Prospect
from studio.loading.discovery import SUITE_FILE
from studio.loading.files import Dependent
from studio.loading.fixtures import SkippedCase
from studio.session.current import private_loader, try_loading
from studio.session.experiment import Experiment
from studio.session.session import Session
from studio.session.tasks import together

_MOST_TRIED = 1000


def _readers_of(session: Session, path: str) -> list[ListedCase]:
    """The cases whose agent or suite has read the file."""
    reads: dict[tuple[str, str | None], bool] = {}
    for case in session.case_list:
        file = case.file
        if (file.suite, case.id.variant) not in reads:
            readers = [Dependent(kind, file.suite, file.root, case.id.variant) for kind in ("suite", "agentCode")]
            reads[file.suite, case.id.variant] = any(path in session.files.read_by(each) for each in readers)
    return [case for case in session.listed_cases() if reads[case.file.suite, case.id.variant]]


def _can_be_tried(case: Case, edit: FileEdit) -> bool:
    """Nobody has asked for a run, so no real tool or scorer may act. Code reads its files from disk, not the draft."""
    agent = case.suite.agent
    if agent.passthrough or agent.allow or case.scorers:
        return False
    is_yaml_of_ours = edit.path in (case.file.path, os.path.join(case.file.suite, SUITE_FILE))
    return is_yaml_of_ours or edit.before is None or not (agent.is_own or case.environment)


async def _prospect(experiment: Experiment, case: Case | BrokenFixture | None, edit: FileEdit) -> Prospect:
    if isinstance(case, SkippedCase):
        return "skipped"
    if isinstance(case, BrokenFixture):
        return "error"
    if case is None or not _can_be_tried(case, edit):
        return None
    trials = range(experiment.session.settings.trials or case.trials)
    with suppress(StudioError):
        result = await experiment.run(experiment.job(case, trials, replay_only=True))
        lacks_a_reply = result.errors and (case.routes or case.suite.judges or case.simulation)
        return None if lacks_a_reply else result.verdict
    return None


async def outlook_of(session: Session, draft: Draft, beside: str) -> dict[str, Outlook]:
    """For each edit, by its name. `beside` is a case of the suite that any new fixture is for."""
    by_path: dict[str, list[ListedCase]] = {}
    for listed in session.listed_cases():
        by_path.setdefault(listed.file.path, []).append(listed)
    trying: list[tuple[str, str, Case | BrokenFixture | None]] = []
    async with private_loader(session, draft.texts) as loader:
        for name, edit in draft.edits.items():
            if edit.before is None:
                trying.append((name, edit.path, await try_loading(session, beside, draft.texts, path=edit.path)))
                continue
            loaded = {}
            for listed in by_path.get(edit.path) or _readers_of(session, edit.path):
                if listed.id not in loaded and len(trying) < _MOST_TRIED:
                    loaded = outcomes_by_id(listed.file.id, await loader.load(listed.file))
                trying.append((name, listed.key, loaded.get(listed.id) if len(trying) < _MOST_TRIED else None))
        experiment = Experiment(session)
        prospects = await together(_prospect(experiment, case, draft.edits[name]) for name, _, case in trying)
    outlooks: dict[str, Outlook] = {name: {} for name in draft.edits}
    for (name, key, _), prospect in zip(trying, prospects, strict=True):
        outlooks[name][key] = prospect
    return outlooks
