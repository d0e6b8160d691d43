"""What ctrl+p finds."""

from functools import partial

from textual.command import Hit, Hits, Provider
from textual.content import Content

from studio.ui.board import Board
from studio.ui.keys import Command
from studio.ui.messages import CommandChosen
from studio.ui.widgets.row_list import MOVES


def _spoken(name: str) -> str:
    return name.replace("_", " ")


def _rank(command: Command, query: str) -> float:
    """A command's name counts for more than the words of its description. 0 is no match."""
    name = _spoken(command.name)
    words = _spoken(query).lower().split()
    if name.split() == words:
        return 1
    if all(word in name for word in words):
        return 0.7
    if all(word in f"{name} {command.hint} {command.help}".lower() for word in words):
        return 0.4
    return 0


class BoardCommands(Provider):
    """Every command of the board but the moves between rows."""

    def discover(self) -> Hits:
        return self.search("")

    async def search(self, query: str) -> Hits:
        board = self.screen
        if not isinstance(board, Board):
            return
        for name, command in board.keys.commands.items():
            rank = _rank(command, query)
            if rank and command not in MOVES:
                keys = " ".join(board.keys.of[name]).replace("[", "\\[")
                choose = partial(board.post_message, CommandChosen(name))
                yield Hit(rank, Content(command.help), choose, command.help, f"{keys:<17}{name}")
