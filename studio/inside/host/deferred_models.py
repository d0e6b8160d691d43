"""Pydantic models that are built on first use, as the vendors' SDKs' are. Each fork would build them again."""

import sys
from collections.abc import Iterator
from typing import Any

from .modules import file_of, is_installed, namespace_of


def _descendants(model: type) -> Iterator[Any]:
    children: list[type] = type.__subclasses__(model)
    for child in children:
        yield child
        yield from _descendants(child)


def _is_deferred_and_installed(model: Any) -> bool:
    module = model.__module__
    has_a_name = model is namespace_of(module).get(model.__qualname__)
    return has_a_name and bool(model.model_config.get("defer_build")) and is_installed(file_of(module))


def built_models() -> list[str]:
    """Those of installed packages, as `module:name`."""
    base = namespace_of("pydantic.main").get("BaseModel")
    if base is None:
        return []
    built = [model for model in _descendants(base) if getattr(model, "__pydantic_complete__", False)]
    return [f"{model.__module__}:{model.__name__}" for model in built if _is_deferred_and_installed(model)]


def build_model(reference: str) -> None:
    module, name = reference.split(":")
    if module in sys.modules:
        getattr(sys.modules[module], name).model_rebuild(raise_errors=False)
