"""A stand-in for Anthropic's Messages API, which keeps threads, refuses what that API refuses, and bills as it does."""

import hashlib
import json
import re

from tests.support.model_server import ModelServer, Raw, Seen, pieces

SHORTEST_CACHED_TOKENS = 1024
LOOK_BACK_BLOCKS = 20
FIELDS = {
    *("model", "messages", "max_tokens", "system", "tools", "tool_choice", "stream", "thinking", "thread"),
    *("temperature", "top_p", "top_k", "stop_sequences", "metadata", "output_config", "cache_control"),
    *("service_tier", "speed", "context_management"),
}


def text(words):
    return {"type": "text", "text": words}


def thought(signature):
    return {"type": "thinking", "thinking": "Let me see.", "signature": signature}


def use(name, id="toolu_1", **args):
    return {"type": "tool_use", "id": id, "name": name, "input": args}


def reply(*blocks, stop=None):
    usual = "tool_use" if blocks and blocks[-1]["type"] == "tool_use" else "end_turn"
    return {"content": list(blocks), "stop_reason": stop or usual}


def blocks_of(content):
    return [text(content)] if isinstance(content, str) else content or []


def weather(body):
    """Looks up the last word of a question, then repeats the result."""
    number = len(body["messages"])
    last = blocks_of(body["messages"][-1]["content"])[-1]
    thinking = [thought(f"signed-{number}")] if "thinking" in body else []
    if last["type"] == "tool_result":
        return reply(*thinking, text(f"The weather: {blocks_of(last['content'])[0]['text']}"))
    if not body.get("tools") or body.get("tool_choice") == {"type": "none"}:
        return reply(text('{"answer": "done"}'))
    return reply(*thinking, use("get_weather", f"toolu_{number}", city=last["text"].split()[-1].strip("?")))


def prompt_blocks(body):
    blocks = [*body.get("tools", []), *blocks_of(body.get("system"))]
    return blocks + [block for message in body["messages"] for block in blocks_of(message["content"])]


def objections(body):
    yield from (f"{name}: Extra inputs are not permitted" for name in body.keys() - FIELDS)
    thinking = body.get("thinking", {})
    if body.get("max_tokens", 0) <= thinking.get("budget_tokens", 0):
        yield "max_tokens is missing or too small"
    blocks = prompt_blocks(body)
    if sum("cache_control" in each for each in [body, *blocks]) > 4:
        yield "too many cache marks"
    if any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
        yield "text blocks must not be empty"
    ids = [block["id"] for block in blocks if block.get("type") == "tool_use"]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]+", each) for each in ids):
        yield "tool_use ids must be unique and plain"
    if ids and not body.get("tools"):
        yield "tool_use blocks need tools"
    awaited = []
    turn_opening = None
    for number, message in enumerate(body["messages"]):
        content = blocks_of(message["content"])
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if message["role"] != ("user", "assistant")[number % 2] or not content:
            yield "roles must alternate, and each needs content"
        if results != awaited:
            yield "each tool_use needs its tool_result in the next message"
        awaited = [block["id"] for block in content if block["type"] == "tool_use"]
        if message["role"] == "assistant":
            turn_opening = turn_opening or content[0]["type"]
        elif not results:
            turn_opening = None
    if thinking.get("type") == "enabled" and turn_opening not in (None, "thinking", "redacted_thinking"):
        yield "the turn must start with a thinking block"


def events_of(message):
    usage = message["usage"]
    opening = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        deltas = []
        if block["type"] == "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
            block = text("")
        elif block["type"] == "thinking":
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            block = {"type": "thinking", "thinking": "", "signature": ""}
        elif "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces(json.dumps(block["input"]))]
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def as_stream(events):
    lines = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, lines, {"content-type": "text/event-stream"})


def refusal(message, status=400, kind="invalid_request_error"):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": message}})


class PromptCache:
    """Four characters are a token. An entry is written at a mark, and found at most 20 blocks before one."""

    def __init__(self):
        self.entries = set()
        self.billed = 0
        self.uncached = 0

    def bill(self, body):
        """The usage, and the entries that become readable once the response has begun."""
        digest = hashlib.sha256(body["model"].encode())
        prefixes = []
        marks = []
        tokens = 0
        for index, block in enumerate(prompt_blocks(body)):
            content = json.dumps({key: block[key] for key in block if key != "cache_control"})
            digest.update(content.encode())
            tokens += len(content) // 4
            prefixes.append((tokens, digest.hexdigest()))
            if "cache_control" in block and tokens >= SHORTEST_CACHED_TOKENS:
                marks.append(index)
        in_reach = [each for mark in marks for each in prefixes[max(0, mark - LOOK_BACK_BLOCKS + 1) : mark + 1]]
        read = max((size for size, key in in_reach if key in self.entries), default=0)
        written = prefixes[marks[-1]][0] - read if marks else 0
        plain = tokens - read - written
        self.billed += plain + 1.25 * written + 0.1 * read
        self.uncached += tokens
        usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return usage | {"output_tokens": 10}, {prefixes[mark][1] for mark in marks}


class AnthropicServer(ModelServer):
    """`model` answers each request, with its thread written out."""

    def __init__(self):
        super().__init__()
        self.behaviour = self._answer
        self.model = weather
        self.cache = PromptCache()
        self.threads = {}

    def _answer(self, seen: Seen):
        body = seen.body
        if "count_tokens" in seen.path:
            return Raw(200, {"input_tokens": 42})
        if previous := body.get("thread", {}).get("previous_message_id"):
            if previous not in self.threads or "tools" in body or "system" in body:
                return refusal("the thread is unknown, or its fields are repeated")
            kept = self.threads[previous]
            body = kept | body | {"messages": kept["messages"] + body["messages"]}
        if objection := next(objections(body), None):
            return refusal(objection)
        with self.lock:
            usage, entries = self.cache.bill(body)
        name = hashlib.sha256(json.dumps(body["messages"]).encode()).hexdigest()[:12]
        message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": body["model"]}
        message |= {"stop_sequence": None, "usage": usage, **self.model(body)}
        with self.lock:
            self.cache.entries |= entries
        if "thread" in body:
            kept = {key: body[key] for key in ("tools", "system") if key in body}
            said = {"role": "assistant", "content": message["content"]}
            self.threads[message["id"]] = kept | {"messages": [*body["messages"], said]}
        return as_stream(events_of(message)) if body.get("stream") else Raw(200, message)
