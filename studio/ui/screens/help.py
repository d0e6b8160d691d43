"""The sheet that lists every key."""

from typing import ClassVar

from studio.domain.results import SYMBOLS, VERDICTS
from studio.ui.keys import HELP, Keys
from studio.ui.screens.sheets import FixedRows, Sheet
from studio.ui.widgets.rows import Row, spans

_MEANINGS = {"scored": " (a threshold is missed)", "failed": " (a gate is missed)"}


class HelpSheet(Sheet[None]):
    """Each command has its keys, what it does, and the name that the palette and `keys.yaml` know it by."""

    BINDINGS: ClassVar = [HELP.binding("leave")]

    def __init__(self, keys: Keys) -> None:
        verdicts = [(f"{SYMBOLS[name]} {name}{_MEANINGS.get(name, '')}  ", name) for name in VERDICTS[::-1]]
        rows = [
            Row(spans(*verdicts), lines=2),
            Row(spans("↑ better and ↓ worse than the baseline; with ?, it may be chance.")),
            Row(spans("On the main screen, ctrl+p finds any command by the name on its right.")),
        ]
        for group in keys.groups:
            rows += [Row(()), Row(spans((group.title, "strong")))]
            for command in group.commands:
                shown = " ".join(keys.of[command.name]) or keys.shown(command.name)
                name = spans((f"  {command.name} ", "muted"))
                rows.append(Row(spans(command.help), spans((f" {shown:<17}", "accent")), name, lines=3))
        super().__init__("Keys", FixedRows(rows), f"{keys.shown('filter')} find")
