"""What the studio asks of users' Python."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from numbers import Real
from types import FunctionType
from typing import Any

from ... import api
from ..files import own_modules
from ..values import Misuse, jsonable
from .environment import HostedEnvironment
from .modules import is_users, namespace_of


def _api() -> Any:
    """The copy of the module that users' code has imported, so that its classes are the ones that it gets."""
    imported = sys.modules.get("studio.api")
    return imported if hasattr(imported, "AgentContext") else api


def _field(value: Any, *names: str) -> Any:
    fields = value if isinstance(value, Mapping) else {name: getattr(value, name, None) for name in names}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _as_score(returned: Any) -> tuple[float, str]:
    score = returned
    reason = ""
    if isinstance(returned, tuple) and len(returned) == 2:
        score, reason = returned
    elif _field(returned, "score") is not None:
        score = _field(returned, "score")
        reason = _field(returned, "reason")
    if type(score).__module__ == "numpy":
        score = score.item()
    if not isinstance(score, Real) or not 0 <= float(score) <= 1:
        raise Misuse(f"returned {returned!r:.100}; a scorer returns a bool, a number from 0 to 1, or a Score")
    return float(score), str(reason or "")


def _camel_config(data: Any) -> Any:
    """Python spells the config's own keys in snake case, and leaves unset ones as None."""
    if isinstance(data, list):
        return [_camel_config(entry) for entry in data]
    if not isinstance(data, dict):
        return data
    return {
        re.sub("_([a-z])", lambda match: match[1].upper(), key): _camel_config(value) if key == "model" else value
        for key, value in data.items()
        if value is not None
    }


def _turn(input: str, output: str, tool_calls: list[Any], blocked_calls: list[Any]) -> Any:
    made = [_api().ToolCall(**call) for call in tool_calls]
    return _api().Turn(input, output, made, [_api().ToolCall(**call) for call in blocked_calls])


def _context(environment: dict[str, str]) -> Any:
    now = environment["STUDIO_NOW"]
    return _api().AgentContext(
        base_url=environment["OPENAI_BASE_URL"],
        api_key=environment["OPENAI_API_KEY"],
        thread_id=environment["STUDIO_THREAD_ID"],
        resource_id=environment["STUDIO_RESOURCE_ID"],
        tools_url=environment["STUDIO_TOOLS_URL"],
        metadata=json.loads(environment["STUDIO_METADATA"]),
        now=datetime.fromisoformat(now.replace("Z", "+00:00")) if now else None,
    )


def _guard_namesakes(mocks: Iterable[str]) -> None:
    """Has each of the user's functions and methods that has the name of a mock ask the studio before it runs.

    Otherwise a mock that is attached to nothing would be passed over, where the user's code calls the function itself.
    """
    from ..functions import body_of

    names = set(mocks)
    for module in list(own_modules):
        namespace = namespace_of(module)
        classes = [vars(value) for value in list(namespace.values()) if issubclass(type(value), type)]
        for holder in (namespace, *classes):
            for name in names.intersection(holder):
                function = inspect.unwrap(holder[name])
                is_a_def = type(function) is FunctionType and function.__name__ == name
                if is_a_def and is_users(function.__code__.co_filename):
                    body_of(function)


class Operations:
    def __init__(self, resolve: Callable[[str, str], Any]) -> None:
        self._resolve = resolve
        self.awaited: Any = None
        self._loop: Any = None
        self._agent: Any = None
        self._driver: Any = None
        self._environment: Any = None

    def _call(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self.function(function)
        returned = function(*args, **keywords)
        if not inspect.isawaitable(returned):
            return returned
        import asyncio

        # One loop for the process: clients made in one turn are used in the next.
        self._loop = self._loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self.awaited = returned
        try:
            return self._loop.run_until_complete(returned)
        finally:
            self.awaited = None

    def function(self, found: Any) -> None:
        if not callable(found):
            raise Misuse(f"is a {type(found).__name__}, not a function")

    def load(self, found: Any) -> None:
        """Finding it has imported its module, and that is all."""

    def config(self, found: Any) -> Any:
        if isinstance(found, str | list | tuple | Mapping):
            data = jsonable(dict(found) if isinstance(found, Mapping) else found)
        else:
            data = jsonable(
                {"model": _field(found, "model"), "defaultOptions": _field(found, "defaultOptions", "default_options")}
            )
        return _camel_config(data)

    def input_schema(self, found: Any, mode: str = "validation") -> Any:
        if isinstance(found, Mapping):
            return jsonable(dict(found))
        from pydantic import TypeAdapter

        return TypeAdapter(found).json_schema(mode=mode)  # type: ignore[arg-type]

    def output_schema(self, found: Any) -> Any:
        return self.input_schema(found, "serialization")

    def patch(self, found: Any, tool: str, responses: list[Any]) -> Any:
        patched = [self._call(found, tool, response) for response in responses]
        if any(after is None and before is not None for before, after in zip(responses, patched, strict=True)):
            raise Misuse(f"returned None for {tool}; a patcher returns the response")
        return jsonable(patched)

    def score(self, found: Any, run: dict[str, Any], args: dict[str, Any]) -> tuple[float, str]:
        turns = [_turn(**turn) for turn in run["turns"]]
        folder = run.get("state_folder")
        state_file = folder and os.path.join(folder, str(run["last_turn"]))
        return _as_score(self._call(found, _api().Run(run["input"], run["output"], turns, state_file), **args))

    def start_environment(self, found: Any, args: dict[str, Any], kept_turns: list[int]) -> None:
        self._environment = HostedEnvironment(self._call(found, **args), self._call, kept_turns)

    def call_environment(self, found: Any, *call: Any) -> Any:
        return self._environment.answer(*call)

    def read_environment(self, found: Any, turn: int, paths: list[str], folder: str | None) -> Any:
        return self._environment.read(turn, paths, folder)

    def start_agent(self, found: Any, environment: dict[str, str], mocks: list[str], key: str) -> None:
        """`key` is `target` or `factory`."""
        from .. import targets, tools
        from ..hook import definitions

        os.environ.update(environment)
        tools.start_conversation()
        named = definitions.check_all()
        tools.declare(replaced=named, framework=False)
        _guard_namesakes(set(mocks) - set(named))
        if key == "target":
            self._driver = targets.start(found, _context(environment), self._call)
            return
        self._agent = self._call(found, _context(environment))
        if not callable(self._agent):
            raise Misuse(f"returned {self._agent!r:.100}; a factory returns a function from input to output")

    def turn(self, found: Any, text: str, files: list[dict[str, str]], approve: bool | None) -> str | None:
        """None if the turn ends at a request for approval."""
        attached = [_api().File(**file) for file in files]
        output = self._driver.turn(text, attached, approve) if self._driver else self._respond(text, attached)
        if output is None or isinstance(output, str):
            return output
        return json.dumps(jsonable(output), ensure_ascii=False)

    def _respond(self, text: str, files: list[Any]) -> Any:
        if files and "files" not in inspect.signature(self._agent).parameters:
            raise Misuse("gave a function that has no `files` parameter, but this turn has files")
        keywords = {"files": files} if files else {}
        output = self._call(self._agent, text, **keywords)
        if output is None:
            raise Misuse("gave a function that returned None; it should return the turn's output")
        return output
