"""One module for each framework whose agent object can be a suite's `target`. Its driver takes it through turns."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from ...api import AgentContext
from ..values import Misuse
from .driver import Driver

_DRIVERS = {
    ("agents", "Agent"): "agents_sdk:AgentsSdkDriver",
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai:PydanticAiDriver",
    ("langgraph", "Pregel"): "langgraph:LangGraphDriver",
    ("langgraph", "StateGraph"): "langgraph:LangGraphDriver",
    ("langchain_classic", "AgentExecutor"): "langchain:LangChainDriver",
    ("langchain_core", "RunnableWithMessageHistory"): "langchain:LangChainDriver",
    ("google.adk", "BaseAgent"): "adk:AdkDriver",
    ("google.adk", "BaseNode"): "adk:AdkDriver",
    ("google.adk", "App"): "adk:AdkDriver",
    ("google.adk", "Runner"): "adk:AdkDriver",
}
"""By the package and name of a class, so that no framework is imported to tell what an object is."""


def _driver_name(found: Any) -> str | None:
    """None for an object that cannot be a `target`."""
    for each in type(found).__mro__:
        for (package, name), driver in _DRIVERS.items():
            if each.__name__ == name and each.__module__.startswith(f"{package}."):
                return driver
    return None


def _described(found: Any) -> str:
    if inspect.isclass(found):
        return "a class"
    if inspect.isroutine(found):
        return "a function"
    return f"of the type {type(found).__module__}.{type(found).__name__}".replace("builtins.", "")


def start(found: Any, context: AgentContext, call: Callable[..., Any]) -> Driver:
    """Begins a conversation. `call` calls a function, and waits for it if it is async."""
    name = _driver_name(found)
    if name is None:
        raise Misuse(
            f"is {_described(found)}, but a `target` is an agent object of the OpenAI Agents SDK, Pydantic AI, "
            "LangChain, LangGraph or Google ADK. For anything else, name a `factory` in its place. "
            "`studio attach` writes one, if you name a function from the user's text to the answer"
        )
    module, _, driver_class = name.partition(":")
    driver: Driver = getattr(importlib.import_module(f"{__name__}.{module}"), driver_class)(found, context, call)
    return driver
