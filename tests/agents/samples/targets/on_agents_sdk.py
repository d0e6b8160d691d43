import base64
from pathlib import Path

from agents import Agent, RunContextWrapper, Runner, SQLiteSession, function_tool, set_default_openai_api
from shop import PICTURE, Customer, Receipt, greeting, really

set_default_openai_api("chat_completions")


@function_tool(needs_approval=True)
def refund(amount: int) -> str:
    return really("paid")


@function_tool
def lookup() -> str:
    return really("found")


class AppSession(SQLiteSession):
    async def add_items(self, items):
        Path("app.db").touch()
        await super().add_items(items)


def instructions(context: RunContextWrapper[Customer], agent):
    return greeting(context.context)


billing = Agent("billing", instructions="Bill.", model="m", tools=[lookup], output_type=Receipt)
expert = Agent("expert", model="m", tools=[refund]).as_tool("expert", "Refunds.", session=AppSession("expert"))
agent = Agent("shop", instructions=instructions, model="m", tools=[refund, lookup, expert], handoffs=[billing])


def converse(turns, metadata):
    session = SQLiteSession("alone")
    current = agent
    result = None
    for turn in turns:
        if content := turn.get("input"):
            if "files" in turn:
                url = f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"
                content = [{"type": "input_text", "text": content}, {"type": "input_image", "image_url": url}]
            message = {"role": "user", "content": content}
            result = Runner.run_sync(current, [message], session=session, context=Customer(**metadata))
        while result.interruptions and "approve" in turn:
            state = result.to_state()
            for request in result.interruptions:
                (state.approve if turn["approve"] else state.reject)(request)
            result = Runner.run_sync(current, state, session=session)
        current = result.last_agent
        yield result.final_output
