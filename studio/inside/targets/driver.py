"""What the drivers of all frameworks share: the course of a turn, and the fixture's `metadata`."""

import base64
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ...api import AgentContext, File
from .. import tools
from ..values import Misuse, as_returned

_STUDIOS_KEYS = ("maxSteps", "modelTier")
_MOST_ANSWERS = 50


def content_of(file: File) -> bytes:
    return base64.b64decode(file.url.partition(",")[2])


class Driver(ABC):
    """One conversation with an agent object."""

    def __init__(self, context: AgentContext, call: Callable[..., Any]) -> None:
        self.call = call
        self.metadata = {key: value for key, value in context.metadata.items() if key not in _STUDIOS_KEYS}
        self._unbuilt: type | None = None
        """The type of context that the agent declares, if it was given None for want of `metadata`."""

    @abstractmethod
    def send(self, text: str, files: list[File]) -> None:
        """Runs the agent on a user's message, until it answers or asks for approval."""

    @abstractmethod
    def output(self) -> Any:
        """The agent's latest answer, as text or as the object that it gave."""

    @property
    def is_waiting(self) -> bool:
        """Whether the agent has stopped at a request for approval. The next three are asked only then."""
        return False

    def held_calls(self) -> list[tuple[str, str | None]]:
        """The name and id of each call that waits for the answer."""
        raise NotImplementedError

    def answer(self, approve: bool) -> None:
        """Answers all open requests for approval, and lets the agent go on."""
        raise NotImplementedError

    def takes(self, approve: bool) -> bool:
        """Whether the open request can be given this answer."""
        return True

    def turn(self, text: str, files: list[File], approve: bool | None) -> Any:
        """The output, or None if the turn ends at a request. A request of an earlier turn is answered first."""
        try:
            self._answer_all(approve)
            if text:
                self.send(text, files)
                self._answer_all(approve)
        except Exception as error:
            if self._unbuilt and "'NoneType' object has no attribute" in str(error):
                raise Misuse(
                    f"takes a {self._unbuilt.__name__}, and was given None, since the fixture has no `metadata` "
                    f"({error}). Give its fields there, or build it in a `factory`"
                ) from error
            raise
        if self.is_waiting:
            self._note_held_calls()
            return None
        output = self.output()
        return "" if output is None else output

    def _answer_all(self, approve: bool | None) -> None:
        answers = 0
        while approve is not None and self.is_waiting and self.takes(approve):
            answers += 1
            if answers > _MOST_ANSWERS:
                raise Misuse(
                    f"still asks after {_MOST_ANSWERS} answers. If it wants more than yes or no, use a `factory`"
                )
            if not approve:
                self._note_held_calls()
            self.answer(approve)

    def _note_held_calls(self) -> None:
        for name, call_id in self.held_calls():
            tools.not_run(name, call_id)

    def metadata_as(self, declared: Any) -> Any:
        """The run's context, as the type that the agent declares for it. None if there is nothing to make it of."""
        if declared in (None, type(None), object, Any):
            return self.metadata or None
        value: Any = self.metadata
        if declared in (str, int, float, bool) and len(value) == 1:
            (value,) = value.values()
            return as_returned(value, declared)
        built = as_returned(value, declared) if declared is not str else value
        if built is not value or not inspect.isclass(declared) or issubclass(declared, dict):
            return built
        if not self.metadata:
            self._unbuilt = declared
            return None  # Often only the tools use it, and those are mocked.
        raise Misuse(
            f"takes a {declared.__name__}, which cannot be made of the fixture's `metadata`{_fault(value, declared)}. "
            "Give its fields there, or build it in a `factory`"
        )


def _fault(value: Any, declared: type) -> str:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        TypeAdapter(declared).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        return f" ({': '.join([*map(str, first['loc']), first['msg']])})"
    except PydanticUserError:
        pass  # It has a field that is no data, such as a client.
    return ""
