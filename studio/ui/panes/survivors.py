"""The part of the Scores pane that lists what a passing fixture would not notice."""

import msgspec

from studio.domain.text import plural
from studio.features.audit.findings import Audit, Harm, Survivor
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, spans
from studio.worker.updates import Audited


def audit_items(audited: Audited) -> list[Survivor | Row]:
    """Nothing, for a fixture that catches every corruption."""
    audit = msgspec.json.decode(audited.audit, type=Audit)
    if audit.rests_on_judges:
        return [Row(spans(("Only a judge could notice a fault here.", "muted")), lines=2)]
    items: list[Survivor | Row] = []
    if audit.is_hollow:
        items.append(Row(spans(("An agent could pass by doing nothing.", "scored")), lines=2))
    if audit.survivors:
        items.append(Row(spans(("It still passes if", "strong"))))
        items += audit.survivors
    if audit.untried:
        note = f"{plural(audit.untried, 'fault')} left to your Python; `studio audit` runs it."
        items.append(Row(spans((note, "muted")), lines=2))
    return items


def event_of(survivor: Survivor, view: ConversationView) -> int:
    """The answer that it corrupts, or the start of the turn whose calls it does."""
    turn = view.turns[survivor.turn]
    if survivor.kind in ("emptyAnswer", "wrongNumber"):
        return turn.output_event
    return turn.first_event


def draw_survivor(survivor: Survivor, is_selected: bool, view: ConversationView) -> list[Row]:
    style = "scored" if survivor.matters else "muted"
    if survivor.harm == Harm.ACTION:
        style = "failed"
    turn = f"turn {survivor.turn + 1} " if len(view.turns) > 1 else ""
    return [Row(spans((turn, "muted"), survivor.message), spans(("○ ", style)), lines=6 if is_selected else 2)]
