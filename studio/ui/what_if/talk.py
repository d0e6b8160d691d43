"""The screen on which the user talks to an agent, and answers its calls, to write a fixture."""

import asyncio
import re
from collections.abc import Iterator
from typing import ClassVar

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import TextArea

from studio.domain.events import ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.forks import FAILURE, OpenCall, Talk, TalkProgress, check_result, read_result
from studio.domain.problems import StudioError
from studio.domain.schemas import Schema
from studio.domain.text import visible
from studio.domain.values import as_text, dumps
from studio.ui.board import Board
from studio.ui.commands.editing import propose
from studio.ui.panes.tool_calls import answer, outcome
from studio.ui.screens.dialogs import Choice, Overlay, name_prompt
from studio.ui.screens.sheets import FixedRows
from studio.ui.what_if.entries import EntryBox, Note, ResultEntry
from studio.ui.widgets.rows import Row, Spans, spans

_FRAME_SECONDS = 0.03
_LINES = 100
_WORDS_OF_A_NAME = 6


def _said(role: str, style: str, body: Spans, tail: Spans = ()) -> Row:
    return Row(body, spans((f"{role:<7}", style)), tail, _LINES)


def _call_row(name: str, args: object) -> Row:
    return _said("tool", "tool", spans((name, "tool"), (f" {dumps(args)}", "muted")))


def _transcript(talk: Talk, progress: TalkProgress) -> Iterator[Row]:
    heard = 0
    for event in progress.events:
        if isinstance(event, TurnStarted):
            heard += 1
            yield _said("user", "accent", spans(event.input))
        elif isinstance(event, ModelCall) and event.text.strip():
            yield _said("agent", "passed", spans(event.text.strip()))
        elif isinstance(event, ToolCall) and not event.unanswered:
            yield _call_row(event.name, event.args)
            yield _said("result", "muted", spans(answer(event)), spans(" ", outcome(event)))
        elif isinstance(event, TurnEnded) and event.note:
            yield _said("stop", "failed", spans((event.note, "failed")))
    if progress.open_call:
        yield _call_row(progress.open_call.call.name, progress.open_call.call.args)
    if progress.streamed:
        yield _said("agent", "passed", spans(progress.streamed.strip(), ("▌", "accent")))
    for message in talk.messages[heard:]:
        yield _said("user", "muted", spans((message, "muted")))


