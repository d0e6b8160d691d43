"""Which tools an agent has, how each is replaced, and what its suite still lacks."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from studio.domain.agent_spec import AgentSpec
from studio.domain.values import Json
from studio.features.attach.rehearsal import ANSWER_TOOL, Sighting, is_named_in
from studio.features.attach.search import ToolSource, tool_source
from studio.features.attach.suite_draft import SuiteDraft
from studio.loading.files import Dependent, FileTracker
from studio.loading.references import depend_on_module
from studio.source_code.conventions import name_key
from studio.wire.values import ToolOffer

How = Literal["adapter", "function", "passthrough", "handoff", "none"]
_GUARD = "guard for "
_MOST_GUESSES = 20


@dataclass
class SeenTool:
    name: str
    how: How
    named: str | None = None
    """The `function` that its suite gives it."""
    proposed: str | None = None
    is_evident: bool = True
    """The source binds its function to it. Otherwise they only look alike."""
    is_offered: bool = True
    is_called_by_code: bool = False
    is_harmless: bool = False
    """It is a library's, and only ends the turn."""

    @property
    def is_attached(self) -> bool:
        return self.how != "none"

    @property
    def function(self) -> str | None:
        return self.named or self.proposed


@dataclass
class Survey:
    tools: list[SeenTool]
    sighting: Sighting
    source: ToolSource


def _guards(agent: AgentSpec, project: ToolSource) -> dict[str, str]:
    """Every function that may be a tool, under a name of its own, so that it is told from what adapters replace."""
    if agent.command:
        return {}
    named = [tool.function for tool in agent.written_tools.values() if tool.function]
    bodies = [project.defined_as(function) for function in named if not project.is_missing(function)]
    bodies += [body for bodies in project.declared.values() for body in bodies]
    return {_GUARD + body: body for body in bodies}


async def _watch_once(draft: SuiteDraft, project: ToolSource, start_only: bool) -> Sighting:
    guards = _guards(draft.agent, project)
    agent = {key: value for key, value in draft.data["agent"].items() if key != "passthrough"}
    agent["tools"] = {name: {"function": body} for name, body in guards.items()}
    mocks = {name: project.result_for(bodies[0]) for name, bodies in project.declared.items() if bodies and guards}
    mocks |= {name: project.result_for(body) for name, body in guards.items()}
    fixture = draft.opening() | {"mockTools": mocks}
    if metadata := project.metadata_for(draft.agent.reference):
        fixture.setdefault("metadata", metadata)
    if draft.guessed_metadata:
        fixture["metadata"] = draft.guessed_metadata | (fixture.get("metadata") or {})
    return await draft.rehearsal.watch({"agent": agent}, fixture, _answer_tools(project), start_only=start_only)


def _missing_key(sighting: Sighting) -> str | None:
    found = (re.search(r" raised KeyError: '(.+)'$", problem.message) for problem in sighting.problems)
    return next((each[1] for each in found if each), None)


async def watch(draft: SuiteDraft, project: ToolSource, *, start_only: bool = False) -> Sighting:
    """One turn, in which the agent's own code cannot run a tool either. It guesses the `metadata` that is missed."""
    guessed = draft.guessed_metadata
    sighting = await _watch_once(draft, project, start_only)
    while (key := _missing_key(sighting)) and key not in guessed and len(guessed) < _MOST_GUESSES:
        guessed[key] = "example"
        sighting = await _watch_once(draft, project, start_only)
        if _missing_key(sighting) == key:  # Some other mapping lacks it.
            del guessed[key]
            break
    return sighting


def _answer_tools(project: ToolSource) -> list[str]:
    """An app's own tool of that name is no harmless one."""
    return [] if project.propose(ANSWER_TOOL, "", ()) else [ANSWER_TOOL]


def _files_of(draft: SuiteDraft, sighting: Sighting) -> set[str]:
    """Those that it read, and those that it may import later."""
    reference = draft.agent.python_name
    if not reference:
        return set(sighting.files if draft.agent.target else ())
    dependent = Dependent("suite", draft.folder, draft.root)
    imported = depend_on_module(reference.partition(":")[0], FileTracker(), dependent)
    own = [path for path in sighting.files if path.startswith(draft.root + os.sep) and path.endswith(".py")]
    return set(filter(os.path.isfile, [*imported, *own]))


def _parameters(schema: Json) -> Collection[str]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else ()


def _unprefixed(name: str) -> str:
    """Semantic Kernel, for one, offers `refund` of the plugin `Orders` as `Orders-refund`."""
    return re.split(r"-|\.|__", name)[-1]


def _names(agent: AgentSpec, sighting: Sighting, source: ToolSource, offered: Collection[str]) -> list[str]:
    declared = sighting.declared
    held = sorted(declared.replaced | declared.attached | declared.handled)
    names = dict.fromkeys([*offered, *held, *agent.written_tools, *agent.passthrough])
    prefixed = [name for name in offered if name not in held and not source.bodies_of(name)]
    keys = set(map(name_key, [*names, *map(_unprefixed, prefixed)]))
    names |= dict.fromkeys(name for name in source.declared if name_key(name) not in keys)
    return [name for name in names if not name.startswith(_GUARD) and name not in declared.outputs]


def _seen(tool: ToolOffer, agent: AgentSpec, sighting: Sighting, source: ToolSource) -> SeenTool:
    name = tool.name
    declared = sighting.declared
    named = agent.written_tools[name].function if name in agent.written_tools else None
    if name in agent.passthrough:
        return SeenTool(name, "passthrough", named)
    if named and not source.contradicts(name, named):
        return SeenTool(name, "function", named)
    if name in declared.handled - declared.replaced:
        return SeenTool(name, "handoff")
    if name in declared.replaced | declared.attached and not named:
        return SeenTool(name, "adapter")
    proposed = source.propose(name, tool.description, _parameters(tool.parameters))
    proposed = proposed or source.propose(_unprefixed(name), tool.description, _parameters(tool.parameters))
    return SeenTool(name, "none", named, proposed, is_evident=proposed in source.bodies_of(name))


def survey(draft: SuiteDraft, sighting: Sighting, project: ToolSource) -> Survey:
    agent = draft.agent
    source = tool_source(draft.agent, draft.root, sorted(_files_of(draft, sighting)))
    offered = {tool.name: tool for request in sighting.requests for tool in request.prompt.tools}
    hosted = [kind for request in sighting.requests for kind in request.hosted_tools]
    without_tools = [request for request in sighting.requests if not request.prompt.tools]
    answer_tools = [name for name in _answer_tools(project) if name in offered]
    tools = []
    for name in _names(agent, sighting, source, [*offered, *hosted]):
        tool = _seen(offered.get(name, ToolOffer(name, "", None)), agent, sighting, source)
        tool.is_offered = name in (*offered, *hosted) or any(is_named_in(each, name) for each in without_tools)
        guards = [_GUARD + source.defined_as(body) for body in (*source.bodies_of(name), tool.named) if body]
        tool.is_called_by_code = not {name, *guards}.isdisjoint(sighting.called_by_code)
        tool.is_harmless = name in answer_tools
        if name in hosted:
            tool.proposed = None
        tools.append(tool)
    return Survey(tools, sighting, source)


def as_json(tools: list[SeenTool], hosts: list[str]) -> Json:
    listed = [
        {
            "name": tool.name,
            "attached": tool.is_attached,
            "function": tool.function,
            "how": tool.how,
            "proposed": tool.proposed,
            "offered": tool.is_offered,
        }
        for tool in tools
    ]
    return {"version": 1, "tools": listed, "allow": hosts}
