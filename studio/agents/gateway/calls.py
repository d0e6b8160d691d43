"""The tool calls of an agent's own code: which may reach it, which it ran, and what they answered."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from studio.domain.events import ModelCall, ToolCall, TurnStarted
from studio.domain.messages import Call, Message
from studio.domain.mocks import with_files
from studio.domain.problems import Invalid, Problem, SourceError, StudioError
from studio.domain.suite import Tool
from studio.domain.values import Json, identity
from studio.engine.builtin import rejection_of
from studio.engine.conversation import Conversation
from studio.loading.discovery import relative
from studio.source_code.conventions import name_key

_SECONDS_FOR_EARLIER_CALLS = 0.25


class _NotRun(msgspec.Struct):
    name: str
    id: str = ""


class _Danger(msgspec.Struct):
    message: str
    file: str | None = None
    line: int | None = None


class _Namesake(msgspec.Struct, rename="camel"):
    name: str
    function: str
    overridden_for: list[str] = []
    """The tools whose `function` is an override of it."""


class Declaration(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """What an agent says of its tools. A plain list of names stands for `replaced`."""

    replaced: set[str] = set()
    """Their bodies ask the studio for a result."""
    handled: set[str] = set()
    """The framework carries them out itself, as it does a hand-off."""
    outputs: set[str] = set()
    """They only carry the agent's answer."""
    refuses_unknown: bool = False
    """The framework runs nothing for a tool that the request did not offer."""
    attached: set[str] = set()
    """An adapter holds them, though no request may have offered them yet."""
    not_run: list[_NotRun] = []
    """Calls that the framework has just refused or paused."""
    refusal: _Danger | None = None
    """Why the conversation cannot go on safely."""
    namesake: _Namesake | None = None
    """A function that is about to run, and has the name of a mock or of a tool's method."""
    stopped_at: str | None = None
    """Names the limit, the app's or its framework's, that has just ended a loop which was still calling tools."""

    @property
    def tools(self) -> set[str]:
        return self.replaced | self.handled | self.attached

    def add(self, other: "Declaration") -> None:
        self.replaced |= other.replaced
        self.handled |= other.handled
        self.outputs |= other.outputs
        self.attached |= other.attached
        self.refuses_unknown |= other.refuses_unknown


@dataclass(eq=False)
class _AwaitedCall:
    """A call that the model made in this turn, and that the agent has yet to run."""

    event: ToolCall
    tool: Tool | None
    id: str = ""
    answered: asyncio.Event = field(default_factory=asyncio.Event)


def _as_given(given: Json, received: Json) -> Json:
    """The values that the tool received, in the places that the model filled. Defaults are left out."""
    if isinstance(given, dict) and isinstance(received, dict):
        return {key: _as_given(value, received.get(key, value)) for key, value in given.items()}
    if isinstance(given, list) and isinstance(received, list) and len(given) == len(received):
        return [_as_given(*pair) for pair in zip(given, received, strict=True)]
    return received


def _added_by_the_agent(call: _AwaitedCall, received: dict[str, Json]) -> dict[str, Json]:
    """Parameters that the model left out, and that the agent set to something other than their default."""
    schema = call.tool and call.tool.input_schema
    properties = schema.document.get("properties", {}) if schema else {}
    added = {}
    for name, value in received.items():
        about = properties.get(name)
        is_empty = value in (None, [], {})
        if name not in call.event.args and isinstance(about, dict) and not is_empty and about.get("default") != value:
            added[name] = value
    return added


def _likeness(given: Json, received: Json) -> int:
    """How many arguments agree, also where a framework has made a number of "8"."""
    if not isinstance(given, dict) or not isinstance(received, dict):
        return 0
    shared = given.keys() & received.keys()
    return sum(
        identity(given[key]) == identity(received[key]) or str(given[key]) == str(received[key]) for key in shared
    )