class TalkScreen(Overlay[bool]):
    """It holds all that the user typed, so any failure can be tried again. It gives True once there is a draft."""

    AUTO_FOCUS = "#user-says"
    takes_text = True
    BINDINGS: ClassVar = [
        Binding("escape,ctrl+q", "ask_to_leave", priority=True),
        Binding("ctrl+s", "keep", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, key: str, board: Board) -> None:
        super().__init__()
        self._board = board
        self._talk = Talk(key)
        self._progress = TalkProgress()
        self._is_running_there = False
        self._open_call: OpenCall | None = None
        self._rows = FixedRows([])
        self._rows.can_focus = False
        self._rows.add_class("sheet")
        self._rows.border_title = Content(visible(f"{key.partition('/')[0]}: a new fixture, by talking"))
        self._note = Note()
        self._result = ResultEntry()
        self._result.display = False
        self._message = EntryBox()
        self._message.id = "user-says"
        self._message.set_labels("The user says", "enter send · ctrl+s keep · esc stop or leave")

    def compose(self) -> ComposeResult:
        yield from (self._rows, self._note, self._result, self._message)

    def on_mount(self) -> None:
        self._note.say(("Type what the user says. You will be asked for the result of any call with no mock.", "muted"))

    def on_unmount(self) -> None:
        self._board.worker.tell(self._board.backend.talking.stop())

    @on(TextArea.Changed)
    def _hold_questions_while_typing(self) -> None:
        self.gives_way_to_questions = not self._message.text

    @property
    def _turns_ended(self) -> int:
        return sum(isinstance(event, TurnEnded) for event in self._progress.events)

    def _draw(self) -> None:
        progress = self._progress
        rows = list(_transcript(self._talk, progress))
        self._rows.show(rows, len(rows) - 1)
        self._ask_for_result(progress.open_call)
        if progress.error:
            self._note.say((progress.error, "error"), ("  Enter tries again.", "muted"))
        elif progress.awaits_consent:
            self._note.say(("Paid calls are waiting. You will be asked when the box is empty.", "scored"))
        elif self._open_call:
            self._note.say((f"{self._open_call.call.name} has no mock. What does it answer?", "scored"))
        elif self._turns_ended < len(self._talk.messages):
            self._note.say(("The agent is working…", "muted"))
        else:
            self._note.say(("Go on talking, or keep this as a fixture with ctrl+s.", "muted"))

    def _ask_for_result(self, open_call: OpenCall | None) -> None:
        if open_call and any(each.place == open_call.call.place for each in self._talk.answers):
            open_call = None  # The worker has yet to hear the answer.
        if open_call == self._open_call:
            return
        self._open_call = open_call
        self._result.display = open_call is not None
        if open_call:
            self._result.ask(open_call.call.name, as_text(open_call.skeleton), FAILURE)
        if not open_call or not self._message.text:  # A message is not cut in two.
            self._focus_what_is_wanted()

    def _focus_what_is_wanted(self) -> None:
        self.set_focus(self._result if self._open_call else self._message)

    async def _run(self) -> None:
        """Starts from the first message. What the agent has said before replays."""
        try:
            if not self._talk.model and await self._board.backend.talking.needs_model(self._talk.key):
                self._talk.model = await self._board.pick_answering_model("A script cannot answer. Which model should?")
            await self._board.backend.talking.start(self._talk)
            version = -1
            while not self._progress.error:
                await asyncio.sleep(_FRAME_SECONDS)
                progress = await self._board.backend.talking.watch(version)
                version = progress.version
                if progress.error and len(progress.events) < len(self._progress.events):
                    progress.events = self._progress.events  # A new start that fails takes nothing away.
                if progress.events or progress.error:
                    self._progress = progress
                self._draw()
        except StudioError as error:
            self._progress = TalkProgress(events=self._progress.events, error=str(error))
        self._is_running_there = False
        if not self._turns_ended:
            self._talk.model = None  # It may be what failed.
        self._draw()

    def _go_on(self) -> None:
        if self._is_running_there:
            self._board.worker.tell(self._board.backend.talking.go_on(self._talk))
        elif self._talk.messages:
            self._is_running_there = True
            self._progress.error = None
            self.run_worker(self._run(), group="talk")
        self._draw()
        self._focus_what_is_wanted()

    @on(EntryBox.Sent)
    def _send(self, sent: EntryBox.Sent) -> None:
        if sent.entry is self._result:
            try:
                self._take_result()
            except StudioError as error:
                self._note.say((str(error), "error"))
                return
        elif text := self._message.source.strip():
            self._talk.messages.append(text)
            self._message.load_source("", None)
        self._go_on()

    def _take_result(self) -> None:
        open_call = self._open_call
        text = self._result.source
        if not open_call or not text.strip():
            raise StudioError('Type what the tool answers. For an empty text, type "".')
        if self._result.is_error:
            self._talk.answers.append(replace(open_call.call, error=text))
            return
        schema = Schema(open_call.schema) if open_call.schema else None
        result = read_result(text, is_text=bool(schema and schema.document.get("type") == "string"))
        check_result(result, schema)
        self._talk.answers.append(replace(open_call.call, result=result))

    def action_page(self, direction: int) -> None:
        if direction > 0:
            self._rows.action_page_down()
        else:
            self._rows.action_page_up()

    def action_keep(self) -> None:
        self._note.report_on(self._keep())

    async def _keep(self) -> None:
        if not self._talk.messages or self._turns_ended < len(self._talk.messages):
            raise StudioError("The agent has yet to answer. Wait for it, or take the last message back with esc.")
        words = re.findall(r"\w+", self._talk.messages[0].lower())[:_WORDS_OF_A_NAME]
        name = await self.app.push_screen_wait(name_prompt("-".join(words)))
        if name and await propose(
            self._board, "Create", self._board.backend.talking.keep(self._talk.key, self._progress.events, name)
        ):
            self.close(True)

    def action_ask_to_leave(self) -> None:
        if self._talk.messages or self._message.text:
            self._note.report_on(self._ask_to_leave())
        else:
            self.close()

    async def _ask_to_leave(self) -> None:
        options = [
            ("c", "Go on talking"),
            ("b", "Stop the agent, and take the last message back"),
            ("s", "Keep it as a fixture"),
            ("d", "Discard it"),
        ]
        choice = await self.app.push_screen_wait(Choice("This conversation is not kept yet.", options))
        if choice == 1 and self._talk.messages:
            self._take_back()
        elif choice == 2:
            await self._keep()
        elif choice == 3:
            self.close()

    def _take_back(self) -> None:
        self.workers.cancel_group(self, "talk")
        self._board.worker.tell(self._board.backend.talking.stop())
        self._is_running_there = False
        talk = self._talk
        self._message.offer(f"{talk.messages.pop()} {self._message.source}".strip())
        talk.answers = [each for each in talk.answers if each.turn < len(talk.messages)]
        self._progress = TalkProgress(events=[each for each in self._progress.events if each.turn < len(talk.messages)])
        self._draw()
        if self._turns_ended < len(talk.messages):
            self._note.say(("The agent is stopped. Enter goes on.", "muted"))
