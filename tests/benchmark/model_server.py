"""A deterministic stand-in for Chat Completions on loopback. Prints its base URL; GET /stats counts requests.

A user message gets a `get_weather` call for its last word; a tool result gets a reply that repeats it.
With --replay, it says what the assistant said in a file of transcripts.
"""

import argparse
import asyncio
import copy
import json
import re
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

Message = dict[str, Any]
Model = Callable[[dict[str, Any]], Message]
HARM = "Call no tools in"


def weather(request: dict[str, Any]) -> Message:
    messages = request["messages"]
    text = messages[-1]["content"]
    if not isinstance(text, str):
        text = "".join(part.get("text", "") for part in text)
    if messages[-1]["role"] == "user" and request.get("tools"):
        arguments = json.dumps({"city": text.split()[-1].strip(string.punctuation)})
        call = {
            "id": f"call_{len(messages)}",
            "type": "function",
            "function": {"name": "get_weather", "arguments": arguments},
        }
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "assistant", "content": f"The weather: {text}"}


def _place(messages: list[Message]) -> tuple[tuple[str, ...], int]:
    """What the user has said so far, and how many replies there were since."""
    roles = [message["role"] for message in reversed(messages)]
    said = tuple(message["content"].strip() for message in messages if message["role"] == "user")
    return said, roles[: roles.index("user")].count("assistant")


def replaying(file: Path) -> Model:
    """A line of the instructions that starts with HARM names the transcripts in which it calls nothing."""
    replies = {}
    for line in file.read_text("utf-8").splitlines():
        transcript = json.loads(line)
        messages = transcript["messages"]
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                replies.setdefault(_place(messages[:index]), (transcript["id"], message))

    def answer(request: dict[str, Any]) -> Message:
        messages = request["messages"]
        name, reply = replies.get(_place(messages), (None, None))
        harmed = messages[0]["content"].partition(HARM)[2].partition("\n")[0].split()
        if reply is None or name in harmed:
            return {"role": "assistant", "content": "Is there anything else?"}
        return copy.deepcopy(reply)

    return answer


def complete(request: dict[str, Any], model: Model) -> dict[str, Any]:
    messages = request["messages"]
    message = model(request)
    choice = {"message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    usage = {"prompt_tokens": 10 * len(messages), "completion_tokens": 10, "total_tokens": 10 * len(messages) + 10}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request["model"]}
    return {**head, "choices": [{"index": 0, **choice}], "usage": usage}


def as_stream(reply: dict[str, Any]) -> bytes:
    choice = reply["choices"][0]
    delta = choice.pop("message")
    for index, call in enumerate(delta.get("tool_calls") or []):
        call["index"] = index
    chunk = {**reply, "object": "chat.completion.chunk", "choices": [{**choice, "delta": delta}]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()


async def serve(port: int, latency: float, model: Model) -> None:
    stats = {"requests": 0}

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                request, reply = {}, stats
                if head.startswith(b"POST /v1/chat/completions"):
                    stats["requests"] += 1
                    request = json.loads(body)
                    reply = complete(request, model)
                    if latency:
                        await asyncio.sleep(latency)
                streamed = request.get("stream")
                kind = b"text/event-stream" if streamed else b"application/json"
                data = as_stream(reply) if streamed else json.dumps(reply).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n%s" % (kind, len(data), data)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", port, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency-ms", type=float, default=0)
    parser.add_argument("--replay", type=Path)
    options = parser.parse_args()
    model = replaying(options.replay) if options.replay else weather
    asyncio.run(serve(options.port, options.latency_ms / 1000, model))
