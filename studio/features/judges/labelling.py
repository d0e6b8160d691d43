"""Drafts a label."""

import getpass
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Literal

from studio.checks.judges import Judged, entries_of
from studio.checks.labels import judges_of, rubric_of, rubrics_in, was_made_under
from studio.domain.case import Case
from studio.domain.checks import PlacedCheck
from studio.domain.events import turns_of
from studio.domain.labels import Label, conversation_id
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.values import Json, without
from studio.editing.drafts import Draft, FileEdit
from studio.editing.saving import TextFile
from studio.editing.yaml_edits import ensure, rewrite, unshared
from studio.editing.yaml_writing import to_yaml
from studio.features.judges.opinions import recording_of
from studio.loading.discovery import labels_path, relative
from studio.loading.documents import Document
from studio.loading.labels import labels_in
from studio.session.session import Session

LabelVerdict = Literal["pass", "fail"]


def _user_name(root: str) -> str:
    with suppress(OSError):
        git = subprocess.run(["git", "config", "user.name"], cwd=root, capture_output=True)
        if name := git.stdout.decode(errors="replace").strip():
            return name
    with suppress(OSError, KeyError):
        return getpass.getuser()
    raise StudioError("A label records who made it. Set your name with `git config user.name`.")


def _is_replaced(old: Label, case: Case, placed: PlacedCheck, conversation: Json) -> bool:
    if old.conversation_id != conversation_id(conversation) or old.turn_index != placed.turn:
        return False
    return was_made_under(old, placed) or (old.row == case.id.row and placed in judges_of(old, case.checks))


def draft_label(
    session: Session,
    case: Case,
    trial: Trial,
    placed: PlacedCheck,
    verdict: LabelVerdict,
    note: str | None = None,
    by: str | None = None,
) -> Draft:
    """It replaces any label on that judge and conversation. A `note` of None keeps the note of an equal verdict."""
    if not isinstance(placed.check, Judged):
        raise StudioError(f"Only a judge's score can be labelled, and `{placed.check.label}` is no judge.")
    path = labels_path(case.file)
    file = TextFile.open(Path(path))
    document = Document(relative(path, case.file.root), file.text)
    labels = labels_in(document)
    conversation = entries_of(turns_of(trial.events))
    replaced = [index for index, old in enumerate(labels) if _is_replaced(old, case, placed, conversation)]
    if note is None:
        note = next((labels[index].note for index in replaced if labels[index].verdict == verdict), "")
    rubrics = rubrics_in(case.checks, placed.turn)
    fields = {
        "verdict": verdict,
        "note": note,
        "by": by or _user_name(case.file.root),
        "check": placed.check.key,
        "rubric": rubric_of(placed),
        "among": rubric_of(placed) and len(rubrics) > 1 and rubrics,
        "row": case.id.row,
        "turn": placed.turn is not None and placed.turn + 1,
        "trial": trial.index and trial.index + 1,
        "conversation": conversation,
        "context": without(recording_of(session, case, placed, trial), "conversation"),
    }
    entry = session.redacted({key: value for key, value in fields.items() if value})
    data = unshared(document.parse()) or {}
    kept = [each for index, each in enumerate(ensure(data, "labels", [])) if index not in replaced]
    kept.insert(min(replaced, default=len(kept)), entry)
    data["labels"] = kept
    text = rewrite(document.text, data, document.file) if labels else to_yaml(data)
    return Draft({document.file: FileEdit(path, None if file.data is None else file.text, text, f"labelled {verdict}")})
