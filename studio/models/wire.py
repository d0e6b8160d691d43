"""What a wire format provides."""

from typing import Protocol

from studio.domain.providers import Api
from studio.domain.values import Json
from studio.models.chat import Chat
from studio.models.messages import Message, OutputFormat, Reply, ToolOffer
from studio.models.responses import Responses


class Assembly(Protocol):
    """Builds the body that a plain request would have got from a stream's events."""

    def add(self, event: Json) -> str:
        """Gives the text that the event adds."""

    def body(self) -> Json:
        """Raises BadReply if the stream broke off."""


class Wire(Protocol):
    path: str
    history_key: str
    stream_fields: bytes

    def head(
        self, options: dict[str, Json], instructions: str, tools: list[ToolOffer], output: OutputFormat | None
    ) -> tuple[dict[str, Json], list[Json]]:
        """A request's fields, and the items that come before its history."""

    def items(self, message: Message, verbatim: bool) -> list[Json]: ...

    def read(self, body: Json) -> Reply: ...

    def assembly(self) -> Assembly: ...


WIRES: dict[Api, Wire] = {"chat": Chat(), "responses": Responses()}
