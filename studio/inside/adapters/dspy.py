"""DSPy's `ReAct` ends a turn with a tool of its own."""

import importlib
from functools import wraps
from typing import Any

from .. import tools


def _declare(agent: Any) -> None:
    """In older releases, a tool with this name is the user's."""
    if "submit" in agent.tools and agent.tools["submit"].func.__module__.startswith("dspy."):
        tools.declare(outputs=["submit"], framework=False)


def install() -> None:
    react: Any = importlib.import_module("dspy.predict.react").ReAct
    forward = react.forward
    forward_async = react.aforward

    @wraps(forward)
    def declare_and_forward(agent: Any, /, **inputs: Any) -> Any:
        _declare(agent)
        return forward(agent, **inputs)

    @wraps(forward_async)
    async def declare_and_forward_async(agent: Any, /, **inputs: Any) -> Any:
        _declare(agent)
        return await forward_async(agent, **inputs)

    react.forward = declare_and_forward
    react.aforward = declare_and_forward_async
