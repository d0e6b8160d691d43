"""`studio attach`."""

import os
import shlex
import sys
from pathlib import Path
from textwrap import indent

import click

from studio.cli.printing import Printer
from studio.cli.run import write_report
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.values import encode
from studio.editing.saving import write_new
from studio.features.attach.first_fixture import FirstFixture, first_fixture
from studio.features.attach.python_source import PythonAgent
from studio.features.attach.search import FoundAgent, agent_named, find_agents, tool_source
from studio.features.attach.suite_draft import SuiteDraft, own_suites
from studio.features.attach.survey import SeenTool, Survey, as_json, survey, watch
from studio.features.scaffold.starter import new_fixture_text
from studio.loading.discovery import project_root
from studio.reports.summary import explain
from studio.session.signals import run_until_stopped

_HOW = {
    "adapter": "replaced by its framework's adapter",
    "passthrough": "in passthrough, so it runs for real",
    "handoff": "a hand-off, which the framework carries out",
}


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


class _Attach:
    def __init__(self, confirmed: bool, json_file: str | None) -> None:
        self._confirmed = confirmed and not json_file
        self._can_ask = sys.stdin.isatty() and not json_file and not confirmed
        self._json_file = json_file
        self._printer = Printer(to_stderr=json_file == "-")
        self._root = project_root(Path.cwd())

    def _agrees(self, question: str) -> bool:
        return self._confirmed or (self._can_ask and click.confirm(question, default=True))

    def _choose(self, names: list[str]) -> int:
        if len(names) == 1:
            return 0
        if not self._can_ask:
            commands = [f"  studio attach {shlex.quote(name)}" for name in names]
            raise StudioError("This project has several agents. Name one:", *commands)
        for number, name in enumerate(names, 1):
            self._printer.say(f"  {number}. {name}")
        return int(click.prompt("Which agent?", default=1, type=click.IntRange(1, len(names)))) - 1

    def _with_a_factory(self, agent: PythonAgent) -> PythonAgent:
        """Writes the factory of an agent that the studio cannot drive by itself."""
        path, text = agent.factory(str(self._root))
        shown = os.path.relpath(path)
        if not path.exists():
            self._printer.say(f"{agent.reference} needs a factory, which tells the studio how to talk to it:\n")
            self._printer.say(indent(text, "    "))
            if not self._agrees(f"Write this to {shown}?"):
                command = f"studio attach {agent.reference} --yes"
                raise StudioError(f"Nothing was written, so the agent was not started. `{command}` writes {shown}.")
            write_new(path, text.encode())
            self._printer.say(f"wrote {shown}")
        return PythonAgent(f"{path.stem}:make_agent", "factory")

    def _suite_of(self, agent: FoundAgent) -> SuiteDraft:
        name = agent.suite_name
        if isinstance(agent, PythonAgent) and agent.turn:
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
                self._printer.say(f"As it starts, the agent connects to {', '.join(hosts)}.", "yellow")
            if not hosts or not self._agrees("List that in `allow`, and start it again?"):
                return survey(draft, sighting, project), hosts
            draft.allow(hosts)

    def _list(self, tools: list[SeenTool], draft: SuiteDraft) -> None:
        width = max((len(tool.name) for tool in tools), default=0)
        for tool in tools:
            symbol, colour = (
                ("✓", "green") if tool.is_attached else ("✗", "red") if _lacks_a_mock(tool) else ("+", "yellow")
            )
            note = "" if tool.is_offered else " (not offered in this turn)"
            self._printer.say(
                f"{symbol} {tool.name:{width}}  {_describe(tool, bool(draft.agent.command))}{note}", colour
            )
        if not tools:
            self._printer.say("The agent showed no tools.")

    def _report(self, fixture: FirstFixture, draft: SuiteDraft) -> bool:
        """Says what the first fixture proves, and whether all is well."""
        if fixture.result is None:
            self._printer.say(
                "That fixture has not been run, since a real tool might. Check the suite first.", "yellow"
            )
        elif fixture.result.verdict != "passed":
            self._printer.say("That fixture does not pass yet:", "red")
            for line in explain(fixture.result, draft.root):
                self._printer.say(f"    {line}")
            return False
        elif fixture.tool:
            self._printer.say(f"It passes: the mock of {fixture.tool.name} answered, and no model was called.", "green")
        else:
            self._printer.say("It passes, but its script calls no tool, so it does not show that one is attached.")
        return True

    def _write(self, draft: SuiteDraft, found: Survey, needs_a_fixture: bool) -> bool:
        if draft.is_changed:
            draft.save()
            self._printer.say(f"wrote {os.path.relpath(draft.file.path)}")
        if not needs_a_fixture:
            return True
        fixture = run_until_stopped(first_fixture(draft, found))
        path = draft.first_fixture
        write_new(path, new_fixture_text(fixture.data, path, Path(draft.root)).encode())
        self._printer.say(f"wrote {os.path.relpath(path)}")
        return self._report(fixture, draft)

    def _say_what_is_next(self, draft: SuiteDraft, found: Survey, is_new: bool) -> None:
        run = f"studio run {shlex.quote(os.path.relpath(draft.folder))}"
        if draft.agent.provider == "scripted":
            self._printer.say(f"Next: `{run}` runs the script, with no key. `studio` opens it in the UI.")
            self._printer.say(
                f"For the real model, remove `provider: scripted` from {os.path.relpath(draft.file.path)}, "
                f"or try it once with `{run} --model {found.sighting.model}`."
            )
        elif is_new:
            self._printer.say(f"Next: `{run} --model scripted` needs no key, and `{run}` uses the real model.")
        else:
            self._printer.say(f"Next: `{run}`, or `studio` for the UI.")

    def run(self, wanted: str | None) -> int:
        draft = self._find(wanted)
        name = draft.agent.reference or shlex.join(draft.agent.command or ())
        self._printer.say(f"Starting {name}, with no model call.")
        found, hosts = self._survey(draft)
        sighting = found.sighting
        again = shlex.join(["studio", "attach", os.path.relpath(draft.folder) if draft.file.data else name, "--yes"])
        if not sighting.requests:
            raise StudioError(*sighting.problems, *[f"`{again}` lists {', '.join(hosts)} in `allow`."] * bool(hosts))
        self._list(found.tools, draft)
        if self._json_file:
            write_report(self._json_file, encode(as_json(found.tools, hosts)) + b"\n")
            return 0
        for tool in found.tools:
            if tool.proposed:
                draft.name_function(tool.name, tool.proposed)
            elif tool.is_harmless and not tool.is_attached:
                draft.pass_through(tool.name)
        needs_a_fixture = not draft.fixtures
        paths = [draft.file.path] * draft.is_changed + [draft.first_fixture] * needs_a_fixture
        files = " and ".join(map(os.path.relpath, paths))
        if paths and not self._agrees(f"Write {files}?"):
            self._printer.say(f"Nothing was written. `{again}` writes {files}.")
            return 0
        is_well = self._write(draft, found, needs_a_fixture)
        if left := sum(map(_lacks_a_mock, found.tools)):
            self._printer.say(
                f"A call of the {plural(left, 'tool')} marked ✗ is an error until you attach it.", "yellow"
            )
        self._say_what_is_next(draft, found, needs_a_fixture)
        return 0 if is_well else 1


def attach_agent(wanted: str | None, confirmed: bool, json_file: str | None) -> int:
    """Carries out `studio attach`, and returns its exit status."""
    return _Attach(confirmed, json_file).run(wanted)
