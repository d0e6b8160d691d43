"""The steps of attaching an agent: find it, watch it take one turn, mend its suite, and prove a mock with a fixture."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import NamedTuple, Protocol

from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.schemas import skeleton_at
from studio.domain.text import plural
from studio.domain.values import Json, dumps
from studio.editing.expectations import called_tool
from studio.editing.saving import write_new
from studio.features.attach.python_source import FoundPythonAgent
from studio.features.attach.rehearsal import calling_reply, filled
from studio.features.attach.search import FoundAgent, agent_named, find_agents, tool_source
from studio.features.attach.suite_draft import SuiteDraft, own_suites
from studio.features.attach.survey import SeenTool, Survey, as_json, survey, watch
from studio.features.scaffold.starter import new_fixture_text
from studio.reports.summary import explain
from studio.session.tasks import run_until_stopped

_MOST_TRIES = 3
_HOW = {
    "adapter": "replaced by its framework's adapter",
    "passthrough": "in passthrough, so it runs for real",
    "handoff": "a hand-off, which the framework carries out",
}


class FirstFixture(NamedTuple):
    data: dict[str, Json]
    tool: SeenTool | None
    result: FixtureResult | None = None
    """None if it was not run, since a function that only looks like the tool may leave the real one to run."""


def _response(tool: SeenTool, survey: Survey) -> Json:
    own = survey.sighting.own_tools.get(tool.name)
    if own and own.output_schema:
        return filled(skeleton_at(own.output_schema), "example")
    return survey.source.result_for(tool.proposed or tool.named or next(iter(survey.source.bodies_of(tool.name)), None))


def _mocks(tools: list[SeenTool], survey: Survey) -> dict[str, Json]:
    return {tool.name: _response(tool, survey) for tool in tools}


def _candidates(survey: Survey) -> Iterator[FirstFixture]:
    sighting = survey.sighting
    mockable = [tool for tool in survey.tools if tool.proposed or tool.how in ("adapter", "function")]
    by_code = [tool for tool in mockable if tool.is_called_by_code]
    for tool in sorted(mockable, key=lambda tool: (not tool.is_evident, tool.how == "adapter")):
        args = survey.source.arguments_for(next(iter(survey.source.bodies_of(tool.name)), tool.function))
        for index, request in enumerate(sighting.requests[: len(sighting.replies)]):
            if calling := calling_reply(request, tool.name, args):
                fixture = {
                    "description": f"The mock of {tool.name} answers in place of the real tool",
                    "input": f"Use the tool {tool.name}" + (f" with {dumps(calling.args)}." if calling.args else "."),
                    "mockTools": _mocks([tool, *by_code], survey),
                    "gates": [called_tool(tool.name), "noToolErrors"],
                    "script": [*sighting.replies[:index], calling.reply, *sighting.replies[index:]],
                }
                yield FirstFixture(fixture, tool)
                break


def _without_a_call(survey: Survey) -> FirstFixture:
    by_code = [tool for tool in survey.tools if tool.is_called_by_code and tool.how != "passthrough"]
    fixture: dict[str, Json] = {"description": "The agent answers", "input": "Hello."}
    if by_code:
        fixture["mockTools"] = _mocks(by_code, survey)
    return FirstFixture(fixture | {"gates": [{"matches": r"\S"}], "script": survey.sighting.replies}, None)


def _may_run_for_real(tool: SeenTool) -> bool:
    """Though the script does not call it. What `passthrough` lists and no request offers may be a paid cloud."""
    if tool.how == "passthrough":
        return tool.is_called_by_code or not tool.is_offered
    return tool.is_called_by_code and not tool.is_attached and not tool.proposed


async def first_fixture(draft: SuiteDraft, survey: Survey) -> FirstFixture:
    """The first that passes. A tool that needs an approval, say, does not, so a few are tried."""
    tried = []
    metadata = survey.source.metadata_for(draft.agent.reference) | draft.guessed_metadata
    for fixture in list(_candidates(survey))[:_MOST_TRIES] or [_without_a_call(survey)]:
        if metadata:
            fixture.data["metadata"] = metadata
        if any(map(_may_run_for_real, survey.tools)) or (fixture.tool and not fixture.tool.is_evident):
            return fixture
        result = await draft.rehearsal.run(draft.text, fixture.data)
        tried.append(fixture._replace(result=result))
        if result.verdict == "passed":
            return tried[-1]
    return tried[0]


class Prompter(Protocol):
    """How the steps talk to the user."""

    def say(self, text: str, colour: str | None = None) -> None: ...

    def agrees(self, question: str) -> bool: ...

    def choose(self, question: str, names: list[str]) -> int | None:
        """The position of the chosen name. None if nobody can be asked."""


def _describe(tool: SeenTool, is_a_command: bool) -> str:
    if tool.how == "function":
        return f"replaced at {tool.named}"
    if tool.how == "adapter" and is_a_command:
        return "takes its results from the studio"
    if tool.is_attached:
        return _HOW[tool.how]
    text = f"not attached, since it does not run {tool.named}" if tool.named else "not attached"
    if tool.is_harmless:
        return f"{text}; it only ends the turn, so passthrough is proposed"
    if tool.proposed:
        return f"{text}; proposed: {tool.proposed}" + ("" if tool.is_evident else " (a guess, so check it)")
    if is_a_command:
        return f"{text}; have it take its results from STUDIO_TOOLS_URL"
    return f"{text}; name its `function` under `tools`, or list it in `passthrough`"


def _lacks_a_mock(tool: SeenTool) -> bool:
    return not (tool.is_attached or tool.proposed or tool.is_harmless)


def _mark(tool: SeenTool) -> tuple[str, str]:
    if tool.is_attached:
        return "✓", "green"
    if _lacks_a_mock(tool):
        return "✗", "red"
    return "+", "yellow"


def _name_of(draft: SuiteDraft) -> str:
    return draft.agent.reference or shlex.join(draft.agent.command or ())


def _command_that_writes(draft: SuiteDraft) -> str:
    wanted = os.path.relpath(draft.folder) if draft.file.data else _name_of(draft)
    return shlex.join(["studio", "attach", wanted, "--yes"])


def _take_proposals(draft: SuiteDraft, tools: list[SeenTool]) -> None:
    for tool in tools:
        if tool.proposed:
            draft.name_function(tool.name, tool.proposed)
        elif tool.is_harmless and not tool.is_attached:
            draft.pass_through(tool.name)


class Attacher:
    """Writes nothing that the user has not agreed to."""

    def __init__(self, root: Path, user: Prompter) -> None:
        self._root = root
        self._user = user

    def _choose(self, names: list[str]) -> int:
        chosen = 0 if len(names) == 1 else self._user.choose("Which agent?", names)
        if chosen is None:
            commands = [f"  studio attach {shlex.quote(name)}" for name in names]
            raise StudioError("This project has several agents. Name one:", *commands)
        return chosen

    def _with_a_factory(self, agent: FoundPythonAgent) -> FoundPythonAgent:
        """Writes the factory of an agent that the studio cannot drive by itself."""
        path, text = agent.factory(str(self._root))
        shown = os.path.relpath(path)
        if not path.exists():
            self._user.say(f"{agent.reference} needs a factory, which tells the studio how to talk to it:\n")
            self._user.say(indent(text, "    "))
            if not self._user.agrees(f"Write this to {shown}?"):
                command = f"studio attach {agent.reference} --yes"
                raise StudioError(f"Nothing was written, so the agent was not started. `{command}` writes {shown}.")
            write_new(path, text.encode())
            self._user.say(f"wrote {shown}")
        return FoundPythonAgent(f"{path.stem}:make_agent", "factory")

    def _suite_of(self, agent: FoundAgent) -> SuiteDraft:
        name = agent.suite_name
        if isinstance(agent, FoundPythonAgent) and agent.turn:
            agent = self._with_a_factory(agent)
        existing = (draft for draft in own_suites(self._root) if draft.agent.reference == agent.reference)
        return next(existing, None) or SuiteDraft.new(agent, name, self._root)

    def _find(self, wanted: str | None) -> SuiteDraft:
        if wanted and not os.path.exists(wanted):
            return self._suite_of(agent_named(wanted, str(self._root)))
        if drafts := own_suites(Path(wanted or self._root)):
            return drafts[self._choose([os.path.relpath(draft.folder) for draft in drafts])]
        agents = find_agents(str(self._root), wanted)
        if not agents:
            raise StudioError(
                f"No agent of your own was found in {wanted or 'this project'}. Name it, as in "
                "`studio attach src/agent.ts#agent` or `studio attach myapp.support:agent`. That may be an agent "
                "object or a function. In TypeScript the function takes the messages, and in Python the user's text."
            )
        return self._suite_of(agents[self._choose([agent.reference for agent in agents])])

    def _survey(self, draft: SuiteDraft) -> tuple[Survey, list[str]]:
        """Also gives the hosts that start-up reaches, and that the user has not allowed."""
        project = tool_source(draft.agent, draft.root)
        while True:
            sighting = run_until_stopped(watch(draft, project))
            start = sighting
            if sighting.hosts_to_allow and sighting.requests:
                start = run_until_stopped(watch(draft, project, start_only=True))
            hosts = [host for host in start.hosts_to_allow if host not in draft.agent.allow]
            if hosts:
                self._user.say(f"As it starts, the agent connects to {', '.join(hosts)}.", "yellow")
            if not hosts or not self._user.agrees("List that in `allow`, and start it again?"):
                return survey(draft, sighting, project), hosts
            draft.allow(hosts)

    def _list(self, tools: list[SeenTool], draft: SuiteDraft) -> None:
        width = max((len(tool.name) for tool in tools), default=0)
        for tool in tools:
            symbol, colour = _mark(tool)
            note = "" if tool.is_offered else " (not offered in this turn)"
            self._user.say(f"{symbol} {tool.name:{width}}  {_describe(tool, bool(draft.agent.command))}{note}", colour)
        if not tools:
            self._user.say("The agent showed no tools.")

    def _report(self, fixture: FirstFixture, draft: SuiteDraft) -> bool:
        """Says what the first fixture proves, and whether all is well."""
        if fixture.result is None:
            self._user.say("That fixture has not been run, since a real tool might. Check the suite first.", "yellow")
        elif fixture.result.verdict != "passed":
            self._user.say("That fixture does not pass yet:", "red")
            for line in explain(fixture.result, draft.root):
                self._user.say(f"    {line}")
            return False
        elif fixture.tool:
            self._user.say(f"It passes: the mock of {fixture.tool.name} answered, and no model was called.", "green")
        else:
            self._user.say("It passes, but its script calls no tool, so it does not show that one is attached.")
        return True

    def _write(self, draft: SuiteDraft, found: Survey, needs_a_fixture: bool) -> bool:
        if draft.is_changed:
            draft.save()
            self._user.say(f"wrote {os.path.relpath(draft.file.path)}")
        if not needs_a_fixture:
            return True
        fixture = run_until_stopped(first_fixture(draft, found))
        path = draft.first_fixture
        write_new(path, new_fixture_text(fixture.data, path, Path(draft.root)).encode())
        self._user.say(f"wrote {os.path.relpath(path)}")
        return self._report(fixture, draft)

    def _say_what_is_next(self, draft: SuiteDraft, found: Survey, is_new: bool) -> None:
        run = f"studio run {shlex.quote(os.path.relpath(draft.folder))}"
        if draft.agent.provider == "scripted":
            self._user.say(f"Next: `{run}` runs the script, with no key. `studio` opens it in the UI.")
            self._user.say(
                f"For the real model, remove `provider: scripted` from {os.path.relpath(draft.file.path)}, "
                f"or try it once with `{run} --model {found.sighting.model}`."
            )
        elif is_new:
            self._user.say(f"Next: `{run} --model scripted` needs no key, and `{run}` uses the real model.")
        else:
            self._user.say(f"Next: `{run}`, or `studio` for the UI.")

    def _show_tools(self, draft: SuiteDraft) -> tuple[Survey, list[str]]:
        """Gives what `_survey` does. Raises StudioError if the agent made no request."""
        self._user.say(f"Starting {_name_of(draft)}, with no model call.")
        found, hosts = self._survey(draft)
        if not found.sighting.requests:
            advice = [f"`{_command_that_writes(draft)}` lists {', '.join(hosts)} in `allow`."] if hosts else []
            if draft.guessed_metadata:
                advice.append(
                    f"It was given the made-up `metadata` {dumps(draft.guessed_metadata)}. To give real values, "
                    "write its suite and a fixture that has them, and attach that suite: `studio docs python`."
                )
            raise StudioError(*found.sighting.problems, *advice)
        self._list(found.tools, draft)
        return found, hosts

    def describe(self, wanted: str | None) -> Json:
        """Lists the tools, and gives them as `--json` writes them."""
        found, hosts = self._show_tools(self._find(wanted))
        return as_json(found.tools, hosts)

    def attach(self, wanted: str | None) -> bool:
        """False if it wrote a first fixture that does not pass."""
        draft = self._find(wanted)
        found, _ = self._show_tools(draft)
        _take_proposals(draft, found.tools)
        needs_a_fixture = not draft.fixtures
        paths = [draft.file.path] if draft.is_changed else []
        if needs_a_fixture:
            paths.append(draft.first_fixture)
        files = " and ".join(map(os.path.relpath, paths))
        if paths and not self._user.agrees(f"Write {files}?"):
            self._user.say(f"Nothing was written. `{_command_that_writes(draft)}` writes {files}.")
            return True
        is_well = self._write(draft, found, needs_a_fixture)
        if left := sum(map(_lacks_a_mock, found.tools)):
            self._user.say(f"A call of the {plural(left, 'tool')} marked ✗ is an error until you attach it.", "yellow")
        self._say_what_is_next(draft, found, needs_a_fixture)
        return is_well
