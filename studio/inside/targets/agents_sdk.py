"""An `Agent` of the OpenAI Agents SDK."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, get_args, get_origin, get_type_hints

from agents import Agent, RunContextWrapper, Runner, SQLiteSession

from ...api import AgentContext, File
from .driver import Driver

_sessions: dict[str, SQLiteSession] = {}
"""By id: what stands in for the app's sessions in this conversation."""


def _with_sessions_in_memory(run: Callable[..., Any]) -> Callable[..., Any]:
    """For the runs that the agent starts itself, as `as_tool(session=...)` does."""

    @wraps(run)
    def run_in_memory(*args: Any, session: Any = None, **options: Any) -> Any:
        if session is not None:
            session = _sessions.setdefault(session.session_id, SQLiteSession(session.session_id))
        return run(*args, session=session, **options)

    return run_in_memory


for _name in ("run", "run_sync", "run_streamed"):
    setattr(Runner, _name, classmethod(_with_sessions_in_memory(getattr(Runner, _name).__func__)))


def _context_types(agent: Any, seen: set[int]) -> Iterator[Any]:
    """From `Agent[T]`, and from each `RunContextWrapper[T]` that its functions take. Then those of its hand-offs."""
    seen.add(id(agent))
    yield from get_args(getattr(agent, "__orig_class__", None))
    functions = [agent.instructions]
    functions += [each.guardrail_function for each in (*agent.input_guardrails, *agent.output_guardrails)]
    functions += [getattr(tool, name, None) for tool in agent.tools for name in ("__wrapped__", "is_enabled")]
    for function in filter(callable, functions):
        with suppress(Exception):  # Annotations may name what only a type checker imports.
            for hint in get_type_hints(function).values():
                if issubclass(get_origin(hint) or object, RunContextWrapper):
                    yield from get_args(hint)
    for other in agent.handoffs:
        if isinstance(other, Agent) and id(other) not in seen:
            yield from _context_types(other, seen)


def _with_calls_closed(history: list[Any]) -> list[Any]:
    """Providers refuse a call that has no result, such as one whose request for approval has lapsed."""
    answered = {item["call_id"] for item in history if item.get("type") == "function_call_output"}
    calls = [item["call_id"] for item in history if item.get("type") == "function_call"]
    refusal = {"type": "function_call_output", "output": "The call was not approved."}
    return [*history, *({**refusal, "call_id": each} for each in calls if each not in answered)]


def _part(file: File) -> dict[str, str]:
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": file.url, "detail": "auto"}
    return {"type": "input_file", "file_data": file.url, "filename": file.name}


class AgentsSdkDriver(Driver):
    def __init__(self, agent: Any, context: AgentContext, call: Callable[..., Any]) -> None:
        super().__init__(context, call)
        _sessions.clear()
        self._agent = agent
        declared = (each for each in _context_types(agent, set()) if each not in (Any, type(None)))
        self._context = self.metadata_as(next(declared, None))
        self._result: Any = None

    def _run(self, input: Any, **options: Any) -> None:
        self._result = self.call(Runner.run, self._agent, input, **options)

    def send(self, text: str, files: list[File]) -> None:
        history = []
        if self._result:
            history = _with_calls_closed(self._result.to_input_list())
            self._agent = self._result.last_agent
        content = [{"type": "input_text", "text": text}, *map(_part, files)] if files else text
        # The fixture's `maxSteps` is the limit.
        self._run([*history, {"role": "user", "content": content}], context=self._context, max_turns=sys.maxsize)

    def answer(self, approve: bool) -> None:
        state = self._result.to_state()
        decide = state.approve if approve else state.reject
        for request in self._result.interruptions:
            decide(request)
        self._run(state)

    @property
    def is_waiting(self) -> bool:
        return bool(self._result and self._result.interruptions)

    def held_calls(self) -> list[tuple[str, str | None]]:
        return [(request.name, request.call_id) for request in self._result.interruptions]

    def output(self) -> Any:
        return self._result.final_output
