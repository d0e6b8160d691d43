"""One small module for each framework. Its `install()` makes the framework's tools ask the studio for their results.

An adapter is installed as soon as the user's code has imported its framework, and never before. It declares a
tool only once it has replaced its body. So where it fails on a version, calls are withheld, and `function` still works.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

ADAPTERS = {
    "agents": "agents_sdk",
    "anthropic.lib.tools": "anthropic",
    "dspy.clients.cache": "caches",
    "dspy.predict.react": "dspy",
    "google.adk": "adk",
    "google.genai": "google_genai",
    "langchain.agents.structured_output": "langchain.outputs",
    "langchain_core": "langchain.core",
    "langchain_core.caches": "caches",
    "langgraph.prebuilt": "langchain.graphs",
    "litellm.caching.caching": "caches",
    "mcp.client.session": "mcp",
    "pydantic_ai": "pydantic_ai",
    "pydantic_ai.mcp": "pydantic_ai_mcp",
    "smolagents": "smolagents",
}
"""Modules of this package, by the framework's module whose import calls for each."""


def _install(name: str) -> None:
    try:
        importlib.import_module(f"{__name__}.{ADAPTERS[name]}").install()
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        print(
            f"The studio does not know this version of {name}, and may not replace its tools: {error}", file=sys.stderr
        )


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in ADAPTERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            _install(name)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def adapt_frameworks() -> None:
    """For a process that runs an agent. Scorers and patchers get their frameworks unchanged."""
    sys.meta_path.insert(0, _Finder())
