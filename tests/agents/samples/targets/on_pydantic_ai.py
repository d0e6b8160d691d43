from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, RunContext
from shop import PICTURE, Customer, Receipt, greeting, really

agent = Agent("openai-chat:m", deps_type=Customer, output_type=[str, Receipt, DeferredToolRequests])


@agent.instructions
def instructions(context: RunContext[Customer]):
    return greeting(context.deps)


@agent.tool_plain(requires_approval=True)
def refund(amount: int) -> str:
    return really("paid")


@agent.tool_plain
def lookup() -> str:
    return really("found")


def converse(turns, metadata):
    deps = Customer(**metadata)
    result = None
    for turn in turns:
        if prompt := turn.get("input"):
            if "files" in turn:
                prompt = [prompt, BinaryContent(PICTURE, media_type="image/png")]
            result = agent.run_sync(prompt, deps=deps, message_history=result and result.all_messages())
        while isinstance(result.output, DeferredToolRequests) and "approve" in turn:
            answers = result.output.build_results(
                approvals={call.tool_call_id: turn["approve"] for call in result.output.approvals}
            )
            result = agent.run_sync(deps=deps, message_history=result.all_messages(), deferred_tool_results=answers)
        yield None if isinstance(result.output, DeferredToolRequests) else result.output
