"""Choosing variants, and opening their grid."""

from typing import ClassVar

from studio.domain.variants import DEFAULT, parts_of, variant_of_model
from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import GRID, bindings
from studio.ui.preferences import recent_models, remember_model
from studio.worker import requests

COMMANDS = [GRID]


class VariantCommands(BoardBase):
    """The variants that run are kept in the client's settings, so that a restarted worker has them too."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    @flow
    async def action_grid(self) -> None:
        from studio.ui.screens.grid import GridSheet  # Start-up does without it.

        if not self.client.settings.variants:
            await self._choose_variants()
        while self.client.settings.variants:
            sheet = GridSheet(self.state, self.client.settings.variants, self.keys)
            if not await self.app.push_screen_wait(sheet):
                self._go_to_case(sheet.key_under_cursor)
                return
            await self._choose_variants()

    def _go_to_case(self, key: str | None) -> None:
        if key in self.state.cases and not self.is_editing:
            self.show_overview(None)
            self.fixtures.reveal(key)
            self.select(key)

    async def _choose_variants(self) -> None:
        from studio.ui.screens.grid import VariantPicker

        running = self.client.settings.variants
        declared = await self.client.ask(requests.ListVariants())
        offered = list(dict.fromkeys([DEFAULT, *declared, *running, *recent_models()]))
        ticked = set(running or [DEFAULT, *declared])
        while not (is_done := await self.app.push_screen_wait(VariantPicker(offered, ticked))):
            if is_done is None:
                return
            if model := await self.pick_model("Which model should have a column?", ""):
                variant = variant_of_model(model)
                offered = list(dict.fromkeys([*offered, variant]))
                ticked.add(variant)
        await self._switch_variants([name for name in offered if name in ticked])

    async def _switch_variants(self, variants: list[str]) -> None:
        if variants == [DEFAULT]:
            variants = []
        await self.client.ask(requests.SwitchVariants(variants))
        self.client.settings.variants = variants
        for variant in variants:
            if model := parts_of(variant).model:
                remember_model(model)
        if not variants:
            self.say("No variants run, only the suites' own agents.")
