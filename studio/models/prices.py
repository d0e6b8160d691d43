"""What a reply cost, in US dollars. None is unknown."""

from studio.domain.providers import Route
from studio.domain.vendors import VENDORS
from studio.wire.values import Reply

_TOKENS_PER_PRICE = 1_000_000


def stated_cost(route: Route, reply: Reply) -> float | None:
    """From studio.yaml."""
    price = route.price
    if price is None:
        return 0.0 if route.provider.spec.free else None
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    cached_price = price.input if price.cached_input is None else price.cached_input
    uncached = max(0, reply.input_tokens - reply.cached_tokens)
    total = uncached * price.input + reply.cached_tokens * cached_price + reply.output_tokens * price.output
    return total / _TOKENS_PER_PRICE


def listed_cost(route: Route, reply: Reply) -> float | None:
    """From the price list that genai-prices ships. It is stored with the reply, so that a replay need not load it."""
    if route.provider.spec.free or route.price or reply.input_tokens is None or reply.output_tokens is None:
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, cache_read_tokens=reply.cached_tokens
    )
    try:
        if route.provider.name in VENDORS:
            return float(calc_price(usage, route.name, provider_id=route.provider.name).total_price)
        return float(calc_price(usage, route.name, provider_api_url=route.provider.endpoint).total_price)
    except (LookupError, ValueError):
        return None
