"""What widgets and screens tell those above them."""

from dataclasses import dataclass

from textual.message import Message

from studio.ui.view import ConversationView


@dataclass
class CaseSelected(Message, bubble=False):
    """The user moved onto a case."""

    key: str


@dataclass
class FolderSelected(Message, bubble=False):
    """The user moved onto a folder of the tree, or with None, off one."""

    path: str | None
    instructions: str | None = None
    """The file, if the row is that of the suite's instructions."""


@dataclass
class CursorMoved(Message, bubble=False):
    """The user moved onto an event of the conversation, or onto a check."""

    view: ConversationView
    event: int | None
    check: int | None = None


@dataclass
class CommandChosen(Message):
    """The user asked for a command of the board by other means than its key."""

    name: str


@dataclass
class CopyRequested(Message):
    """The user wants a text on the clipboard."""

    text: str


@dataclass
class ThemeChosen(Message):
    """The user picked a theme, or moved onto one."""

    name: str
    is_kept: bool
