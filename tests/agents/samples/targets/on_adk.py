import asyncio

from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.genai import types
from shop import PICTURE, really


def refund(amount: int) -> str:
    return really("paid")


def lookup() -> str:
    return really("found")


billing = Agent(name="billing", model=OpenAILlm(model="m"), instruction="Bill.", tools=[lookup])
root_agent = Agent(
    name="shop",
    model=OpenAILlm(model="m"),
    instruction="Serve {name?}.",
    tools=[FunctionTool(refund, require_confirmation=True), lookup],
    sub_agents=[billing],
)
app = App(name="shop", root_agent=root_agent)
agent = Runner(app=app, session_service=SqliteSessionService("app.db"))
loop = asyncio.new_event_loop()


def converse(turns, metadata):
    runner = InMemoryRunner(app=app)
    session = loop.run_until_complete(
        runner.session_service.create_session(app_name="shop", user_id="u", state=metadata)
    )

    async def last_part(*parts):
        message = types.Content(role="user", parts=list(parts))
        events = [each async for each in runner.run_async(user_id="u", session_id=session.id, new_message=message)]
        return next(each for each in reversed(events) if each.content.role == "model" or each.long_running_tool_ids)

    event = None
    for turn in turns:
        if "input" in turn:
            files = [types.Part.from_bytes(data=PICTURE, mime_type="image/png") for _ in turn.get("files", ())]
            event = loop.run_until_complete(last_part(types.Part(text=turn["input"]), *files))
        while event.long_running_tool_ids and "approve" in turn:
            (request,) = event.get_function_calls()
            answer = types.FunctionResponse(id=request.id, name=request.name, response={"confirmed": turn["approve"]})
            event = loop.run_until_complete(last_part(types.Part(function_response=answer)))
        yield event.content.parts[0].text
