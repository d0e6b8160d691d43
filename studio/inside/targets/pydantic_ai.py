"""An agent of Pydantic AI."""

from collections.abc import Callable
from typing import Any

from pydantic_ai import BinaryContent, DeferredToolRequests, DeferredToolResults

from ...api import AgentContext, File
from ..values import Misuse
from .driver import Driver, content_of


class PydanticAiDriver(Driver):
    def __init__(self, agent: Any, context: AgentContext, call: Callable[..., Any]) -> None:
        super().__init__(context, call)
        self._agent = agent
        self._deps = self.metadata_as(agent.deps_type)
        self._history: list[Any] = []
        self._output: Any = None

    def _run(self, prompt: Any, answers: DeferredToolResults | None) -> None:
        options = {"message_history": self._history, "deps": self._deps, "deferred_tool_results": answers}
        result = self.call(self._agent.run, prompt, **options)
        self._history = result.all_messages()
        self._output = result.output
        if self.is_waiting and self._output.calls:
            name = self._output.calls[0].tool_name
            raise Misuse(f"leaves the call of `{name}` to the code around it. Put that code in a `factory`")

    def send(self, text: str, files: list[File]) -> None:
        parts = [BinaryContent(content_of(file), media_type=file.media_type) for file in files]
        # The framework takes no message while a request is open, unless that is closed with it.
        self._run([text, *parts] if parts else text, self._answers(False) if self.is_waiting else None)

    def _answers(self, approve: bool) -> DeferredToolResults:
        return DeferredToolResults(approvals={call.tool_call_id: approve for call in self._output.approvals})

    def answer(self, approve: bool) -> None:
        self._run(None, self._answers(approve))

    @property
    def is_waiting(self) -> bool:
        return isinstance(self._output, DeferredToolRequests)

    def held_calls(self) -> list[tuple[str, str | None]]:
        return [(call.tool_name, call.tool_call_id) for call in self._output.approvals]

    def output(self) -> Any:
        return self._output
