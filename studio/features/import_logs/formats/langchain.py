"""The messages of LangChain and LangGraph, as `dumpd`, `messages_to_dict` and `model_dump` write them."""

from studio.domain.values import Json

_ROLES = {
    **dict.fromkeys(("human", "user", "chat"), "user"),
    **dict.fromkeys(("ai", "assistant"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "system": "system",
}


def _role(class_name: Json) -> str | None:
    return _ROLES.get(str(class_name).lower().removesuffix("chunk").removesuffix("message"))


def as_chat_message(item: dict[str, Json]) -> dict[str, Json] | None:
    """The message with Chat Completions' keys, or None if it is not LangChain's."""
    if "lc" in item and isinstance(item.get("id"), list):
        role = _role(item["id"][-1])
        fields = item.get("kwargs") or item.get("lc_kwargs")
    else:
        role = _role(item.get("type"))
        if "additional_kwargs" in item:
            role = role or item.get("role")
        fields = item.get("data", item)
    if role is None or not isinstance(fields, dict) or not fields.keys() & {"content", "blocks", "tool_calls"}:
        return None
    extra = fields.get("additional_kwargs") or {}
    message = {"role": role, **extra, **fields}
    calls = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    message["tool_calls"] = calls or extra.get("tool_calls")
    return message