class AgentCalls:
    """A call is recorded as blocked when the model makes it, and stays so unless the agent runs it."""

    def __init__(self, conversation: Conversation) -> None:
        self.declared = Declaration()
        self._asked: set[str] = set()
        """The tools whose bodies have asked for a result."""
        self._named_in_prompts: set[str] = set()
        self._conversation = conversation
        self._passthrough = conversation.case.suite.agent.passthrough
        self._open: list[_AwaitedCall] = []
        self._unreported: dict[str, ToolCall] = {}
        """By id: calls that run without a word to the studio, so that only the next request shows their result."""
        self._unreported_without_id: dict[str, list[ToolCall]] = {}
        """By name: those to which the model gave no id."""
        self._running: list[ToolCall] = []
        """Calls whose real bodies were let run. An agent reports each outcome under its index here."""
        self.on_real_tools: Callable[[bool], None] = lambda are_running: None
        """Hears whether any tool in `passthrough` may be running."""
        self._real: list[ToolCall] = []
        self.own_tools: dict[str, Tool] = {}
        """With the schemas that the agent's code gives them, where its host reports those."""
        self.tools_in_source = conversation.case.suite.tools_in_source

    def _set_running(self, event: ToolCall, is_running: bool) -> None:
        if event.name in self._passthrough:
            self._real = [each for each in self._real if each is not event] + [event] * is_running
            self.on_real_tools(bool(self._real))

    @property
    def has_run_any(self) -> bool:
        return bool(self._asked)

    def start_turn(self) -> None:
        """A call that was left waiting stays blocked. If the agent runs it now, that is a call of this turn."""
        self._open = []
        for event in self._real:
            self._set_running(event, False)

    def take(self, declaration: Declaration) -> None:
        """Raises StudioError or SourceError for what ends the conversation."""
        case = self._conversation.case
        self.declared.add(declaration)
        for call in declaration.not_run:
            self._hold_back(call)
        if refusal := declaration.refusal:
            if refusal.file:
                raise StudioError(Problem(refusal.message, relative(refusal.file, case.file.root), refusal.line))
            raise SourceError(refusal.message, case.suite.source.at_path("agent"))
        if declaration.namesake:
            self._admit_namesake(declaration.namesake)

    def _admit_namesake(self, namesake: _Namesake) -> None:
        case = self._conversation.case
        for name in namesake.overridden_for:
            if self._may_be_called_now(name):
                message = (
                    f"the agent was about to run `{namesake.function}`, and the `function` of `{name}` only overrides "
                    "that. Name the base class's method, which covers its overrides too"
                )
                raise SourceError(message, case.suite.source.at_path("agent", "tools", name, "function"))
        if namesake.name in case.mocks and not self._is_attached(namesake.name):
            sign = "its code was about to run a function of that name"
            raise self._unattached(namesake.name, sign, namesake.function)

    def _may_be_called_now(self, name: str) -> bool:
        """A call of a tool that no request offers, as one through text, comes unannounced."""
        if name in self._passthrough or self._real:
            return False
        if name not in self._conversation.tools:
            return any(isinstance(event, ModelCall) for event in self._conversation.events)
        return any(call.event.name == name and call.event.blocked for call in self._open)

    def _hold_back(self, reported: _NotRun) -> None:
        """A framework may give a call an id of its own."""
        waiting = [call for call in self._open if call.event.name == reported.name and call.event.blocked]
        with_its_id = [call for call in waiting if call.id == reported.id]
        is_known = bool(reported.id) and any(call.id == reported.id for call in self._open)
        for call in with_its_id if is_known else waiting:
            if not call.event.held_back:
                call.event.held_back = True
                return

    @property
    def _attached(self) -> set[str]:
        return {*self._passthrough, *self.declared.tools}

    def _is_attached(self, name: str) -> bool:
        return name in self._attached

    def _unattached(self, name: str, sign: str, function: str | None) -> SourceError:
        suite = self._conversation.case.suite
        message = f"nothing says that the body of `{name}` is replaced, and {sign}. {self._fix(name, function)}"
        return SourceError(message, suite.source.at_path("agent"))

    def _how_to_attach(self, name: str, function: str | None = None) -> str:
        suite = self._conversation.case.suite
        if suite.agent.command:
            return (
                "Have the agent take its results from STUDIO_TOOLS_URL (in JavaScript, name it as a `target` instead)"
            )
        function = function or next(iter(self.tools_in_source().get(name, ())), None)
        written = f'"{function}"' if function else "FILE#name" if suite.export else "module:name"
        return f"Name its function under `tools`, as `{name}: {{function: {written}}}`"

    def _fix(self, name: str, function: str | None = None) -> str:
        return f"{self._how_to_attach(name, function)}, or list it in `passthrough` to let it run for real"

    @property
    def _mentioned(self) -> list[str]:
        case = self._conversation.case
        return [mention.tool for _, mention in (*case.mentions, *case.suite.mentions)]

    def admit_text(self, messages: list[Message], instructions: str, reply: str) -> None:
        """For a request that offers no tools. Raises SourceError if its prompt and its reply name an unattached one."""
        case = self._conversation.case
        known = {name_key(name) for name in (*self._attached, *self.declared.outputs)}
        names = dict.fromkeys([*self._mentioned, *case.suite.tools, *self.tools_in_source()])
        unattached = [name for name in names if name_key(name) not in known]
        if not unattached:
            return
        prompt = "\n".join([instructions, *(each.text for each in messages if each.role == "user")])
        for said in (event.input for event in self._conversation.events if isinstance(event, TurnStarted)):
            prompt = prompt.replace(said, "")
        for name in unattached:
            spelt = "[ _]".join(map(re.escape, name.split()))
            word = re.compile(rf"(?i)(?<![\w-]){spelt}(?![\w-])")
            if not word.search(prompt):
                continue
            self._named_in_prompts.add(name)
            if word.search(reply):
                raise self._unattached(name, "the model seems to call it through text, so its reply was withheld", None)

    def unused_mocks(self) -> list[str]:
        """A warning for each mock that is attached to nothing. Raises SourceError where text could call its tool."""
        conversation = self._conversation
        names = [name for name in conversation.case.mocks if not self._is_attached(name)]
        names = [name for name in names if name not in self._asked and name not in self.declared.outputs]
        for name in names:
            if name in self._named_in_prompts and not conversation.tools:
                raise self._unattached(name, "the agent's prompt names it, so its mock would be passed over", None)
        return [f"the mock of `{name}` is attached to nothing. {self._how_to_attach(name)}" for name in names]

    def real_calls(self, calls: list[Call]) -> list[Call]:
        """Without the output tools, unless a check or a mock names one."""
        return [call for call in calls if not self._is_only_output(call.name)]

    def _is_only_output(self, name: str) -> bool:
        return name in self.declared.outputs and name not in self._mentioned

    def admit(self, calls: list[Call], offered: dict[str, Tool], step: int) -> None:
        """Records the calls of one reply. Raises SourceError if one of them could run a real tool."""
        conversation = self._conversation
        events = [conversation.count_call(call, step) for call in calls]
        for call, event in zip(calls, events, strict=True):
            # After a trip the reply is kept from the agent, and the calls count against limits and bans.
            if not conversation.guard_tripped:
                self._open_call(call, event, offered)
            conversation.record(event)
        unsafe = [call.name for call in calls if not self._is_safe(call.name, offered)]
        if unsafe and not conversation.guard_tripped:
            raise self._withheld(unsafe[0], offered)
        for call in calls:
            if call.name in conversation.case.mocks and self._runs_unseen(call.name):
                message = f"the framework carries `{call.name}` out itself, so no mock can answer it. Remove the mock"
                raise SourceError(message, conversation.case.mocks[call.name].outline.source)

    def _runs_unseen(self, name: str) -> bool:
        if name in self.declared.replaced:
            return False
        return name in self._passthrough or name in self.declared.handled or name in self.declared.outputs

    def _is_safe(self, name: str, offered: dict[str, Tool]) -> bool:
        is_refused = name not in offered and self.declared.refuses_unknown
        return name in self.declared.replaced or self._runs_unseen(name) or is_refused

    def _open_call(self, call: Call, event: ToolCall, offered: dict[str, Tool]) -> None:
        if self._runs_unseen(call.name):
            event.passthrough = True
            self._set_running(event, True)
            if call.id:
                self._unreported[call.id] = event
            else:
                self._unreported_without_id.setdefault(call.name, []).append(event)
            return
        event.blocked = True
        # Only a guess at why the agent may not run it. The framework decides what it accepts.
        event.error = rejection_of(call, offered)
        event.rejected = event.error is not None
        if event.rejected:
            self._conversation.script.observe(event)
        self._open.append(_AwaitedCall(event, offered.get(call.name), call.id))

    def _withheld(self, name: str, offered: dict[str, Tool]) -> SourceError:
        suite = self._conversation.case.suite
        called = f"`{name}`" if name in offered else f"`{name}`, which the request did not offer"
        message = (
            f"the model called {called}. The call was withheld, since nothing says that the tool's body is replaced. "
            f"{self._fix(name)}"
        )
        return SourceError(message, suite.source.at_path("agent", suite.agent.code_key))

    def note_results(self, messages: list[Message]) -> None:
        """Newest first, since a provider may use an id again."""
        for message in reversed(messages):
            if message.role == "tool" and (event := self._take_unreported(message)):
                event.result = message.text
                self._set_running(event, False)
                self._conversation.script.observe(event)

    def _take_unreported(self, result: Message) -> ToolCall | None:
        if result.call_id in self._unreported:
            return self._unreported.pop(result.call_id)
        waiting = self._unreported_without_id.get(result.tool_name)
        return waiting.pop() if waiting else None

    async def run(self, name: str, args: Json, *, delegates: bool) -> Json:
        """Answers the body of a tool. `delegates`: the tool is another agent, which runs unless it has a mock."""
        conversation = self._conversation
        if delegates and self._is_only_output(name):
            return {"passthrough": None}  # An output function, whose call is no event.
        self._asked.add(name)
        call = self._take_open_call(name, args, delegates)
        event = call.event
        if conversation.guard_tripped:
            return {"error": conversation.turn.note}
        await self._wait_for_earlier_calls(call)
        event.rejected = False
        event.error = None
        event.held_back = False
        is_real = name in self._passthrough or (delegates and name not in conversation.case.mocks)
        try:
            if is_real:
                return self._let_run(call, args)
            if conversation.case.is_for_environment(name):
                call.answered.set()  # The environment takes calls in the order in which they reach it.
            await conversation.answer_call(event, self._received(call, args))
        finally:
            call.answered.set()
        conversation.script.observe(event)
        if event.error is not None:
            return {"error": event.error} | ({"type": event.error_type} if event.error_type else {})
        if name not in conversation.case.mocks or not conversation.case.mocks[name].files:
            return {"result": event.result}
        return {"result": with_files(event.result, lambda path: conversation.case.mocks[name].files[path].url)}

    def _take_open_call(self, name: str, args: Json, delegates: bool) -> _AwaitedCall:
        candidates = [call for call in self._open if call.event.name == name and call.event.blocked]
        if candidates:
            # Of equally good ones, the first of the latest step.
            call = max(candidates, key=lambda each: (_likeness(each.event.args, args), each.event.step))
            call.event.blocked = False
            return call
        begun = [call for call in self._open if call.event.name == name and call.event.passthrough]
        if delegates and begun:  # That agent had stopped for an approval, and now goes on.
            return max(begun, key=lambda each: (_likeness(each.event.args, args), each.event.step))
        # The agent's code calls the tool by itself, tries it again, or was given its approval only in this turn.
        conversation = self._conversation
        tool = conversation.tools.get(name)
        parameters = tool and tool.input_schema and tool.input_schema.document.get("properties")
        if parameters and isinstance(args, dict) and not parameters.keys().isdisjoint(args):
            args = {key: value for key, value in args.items() if key in parameters}  # The rest were injected.
        event = conversation.count_call(Call.read("", name, args), max(0, conversation.turn.steps - 1))
        event.by_code = not any(
            isinstance(each, ToolCall) and each.blocked and each.name == name for each in conversation.events
        )
        conversation.record(event)
        return _AwaitedCall(event, None)

    async def _wait_for_earlier_calls(self, call: _AwaitedCall) -> None:
        """Tools that run in threads arrive in any order, but whatever has state must answer in the model's."""
        case = self._conversation.case
        if call not in self._open:
            return
        earlier = [each for each in self._open[: self._open.index(call)] if each.event.step == call.event.step]
        placed = case.mocks.get(call.event.name)
        if case.is_for_environment(call.event.name):
            earlier = [each for each in earlier if case.is_for_environment(each.event.name)]
        elif placed and (placed.mock.cap is not None or any(pattern.uses for pattern in placed.mock.patterns)):
            earlier = [each for each in earlier if each.event.name == call.event.name]
        else:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_EARLIER_CALLS):
                for each in earlier:
                    await each.answered.wait()

    @staticmethod
    def _received(call: _AwaitedCall, args: Json) -> Json:
        if not isinstance(call.event.args, dict) or not isinstance(args, dict):
            return args
        return _as_given(call.event.args, args) | _added_by_the_agent(call, args)

    def _let_run(self, call: _AwaitedCall, args: Json) -> Json:
        call.event.args = self._received(call, args)
        call.event.passthrough = True
        self._running.append(call.event)
        self._set_running(call.event, True)
        # The error is for a client that knows only results and errors.
        reason = f"{call.event.name} is in passthrough, so its real body should run"
        return {"passthrough": len(self._running) - 1, "error": reason}

    def report(self, outcome: Json) -> None:
        """Takes `{passthrough, result}` or `{passthrough, error}` for a call whose real body has run."""
        try:
            event = self._running[outcome["passthrough"]]
        except (LookupError, TypeError):
            raise Invalid("`passthrough` should be the number that the call was answered with") from None
        self._set_running(event, False)
        event.result = outcome.get("result")
        event.error = None if outcome.get("error") is None else str(outcome["error"])
        event.error_type = outcome.get("type")
        if outcome.get("paused"):  # At a gate in its body. If the turn answers that, the same call goes on.
            event.blocked = event.held_back = True
        else:
            self._conversation.script.observe(event)
