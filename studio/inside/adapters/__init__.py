"""One small module for each framework. Its `install()` makes the framework's tools ask the studio for their results.

An adapter is installed as soon as the user's code has imported its framework, and never before. It declares a
tool only once it has replaced its body. So where it fails on a version, calls are withheld, and `function` still works.
"""

import importlib
import inspect
import sys
from typing import Any

from ..patching import after_import

ADAPTERS = {
    "agents": "agents_sdk",
    "anthropic.lib.tools": "anthropic",
    "dspy.clients.cache": "caches",
    "dspy.predict.react": "dspy",
    "google.adk": "adk",
    "google.genai": "google_genai",
    "langchain.agents.structured_output": "langchain.kinds:mark_output_tools",
    "langchain_core": "langchain.core",
    "langchain_core.caches": "caches",
    "langgraph.prebuilt": "langchain.graphs",
    "litellm.caching.caching": "caches",
    "mcp.client.session": "mcp",
    "pydantic_ai": "pydantic_ai",
    "pydantic_ai.mcp": "pydantic_ai:install_mcp",
    "smolagents": "smolagents",
}
"""Modules of this package, by the framework's module whose import calls for each. One may name another function."""


def require_use(function: Any, *names: str) -> None:
    """Raises LookupError unless the code of `function` mentions each of the attributes."""
    code = inspect.unwrap(function).__code__
    for name in names:
        if name not in code.co_names:
            raise LookupError(f"{code.co_name} does not use {name}")


def _install(name: str) -> None:
    module, _, function = ADAPTERS[name].partition(":")
    try:
        getattr(importlib.import_module(f"{__name__}.{module}"), function or "install")()
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        print(
            f"The studio does not know this version of {name}, and may not replace its tools: {error}", file=sys.stderr
        )


def adapt_frameworks() -> None:
    """For a process that runs an agent. Scorers and patchers get their frameworks unchanged."""
    after_import(ADAPTERS, _install)
