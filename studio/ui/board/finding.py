"""Finding a text in the conversation or the editor."""

from typing import ClassVar

from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import FIND, bindings
from studio.ui.screens.find_bar import FindBar

COMMANDS = [FIND]


class FindingCommands(BoardBase):
    """A sheet has the same command, and carries it out itself."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    def find_in_conversation(self, text: str) -> None:
        """Highlights a text, and shows its first hit from the cursor on. An empty text ends the highlighting."""
        self.conversation.sync()
        self.conversation.find(text)

    @flow
    async def action_find(self) -> None:
        if self.editor and self.focused is self.editor.area:
            area = self.editor.area
            await self.app.push_screen_wait(FindBar(area))
            area.find("")
        else:
            self.activate(self.conversation)
            await self.app.push_screen_wait(FindBar(self.conversation))
