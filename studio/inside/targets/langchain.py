"""LangChain's runnables from before graphs: an `AgentExecutor`, and a `RunnableWithMessageHistory`."""

from collections.abc import Callable
from typing import Any

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import BaseMessage
from langchain_core.runnables.history import RunnableWithMessageHistory

from ...api import AgentContext, File
from ..values import Misuse
from .driver import Driver


def _remembering(runnable: Any) -> Any:
    """A copy that keeps the conversation in a history of its own."""
    history = InMemoryChatMessageHistory()
    if isinstance(runnable, RunnableWithMessageHistory):
        return runnable.model_copy(update={"get_session_history": lambda: history, "history_factory_config": []})
    if runnable.memory is None:
        keys: Any = {"input_messages_key": "input", "history_messages_key": "chat_history"}
        return _remembering(RunnableWithMessageHistory(runnable, lambda: history, output_messages_key="output", **keys))
    if not hasattr(runnable.memory, "chat_memory"):
        raise Misuse(f"would write into its {type(runnable.memory).__name__}. Give it another memory in a `factory`")
    return runnable.model_copy(update={"memory": runnable.memory.model_copy(update={"chat_memory": history})})


class LangChainDriver(Driver):
    def __init__(self, runnable: Any, context: AgentContext, call: Callable[..., Any]) -> None:
        super().__init__(context, call)
        self._runnable = _remembering(runnable)
        self._input_key = getattr(self._runnable, "input_messages_key", "input")
        self._output_key = getattr(self._runnable, "output_messages_key", None) or "output"
        self._output: Any = None

    def send(self, text: str, files: list[File]) -> None:
        if files:
            raise Misuse("takes only text, but this turn has files. Pass them on in a `factory`")
        input = {**self.metadata, self._input_key: text} if self._input_key else text
        self._output = self.call(self._runnable.invoke, input)

    def output(self) -> Any:
        output = self._output.get(self._output_key, self._output) if isinstance(self._output, dict) else self._output
        return str(output.text) if isinstance(output, BaseMessage) else output
