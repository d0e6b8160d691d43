"""What a reply cost, in US dollars. None is unknown."""

from dataclasses import replace

from studio.domain.providers import Price, Route
from studio.domain.vendors import VENDORS
from studio.wire.registry import WIRES
from studio.wire.values import Reply

_TOKENS_PER_PRICE = 1_000_000
_STANDARD_TIERS = ("default", "auto", "standard", "standard_only", "on_demand", "unspecified")
# What Anthropic charges for writing to its cache, as multiples of the price of input.
_WRITE_FACTOR = 1.25
_LONG_WRITE_FACTOR = 2


def _write_prices(route: Route, price: Price) -> tuple[float | None, float | None]:
    """For the short-lived cache and the long-lived one."""
    if not WIRES[route.provider.spec.api].marks_the_cache:
        return price.cache_write, None
    if price.cache_write is None:
        return price.input * _WRITE_FACTOR, price.input * _LONG_WRITE_FACTOR
    return price.cache_write, price.input * _LONG_WRITE_FACTOR


def _at_stated_price(route: Route, price: Price, reply: Reply) -> float | None:
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    write_price, long_write_price = _write_prices(route, price)
    amounts = [
        (max(0, reply.input_tokens - reply.cached_tokens - reply.cache_write_tokens), price.input),
        (reply.cached_tokens, price.input if price.cached_input is None else price.cached_input),
        (reply.cache_write_tokens - reply.long_cache_write_tokens, write_price),
        (reply.long_cache_write_tokens, long_write_price),
        (reply.output_tokens, price.output),
    ]
    if any(count and each is None for count, each in amounts):
        return None
    return sum(count * (each or 0) for count, each in amounts) / _TOKENS_PER_PRICE


def _at_listed_price(route: Route, reply: Reply) -> float | None:
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    from genai_prices import Usage, calc_price

    tier = str(reply.service_tier or route.options.get("service_tier") or "default").lower()
    context = {"service_tier": tier}
    try:
        usage = Usage(
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cache_read_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            cache_write_1h_tokens=reply.long_cache_write_tokens,
        )
        if route.provider.name in VENDORS:
            found = calc_price(usage, route.name, provider_id=route.provider.name, price_context=context)
        else:
            found = calc_price(usage, route.name, provider_api_url=route.provider.endpoint, price_context=context)
    except (LookupError, ValueError):
        return None
    # For a tier that it does not know, the list gives the standard price.
    if tier not in _STANDARD_TIERS and all(each.when != context for each in found.model.price_variants or ()):
        return None
    return float(found.total_price)


def cost_of_tokens(route: Route, reply: Reply) -> float | None:
    if route.price:
        return _at_stated_price(route, route.price, reply)
    if route.provider.spec.free:
        return 0.0
    return _at_listed_price(route, reply)


def stated_cost(route: Route, reply: Reply) -> float | None:
    """From studio.yaml, or else as the reply itself says."""
    if route.price is None and route.provider.spec.free:
        return 0.0
    if route.price and not reply.has_other_charges:
        cost = _at_stated_price(route, route.price, reply)
        if cost is not None:
            return cost
    return reply.billed


def listed_cost(route: Route, reply: Reply) -> float | None:
    """From the price list that genai-prices ships. It is stored with the reply, so that a replay need not load it."""
    if route.provider.spec.free or route.price or reply.billed is not None or reply.has_other_charges:
        return None
    return _at_listed_price(route, reply)


def cache_saving(route: Route, reply: Reply) -> float | None:
    """What the provider's prompt cache took off the price. It is below 0 for a reply that only filled the cache."""
    if not reply.cached_tokens and not reply.cache_write_tokens:
        return 0.0
    cost = cost_of_tokens(route, reply)
    uncached = cost_of_tokens(route, replace(reply, cached_tokens=0, cache_write_tokens=0, long_cache_write_tokens=0))
    if cost is None or uncached is None:
        return None
    return uncached - cost
