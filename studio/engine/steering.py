"""Puts the user's edits into a conversation as it runs."""

from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence

from studio.domain.events import ToolCall
from studio.domain.forks import TYPED, CallEdit, Edit, ReplyEdit
from studio.domain.messages import Message
from studio.engine.mocks import ToolAnswers
from studio.models.caller import Answer
from studio.wire.values import Reply

AskUser = Callable[[CallEdit], Awaitable[CallEdit]]
"""Gives the call back with its result or its error."""


class Steering:
    """Edits to replies and to results. With `ask_user`, a call that nothing else answers goes to the user.

    With `rewrite`, the gateway changes each system text that an agent's own code sends.
    """

    def __init__(
        self, edits: Sequence[Edit] = (), ask_user: AskUser | None = None, rewrite: Callable[[str], str] | None = None
    ) -> None:
        self.rewrite = rewrite
        self.edits = edits
        self.ask_user = ask_user
        self.applied: list[Edit] = []

    def answers(self, usual: ToolAnswers) -> ToolAnswers:
        """For one conversation."""
        return _SteeredAnswers(self, usual)

    def edit_reply(self, answer: Answer) -> None:
        event = answer.event
        for edit in self.edits:
            if not isinstance(edit, ReplyEdit) or not event.is_the_agents:
                continue
            if (edit.turn, edit.step, edit.before) == (event.turn, event.step, event.text):
                answer.reply = Reply(Message.of("assistant", edit.text, answer.reply.message.calls))
                answer.body = b""
                event.text = edit.text
                event.finish = "reply"
                self.applied.append(edit)


class _SteeredAnswers:
    """Stands before whatever usually answers the calls."""

    def __init__(self, steering: Steering, usual: ToolAnswers) -> None:
        self._steering = steering
        self._usual = usual
        self._answered: Counter[Hashable] = Counter()

    async def answer(self, call: ToolCall) -> bool:
        steering = self._steering
        asked = CallEdit(call.turn, call.step, call.name, call.args, self._answered[call.turn, call.signature])
        self._answered[call.turn, call.signature] += 1
        edits = [edit for edit in steering.edits if isinstance(edit, CallEdit) and edit.place == asked.place]
        edit = edits[-1] if edits else None
        is_expected_again = False
        if edit is None or edit.error is None:  # A call that is made to fail spends nothing of its mock.
            is_expected_again = await self._usual.answer(call)
        if edit is None and call.mock is None and steering.ask_user:
            call.error = None
            edit = await steering.ask_user(asked)
        if edit:
            call.mock = TYPED
            call.misses = []
            call.result = edit.result
            call.error = edit.error
            steering.applied.append(edit)
        return is_expected_again
