"""The usage in a reply of Chat Completions or Responses, however its provider spells it."""

from studio.domain.values import Json
from studio.wire.values import Reply, token_count

_DOLLARS_PER_TICK = 1e-10


def _first_count(*values: Json) -> int | None:
    return next((value for value in values if token_count(value) is not None), None)


def _largest_count(*values: Json) -> int:
    return max(token_count(value) or 0 for value in values)


def _dollars(value: Json) -> float | None:
    if type(value) in (int, float) and value >= 0:
        return float(value)
    return None


def _billed(usage: dict[str, Json]) -> float | None:
    """OpenRouter, Perplexity and xAI say what a reply cost."""
    if ticks := token_count(usage.get("cost_in_usd_ticks")):
        return ticks * _DOLLARS_PER_TICK
    cost = usage.get("cost")
    if isinstance(cost, dict):
        return _dollars(cost.get("total_cost"))
    fee = _dollars(cost)
    if fee is None or not usage.get("is_byok"):
        return fee
    # With the user's own key, the provider behind the router sends a bill of its own.
    upstream = _dollars((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    if upstream is None:
        return None
    return fee + upstream


def add_usage(reply: Reply, body: dict[str, Json]) -> Reply:
    """Fills in the reply's tokens, its tier and what the provider billed."""
    usage = body.get("usage") or (body.get("x_groq") or {}).get("usage") or {}
    inputs = (
        usage.get("prompt_tokens_details")
        or usage.get("input_tokens_details")
        or usage.get("prompt_token_details")
        or {}
    )
    outputs = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    reply.input_tokens = _first_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    reply.output_tokens = _first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    total = token_count(usage.get("total_tokens"))
    if total and reply.input_tokens is not None:
        # Gemini and xAI bill thinking as output, and count it only in the total.
        reply.output_tokens = max(reply.output_tokens or 0, total - reply.input_tokens)
    reply.cached_tokens = _largest_count(
        inputs.get("cached_tokens"),
        usage.get("cached_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("cache_read_input_tokens"),
    )
    reply.cache_write_tokens = _largest_count(
        inputs.get("cache_write_tokens"),
        inputs.get("cache_creation_input_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    reply.service_tier = body.get("service_tier") or usage.get("service_tier")
    reply.billed = _billed(usage)
    half_day_writes = (inputs.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens")
    if half_day_writes or inputs.get("audio_tokens") or outputs.get("audio_tokens") or outputs.get("image_tokens"):
        reply.has_other_charges = True
    return reply
