"""A hand-written loop over an MCP client. It connects and lists the tools once, for all of its conversations."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from openai import AsyncOpenAI

shared = {}


async def stay_connected(ready):
    server = StdioServerParameters(command=sys.executable, args=["shop_server.py"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        listed = [tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools]
        functions = [{"name": tool["name"], "parameters": tool["inputSchema"]} for tool in listed]
        shared.update(session=session, tools=[{"type": "function", "function": each} for each in functions])
        ready.set()
        await asyncio.Event().wait()


async def make(context):
    if not shared:
        ready = asyncio.Event()
        shared["task"] = asyncio.create_task(stay_connected(ready))
        await ready.wait()
    client = AsyncOpenAI()

    async def respond(text):
        messages = [{"role": "user", "content": text}]
        while True:
            reply = await client.chat.completions.create(
                model=context.metadata["scenario"], messages=messages, tools=shared["tools"]
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                content = "Not allowed"
                if context.metadata.get("approved", True):
                    result = await shared["session"].call_tool(call.function.name, json.loads(call.function.arguments))
                    fields = result.model_dump(by_alias=True, exclude_none=True)
                    content = json.dumps([fields.get(name) for name in ("content", "structuredContent", "isError")])
                messages.append({"role": "tool", "tool_call_id": call.id, "content": content})

    return respond
