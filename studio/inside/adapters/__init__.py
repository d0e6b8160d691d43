"""One small module for each framework. Its `install()` makes the framework's tools ask the studio for their results.

An adapter is installed as soon as the user's code has imported its framework, and never before.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import NamedTuple


class Adapter(NamedTuple):
    module: str
    """Its module in this package."""
    distribution: str
    """The framework's name for pip."""


ADAPTERS: dict[str, Adapter] = {
    "agents": Adapter("agents_sdk", "openai-agents"),
    "anthropic.lib.tools": Adapter("anthropic", "anthropic"),
    "dspy.clients.cache": Adapter("caches", "dspy"),
    "google.adk": Adapter("adk", "google-adk"),
    "google.genai": Adapter("google_genai", "google-genai"),
    "langchain.agents.structured_output": Adapter("langchain.outputs", "langchain"),
    "langchain_core": Adapter("langchain.core", "langchain-core"),
    "langchain_core.caches": Adapter("caches", "langchain-core"),
    "langgraph.prebuilt": Adapter("langchain.graphs", "langgraph"),
    "litellm.caching.caching": Adapter("caches", "litellm"),
    "mcp.client.session": Adapter("mcp", "mcp"),
    "pydantic_ai": Adapter("pydantic_ai", "pydantic-ai-slim"),
    "pydantic_ai.mcp": Adapter("pydantic_ai_mcp", "pydantic-ai-slim"),
}
"""By the framework's module whose import calls for it."""


class UnknownVersion(BaseException):
    """No Exception, so that neither the framework nor the user's code can catch it and run a real tool."""


def _install(adapter: Adapter) -> None:
    try:
        importlib.import_module(f"{__name__}.{adapter.module}").install()
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        from importlib.metadata import version

        raise UnknownVersion(
            f"the studio does not know how to replace the tools of {adapter.distribution} "
            f"{version(adapter.distribution)} ({error}). Upgrade the studio, or use another version"
        ) from None


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in ADAPTERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            _install(ADAPTERS[name])

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def adapt_frameworks() -> None:
    """For a process that runs an agent. Scorers and patchers get their frameworks unchanged."""
    sys.meta_path.insert(0, _Finder())
