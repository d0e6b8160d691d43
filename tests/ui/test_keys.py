import re

from studio.ui.app import COMMAND_GROUPS
from studio.ui.keys import Keys
from studio.ui.preferences import config_folder
from studio.ui.widgets.row_list import RowList
from tests.support.driver import studio

COMMANDS = [command for group in COMMAND_GROUPS for command in group.commands]


def test_every_command_has_an_action_and_keys_of_its_own():
    for command in COMMANDS:
        assert command.run or hasattr(RowList, f"action_{command.name}"), command.name
    keys = [key for command in COMMANDS for key in command.keys.split()]
    assert len(keys) == len(set(keys))


async def test_users_can_take_characters_swap_keys_and_bind_a_command_that_has_none(bundled):
    bundled.write(config_folder() / "keys.yaml", "{help: ',', pause: '?', down: k, up: j, run_fresh: '1', back: z}")
    async with studio(offline=True) as ui:
        first = ui.state.selected
        await ui.press("k")
        assert ui.state.selected != first
        await ui.press("j")
        assert ui.state.selected == first
        await ui.press("?", sees="paused")
        await ui.press(",", sees="Next row")
        await ui.press("escape")
        assert ui.app.screen is not ui.board
        await ui.press("z")
        assert ui.app.screen is ui.board
        await ui.press("1", sees="A fresh run needs live calls")


async def test_a_letter_given_to_a_command_is_still_typed_in_the_editor(bundled):
    bundled.write(config_folder() / "keys.yaml", "{save: [w, f2], run: f3}")
    async with studio() as ui:
        await ui.edit()
        before = ui.board.editor.area.source
        await ui.press("w")
        assert ui.board.editor.area.source.count("w") == before.count("w") + 1
        assert ui.board.editor.has_unsaved_text
        await ui.press("f2")
        assert not ui.board.editor.has_unsaved_text


async def test_the_help_lists_the_keys_and_a_menu_entry_can_be_given_one(bundled):
    bundled.write(config_folder() / "keys.yaml", "{skip: F}")
    async with studio((160, 100)) as ui:
        await ui.press("?")
        assert re.search(r"F +Skip with a reason, or stop skipping +skip", ui.screen)
        assert "Blame" not in ui.screen
        await ui.press("?", "F", sees="Why skip 1 fixture?")


def test_every_command_without_a_key_is_in_a_menu_under_a_letter_of_its_own():
    keys = Keys(COMMAND_GROUPS)
    assert all(command.under in keys.commands for command in COMMANDS if not command.keys)
    places = [(command.under, keys.in_menu(command)) for command in COMMANDS if command.under]
    assert len(places) == len(set(places))
    assert {letter for _, letter in places}.isdisjoint("jkgG")


async def test_the_key_for_help_opens_it_over_a_sheet_and_keeps_the_sheet(bundled):
    async with studio() as ui:
        await ui.press("d", "H", sees=": history")
        await ui.press("?", sees="Next row")
        await ui.press("?", sees=": history")
