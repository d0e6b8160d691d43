"""An agent, an `App` or a `Runner` of Google's Agent Development Kit."""

import copy
from collections.abc import Callable
from typing import Any

from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.auth.credential_service.in_memory_credential_service import InMemoryCredentialService
from google.adk.memory import InMemoryMemoryService
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from ...api import AgentContext, File
from .driver import Driver, content_of

_CONFIRMATION = "adk_request_confirmation"


def _memory_over(real: Any) -> Any:
    """It finds what the app remembers too, but adds nothing to that."""
    memory = InMemoryMemoryService()
    search_own = memory.search_memory

    async def search_both(**query: Any) -> Any:
        found = await search_own(**query)
        found.memories[:0] = (await real.search_memory(**query)).memories
        return found

    memory.search_memory = search_both
    return memory


def _runner_in_memory(found: Any) -> Any:
    if isinstance(found, App):
        return InMemoryRunner(app=found)
    if not isinstance(found, Runner):
        return InMemoryRunner(agent=found)
    runner = copy.copy(found)
    runner.session_service = InMemorySessionService()
    runner.artifact_service = found.artifact_service and InMemoryArtifactService()
    runner.memory_service = found.memory_service and _memory_over(found.memory_service)
    runner.credential_service = found.credential_service and InMemoryCredentialService()
    return runner


class AdkDriver(Driver):
    def __init__(self, found: Any, context: AgentContext, call: Callable[..., Any]) -> None:
        super().__init__(context, call)
        self._runner = _runner_in_memory(found)
        self._ids = {"user_id": context.resource_id, "session_id": context.thread_id}
        call(
            self._runner.session_service.create_session,
            app_name=self._runner.app_name,
            state=self.metadata,
            **self._ids,
        )
        self._requests: list[Any] = []
        self._output: Any = None

    async def _run(self, parts: list[types.Part]) -> None:
        self._requests = []
        self._output = None
        async for event in self._runner.run_async(new_message=types.Content(role="user", parts=parts), **self._ids):
            self._requests += [call for call in event.get_function_calls() if call.name == _CONFIRMATION]
            said = (event.content and event.content.parts) or []
            text = "".join(part.text for part in said if part.text and not part.thought)
            if text and event.is_final_response():
                self._output = text
            elif getattr(event, "output", None) is not None:  # From a node of a workflow.
                self._output = event.output

    def send(self, text: str, files: list[File]) -> None:
        parts = [types.Part.from_bytes(data=content_of(file), mime_type=file.media_type) for file in files]
        self.call(self._run, [types.Part(text=text), *parts])

    def answer(self, approve: bool) -> None:
        answers = [
            types.FunctionResponse(id=request.id, name=_CONFIRMATION, response={"confirmed": approve})
            for request in self._requests
        ]
        self.call(self._run, [types.Part(function_response=each) for each in answers])

    @property
    def is_waiting(self) -> bool:
        return bool(self._requests)

    def held_calls(self) -> list[tuple[str, str | None]]:
        calls = [request.args["originalFunctionCall"] for request in self._requests]
        # The kit makes up an id where the model gave none.
        return [(call["name"], None if call["id"].startswith("adk-") else call["id"]) for call in calls]

    def output(self) -> Any:
        return self._output
