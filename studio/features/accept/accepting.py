"""Accepts the results of many cases at once."""

from studio.domain.case import Case
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, check_keys
from studio.domain.triage import Triage
from studio.editing.drafts import Draft
from studio.features.accept.fixture import draft_acceptance, verify_acceptance
from studio.reports.triage import cause_of
from studio.session.current import current_result, editable_files, load_file, private_loader
from studio.session.session import Session


class Accepting:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def draft(self, keys: list[str], unsaved: str | None, causes_only: bool = False) -> Draft:
        """`causes_only` leaves alone the checks that fail for another cause than the one that the overview shows."""
        session = self._session
        draft = Draft()
        accepted: dict[str, tuple[Case, FixtureResult, set[int] | None]] = {}
        async with private_loader(session) as loader:
            for key, file in editable_files(session, keys, unsaved, draft).items():
                with draft.refusing(key):
                    case, *others = await load_file(loader, file)
                    if others:
                        raise StudioError("Its checks are shared with the other cases of its file.")
                    result = current_result(session, key)
                    only = _checks_of_cause(result, session.triage(result)) if causes_only else None
                    draft.edits[key] = draft_acceptance(case, result, only)
                    accepted[key] = (case, result, only)
        async with private_loader(session, draft.texts) as loader:
            for key, (case, result, only) in accepted.items():
                with draft.refusing(key):
                    edited, *_ = await load_file(loader, case.file)
                    if failing := await verify_acceptance(case, edited, result, only):
                        edit = draft.edits[key]
                        cautions = [edit.note, f"it still fails for another cause: {failing}"]
                        edit.note = "; ".join(filter(None, cautions))
        return draft


def _checks_of_cause(result: FixtureResult, triage: Triage) -> set[int]:
    """Their positions. A check that failed in the baseline too has no part in what broke since."""
    trial = result.telling_trial
    cause = triage.cause
    if trial is None or cause is None or cause.check is None:
        return set()
    has_moved = [key in triage.baseline_checks for key in check_keys(trial.checks)]
    positions = set()
    for position, check in enumerate(trial.checks):
        if check.passed or (triage.has_broken and has_moved[position] != has_moved[cause.check]):
            continue
        own_cause = cause_of(result, [position])
        if own_cause and own_cause.summary == cause.summary:
            positions.add(position)
    return positions
