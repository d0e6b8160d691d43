"""Keeps clients' caches of model replies out of a conversation.

A cached reply would never pass the gateway, so it would be the same in every trial and on every model, and its tool
calls would go unseen. And a scripted reply must not be left in the cache that the app itself uses.
"""

import sys
from typing import Any


def _nothing(*args: Any, **keywords: Any) -> None:
    return None


async def _nothing_awaited(*args: Any, **keywords: Any) -> None:
    return None


def _empty_langchain_cache(cache: Any, /, **keywords: Any) -> None:
    cache.lookup = cache.update = _nothing
    cache.alookup = cache.aupdate = _nothing_awaited


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def install() -> None:
    """Runs after the import of each of the three."""
    if cache := _loaded("dspy.clients.cache", "Cache"):
        cache.get = cache.put = _nothing
    if cache := _loaded("litellm.caching.caching", "Cache"):
        cache.should_use_cache = _nothing
    if base := _loaded("langchain_core.caches", "BaseCache"):
        base.__init_subclass__ = classmethod(_empty_langchain_cache)
        for cache in base.__subclasses__():
            _empty_langchain_cache(cache)
