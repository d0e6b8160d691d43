"""Takes an agent's own code, a command or a factory, through a conversation."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass

from studio.agents.child import Child, Exited
from studio.agents.connection import AgentConnection
from studio.agents.gateway import Gateway
from studio.agents.hosting import Hosting
from studio.api import AgentContext
from studio.domain.messages import Message
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import Trial
from studio.domain.suite import Suite
from studio.domain.text import clip
from studio.domain.values import as_text
from studio.engine.conversation import Conversation
from studio.engine.turn_loop import Agent
from studio.loading.discovery import relative
from studio.loading.files import Dependent
from studio.loading.locating import locate
from studio.loading.mentions import wrong_mentions

_STACK_FRAME = re.compile(r'File "([^"]+)", line (\d+)|(?:file://)?(/[^\s():]+):(\d+)')


@dataclass
class _Agent:
    say: Callable[[str], Coroutine[None, None, str]]
    overdue: Callable[[str], Awaitable[StudioError]]
    is_running: Callable[[], bool]


def _environment(suite: Suite, context: AgentContext) -> dict[str, str]:
    environment = suite.project.environment_without_keys
    no_proxy = ",".join(filter(None, ["127.0.0.1", environment.get("no_proxy") or environment.get("NO_PROXY")]))
    return {
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # That SDK would post each conversation to OpenAI.
        **environment,
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        "OPENAI_BASE_URL": context.base_url,
        "OPENAI_API_KEY": context.api_key,
        "STUDIO_THREAD_ID": context.thread_id,
        "STUDIO_RESOURCE_ID": context.resource_id,
    }


def _crash(child: Child, exited: Exited, suite: Suite) -> StudioError:
    """At the line of the project that its last words name, if they name one."""
    root = suite.project.root
    words = "\n".join(child.last_words)
    lines = [line.strip() for line in words.splitlines() if line.strip()]
    cause = next((line for line in reversed(lines) if re.match(r"[\w.]*(Error|Exception)", line)), "".join(lines[-1:]))
    message = f"the agent {exited} before it answered" + (f": {clip(cause, 300)}" if cause else "")
    frames = _STACK_FRAME.findall(words)
    for python_file, python_line, file, line in reversed(frames) if "Traceback" in words else frames:
        path = os.path.join(root, python_file or file)
        if (
            path.startswith(root)
            and os.path.isfile(path)
            and not re.search("site-packages|node_modules", path[len(root) :])
        ):
            return StudioError(Problem(message, relative(path, root), int(python_line or line)))
    return StudioError(message)


@asynccontextmanager
async def _command(conversation: Conversation, context: AgentContext) -> AsyncIterator[_Agent]:
    suite = conversation.case.suite
    command = suite.agent.command or []
    python = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    try:
        child = await Child.start(command, suite.project.root, python | _environment(suite, context))
    except (OSError, ValueError) as error:
        raise StudioError(f"cannot start `{command[0]}`: {getattr(error, 'strerror', error)}") from None
    child.log = conversation.log

    async def say(text: str) -> str:
        child.send({"input": text})
        try:
            output = (await child.receive(lambda keys: keys == {"output"}))["output"]
        except Exited as exited:
            raise _crash(child, exited, suite) from None
        return "" if output is None else as_text(output)

    async def overdue(message: str) -> StudioError:
        return StudioError(f'{message}. It should write one line, {{"output": "…"}}, for each turn')

    grace = 0.0
    try:
        yield _Agent(say, overdue, lambda: child.is_running)
        grace = 0.2
    finally:
        await child.stop(grace)


@asynccontextmanager
async def _factory(conversation: Conversation, context: AgentContext, hosting: Hosting) -> AsyncIterator[_Agent]:
    suite = conversation.case.suite
    target, reader = suite.factory, Dependent("suite", suite.folder, suite.project.root)
    assert target
    # A process serves many conversations in turn, so at import it has the token of none.
    pool = hosting.pool(suite, _environment(suite, AgentContext(context.base_url, "no-conversation", "", "")))
    async with pool.lease(conversation.log) as host:

        async def say(text: str) -> str:
            if conversation.turn.index == 0:
                await host.call(reader, "start_agent", target, asdict(context), _environment(suite, context))
            return str(await host.call(reader, "turn", target, text))

        yield _Agent(say, host.overdue, lambda: host.child.is_running)


async def _take_turn(agent: _Agent, link: AgentConnection, text: str) -> str:
    seconds = link.conversation.case.suite.agent.timeout
    saying = asyncio.create_task(agent.say(text))
    try:
        while not saying.done() and not link.failure.done() and link.quiet_seconds < seconds:
            pending: list[asyncio.Future[str] | asyncio.Future[Exception]] = [saying, link.failure]
            await asyncio.wait(pending, timeout=seconds - link.quiet_seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        saying.cancel()
        await asyncio.gather(saying, return_exceptions=True)
    if link.failure.done():
        raise link.failure.result()
    if saying.cancelled():
        raise await agent.overdue(f"the agent neither answered nor called its model for {seconds:g} s (`timeout`)")
    if link.conversation.turn.is_cut_short and saying.exception():
        # Frameworks raise on the empty reply of a turn that was cut short. That is the agent's failure, not an error.
        link.conversation.log(str(saying.exception()))
        return ""
    return saying.result()


def check_names(conversation: Conversation) -> None:
    """Holds the names in mocks and checks against the tools that the agent offered."""
    case, offered = conversation.case, conversation.tools
    suite = case.suite
    # After a hand-off that never came, `tools` is all that is known of the other agent's.
    tools = suite.tools | offered if suite.agent.passthrough else offered
    if wrong := list(wrong_mentions([*suite.mentions, *case.mentions], tools)):
        raise StudioError(*(locate(case, message, source) for message, source in wrong))


@dataclass
class _OwnAgent:
    process: _Agent
    link: AgentConnection

    @property
    def can_go_on(self) -> bool:
        return self.process.is_running() or not self.link.conversation.turn.is_cut_short

    async def respond(self, message: Message) -> None:
        self.link.start_turn()
        self.link.end_turn(await _take_turn(self.process, self.link, message.text))


@asynccontextmanager
async def own_agent(
    conversation: Conversation, trial: Trial, gateway: Gateway, hosting: Hosting
) -> AsyncIterator[Agent]:
    suite = conversation.case.suite
    key = "factory" if suite.factory else "command"
    link = AgentConnection(conversation, trial.thread_id)
    base_url = await gateway.base_url()
    try:
        with gateway.admit(link) as token:
            context = AgentContext(base_url, token, trial.thread_id, trial.resource_id)
            running = _factory(conversation, context, hosting) if suite.factory else _command(conversation, context)
            async with running as process:
                yield _OwnAgent(process, link)
        if not link.replies:
            raise StudioError(
                "the agent never called the gateway, so nothing was evaluated. Give it the studio's base URL"
            )
    except StudioError as error:
        if error.problems[0].file or link.failure.done():
            raise
        raise SourceError(str(error), suite.source.at_path("agent", key)) from None
