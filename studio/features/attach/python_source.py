"""What a project's Python source shows: its agents, how a suite names each, and their tools."""

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.loading.references import is_python_name
from studio.source_code.conventions import name_key, source_files
from studio.source_code.python import (
    Def,
    Meaning,
    PythonScope,
    Value,
    dotted_name,
    meanings,
    member,
    module_at,
    named_by,
)
from studio.source_code.python_tools import propose, tool_definitions

_TARGETS = re.compile(
    r"(agents|pydantic_ai)(\.\w+)*\.Agent|(langchain\.agents|langgraph\w*|deepagents)(\.\w+)*\.create_\w+"
    r"|langgraph(\.\w+)*\.StateGraph|google\.adk(\.\w+)*\.(\w*Agent|App)"
)
_CREW = "lambda text: {0}.kickoff(inputs=dict.fromkeys({0}.fetch_inputs(), text)).raw"
_TURNS = {
    r"smolagents(\.\w+)*\.\w+Agent": "lambda text: str({}.run(text, reset=False))",
    r"crewai(\.\w+)*\.Agent": "lambda text: {}.kickoff(text).raw",
    r"crewai(\.\w+)*\.Crew": _CREW,
    r"agno(\.\w+)*\.(Agent|Team)": "lambda text: {}.run(text, session_id=context.thread_id).content",
    r"strands(\.\w+)*\.Agent": "lambda text: str({}(text))",
}
"""For agents that cannot be a `target`: by their class, the function that takes one turn."""
_CALLS_A_MODEL = re.compile(
    r"\.(completions|responses|messages)\.(create|parse|stream|tool_runner)$|\.generate_content$|^litellm\.a?completion$"
)
_MAY_HOLD_AN_AGENT = re.compile(
    rb"Agent|Crew|Team|Graph|create_\w+|context|ctx|completion|responses\.|messages\.|generate_content"
)
_WHAT_THE_USER_SAYS = re.compile(r"(user_)?(text|message|msg|prompt|question|query|input|task)")
_FACTORY = '''\
"""How the eval studio talks to the agent."""

{set_up}from {module} import {name}


def make_agent(context):
    """Called once for each conversation. It gives a function from what the user says to the agent's answer."""
    return {turn}
'''
_DJANGO = """\
import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "{}")
django.setup()

"""
MOCKED = "This came from the mock."
_SAMPLES: dict[str, Json] = {"dict": {"note": MOCKED}, "list": [], "int": 0, "float": 0.0, "bool": True, "str": MOCKED}
_SPEAKS_OF_TOOLS = re.compile(rb"tool|function|action", re.IGNORECASE)


def _set_up(root: str) -> str:
    """What must run before the project's modules can be imported."""
    manage = Path(root, "manage.py")
    text = manage.read_text(errors="replace") if manage.is_file() else ""
    settings = re.search(r"DJANGO_SETTINGS_MODULE\W+([\w.]+)", text)
    return _DJANGO.format(settings[1]) if settings else ""


def numbered(name: str) -> Iterator[str]:
    """Names to try, until one is free."""
    yield name
    yield from (f"{name}_{number}" for number in count(2))


class FoundPythonAgent(NamedTuple):
    reference: str
    key: str
    """`target` or `factory`."""
    turn: str | None = None
    """For one that needs a factory to be written: the function that this returns."""

    @property
    def suite_name(self) -> str:
        """The most telling word of its reference."""
        words = [
            re.sub(r"_?(agent|graph|crew|evals?)$|^evals?_", "", word)
            for word in re.split("[.:]", self.reference.lower())
        ]
        if self.key == "factory" and self.turn in (None, self.reference.partition(":")[2]):
            words.pop()  # A function's name, such as `make_agent` or `answer`, says less than its module's.
        plain = ("", "main", "app", "root", "src", "agents")
        return next((word for word in reversed(words) if word not in plain), "agent")

    def factory(self, root: str) -> tuple[Path, str]:
        """Where its factory is or goes, and the text."""
        module, _, name = self.reference.partition(":")
        name = name.partition(".")[0]
        imports_it = re.compile(rf"from {re.escape(module)} import .*\b{name}\b".encode())
        paths = (Path(root, f"evals_{each}.py") for each in numbered(self.suite_name))
        path = next(path for path in paths if not path.exists() or imports_it.search(path.read_bytes()))
        return path, _FACTORY.format(set_up=_set_up(root), module=module, name=name, turn=self.turn)


def _made_by(meaning: Meaning) -> Iterator[str]:
    """The library's class or function that made a value, also through `.compile()` and the project's own builders."""
    values = [meaning]
    for value in values:
        if not isinstance(value, Value) or not isinstance(value.node, ast.Call):
            continue
        maker = value.node.func
        yield dotted_name(maker, value.scope)
        inner = [each for builder in meanings(maker, value.scope) for each in _returned(builder)]
        if isinstance(maker, ast.Attribute) and re.fullmatch(r"compile|with_config|add_\w+|set_\w+", maker.attr):
            inner += meanings(maker.value, value.scope)
        values += [each for each in dict.fromkeys(inner) if each not in values]


def _returned(function: Meaning) -> list[Meaning]:
    if not isinstance(function, PythonScope):
        return []
    values = [node.value for node in function.nodes if isinstance(node, ast.Return) and node.value]
    return [each for value in values for each in meanings(value, function)]


def _as_object(reference: str, meaning: Meaning, expression: str) -> FoundPythonAgent | None:
    for maker in _made_by(meaning):
        if _TARGETS.fullmatch(maker):
            return FoundPythonAgent(reference, "target")
        for pattern, turn in _TURNS.items():
            if re.fullmatch(pattern, maker):
                return FoundPythonAgent(reference, "factory", turn.format(expression))
    return None


def _takes_text(function: PythonScope) -> bool:
    if not isinstance(function.node, Def) or not function.node.args.args:
        return False
    first, *others = function.node.args.args
    if len(others) > len(function.node.args.defaults):
        return False
    if first.annotation:
        return ast.unparse(first.annotation) == "str"
    return _WHAT_THE_USER_SAYS.fullmatch(first.arg) is not None


def _is_a_factory(function: PythonScope) -> bool:
    gives = [each.node for each in _returned(function) if isinstance(each, PythonScope | Value)]
    return function.parameters in (["context"], ["ctx"]) and any(isinstance(each, Def | ast.Lambda) for each in gives)


def _calls_a_model(function: PythonScope) -> bool:
    calls = [node for node in function.nodes if isinstance(node, ast.Call)]
    return any(_CALLS_A_MODEL.search(dotted_name(call.func, function)) for call in calls)


def _evident_agent(reference: str, meaning: Meaning) -> FoundPythonAgent | None:
    name = reference.partition(":")[2]
    if not isinstance(meaning, PythonScope):
        return _as_object(reference, meaning, name)
    if isinstance(meaning.node, ast.ClassDef):
        is_a_crew = any(dotted_name(each, meaning).endswith(".CrewBase") for each in meaning.node.decorator_list)
        return FoundPythonAgent(reference, "factory", _CREW.format(f"{name}().crew()")) if is_a_crew else None
    if _is_a_factory(meaning):
        return FoundPythonAgent(reference, "factory")
    if _takes_text(meaning) and _calls_a_model(meaning):
        return FoundPythonAgent(reference, "factory", name)
    return None


def agent_named(reference: str, root: str) -> FoundPythonAgent:
    """A function is a factory unless it takes text, and anything else is a `target`. Raises StudioError."""
    module, _, name = reference.partition(":")
    if module.endswith(".py") and os.path.isfile(module):
        reference = module_at(os.path.abspath(module), root).reference + name
    if not is_python_name(reference):
        raise StudioError(f"`{reference}` is no suite's folder, and no `module:name` or `FILE#EXPORT` of an agent.")
    found = named_by(reference, root)
    for holder in named_by(reference.rpartition(":")[0] + ":", root) if not found and "." not in name else []:
        if isinstance(holder, PythonScope) and holder.names and "*" not in holder.names:
            raise StudioError(f"{os.path.relpath(holder.path)} has no `{name}`. {suggest(name, holder.names)}")
    for meaning in found:
        if agent := _evident_agent(reference, meaning):
            return agent
        if isinstance(meaning, PythonScope) and isinstance(meaning.node, Def):
            return FoundPythonAgent(reference, "factory", name if _takes_text(meaning) else None)
    return FoundPythonAgent(reference, "target")


def _parts(meaning: Meaning) -> Iterator[Meaning]:
    """What an agent is made of, such as the agents that it hands off to."""
    if isinstance(meaning, Value):
        for node in ast.walk(meaning.node):
            if isinstance(node, ast.Name | ast.Attribute):
                yield from meanings(node, meaning.scope)


def find_agents(root: str, within: str | None = None) -> list[FoundPythonAgent]:
    """Those that are no part of another. A project that has factories has said which agents it tests."""
    found: dict[Meaning, FoundPythonAgent] = {}
    for path in source_files(root, _MAY_HOLD_AN_AGENT):
        if not Path(path).is_relative_to(os.path.abspath(within or root)):
            continue
        module = module_at(path, root)
        for name, bound in module.names.items():
            reference = module.reference + name
            if not isinstance(bound[-1], PythonScope | ast.Call) or not is_python_name(reference):
                continue
            meaning = member(module, name)[-1]
            if agent := _evident_agent(reference, meaning):
                found[meaning] = agent
    parts = {part for meaning in found for part in _parts(meaning) if part != meaning}
    agents = [agent for meaning, agent in found.items() if meaning not in parts]
    return [agent for agent in agents if agent.key == "factory" and not agent.turn] or agents


def _kind(annotation: ast.expr | None) -> str:
    return re.split(r"\W", ast.unparse(annotation))[0].lower() if annotation else "str"


def _sample(annotation: ast.expr | None) -> Json:
    return _SAMPLES.get(_kind(annotation), MOCKED)


def _example(annotation: ast.expr | None) -> Json:
    sample = _sample(annotation)
    return "example" if sample == MOCKED else sample


class PythonTools:
    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """`paths` are the agent's files. By default they are the whole project's."""
        self._root = root
        self._paths = source_files(root, _SPEAKS_OF_TOOLS) if paths is None else list(paths)
        found = tool_definitions(self._paths, root)
        self.declared = {name: list(filter(is_python_name, references)) for name, references in found.items()}

    def _function(self, reference: str) -> PythonScope | None:
        found = named_by(reference, self._root)
        return next((each for each in found if isinstance(each, PythonScope) and isinstance(each.node, Def)), None)

    def defined_as(self, reference: str) -> str:
        """Its reference where it is defined, if this one only imports it."""
        function = self._function(reference)
        return function.reference if function else reference

    def is_missing(self, reference: str) -> bool:
        module, _, name = reference.partition(":")
        holders = [each for each in named_by(f"{module}:", self._root) if isinstance(each, PythonScope) and each.names]
        return any(each.names.keys().isdisjoint({name.partition(".")[0], "*"}) for each in holders)

    def bodies_of(self, tool: str) -> list[str]:
        return [body for name, bodies in self.declared.items() if name_key(name) == name_key(tool) for body in bodies]

    def contradicts(self, tool: str, reference: str) -> bool:
        """Whether the tool evidently runs other code. A function that its body calls may be named in its place."""
        bodies = [function for body in self.bodies_of(tool) if (function := self._function(body))]
        named = self._function(reference)
        if not bodies or named is None:
            return self.is_missing(reference)
        for body in bodies:
            bodies += [each for each in body.callees() if each not in bodies]
        return named not in bodies

    def propose(self, tool: str, description: str, parameters: Collection[str]) -> str | None:
        reference = propose(self._root, tool, description, parameters, self._paths)
        return reference if reference and is_python_name(reference) else None

    def result_for(self, reference: str | None) -> Json:
        """A mock of the type that the function says it returns."""
        function = self._function(reference) if reference else None
        return _sample(function.node.returns if function and isinstance(function.node, Def) else None)

    def arguments_for(self, reference: str | None) -> dict[str, Json]:
        """Values for the parameters that have no default."""
        function = self._function(reference) if reference else None
        if function is None or not isinstance(function.node, Def):
            return {}
        parameters = function.node.args.args
        required = parameters[: len(parameters) - len(function.node.args.defaults)]
        return {each.arg: _example(each.annotation) for each in required if each.arg not in ("self", "cls")}

    def metadata_for(self, agent: str | None) -> dict[str, Json]:
        """Values for the context that an agent object declares. Empty unless all that it requires is plain data."""
        kinds = [
            kind.node
            for value in (named_by(agent, self._root) if agent else ())
            if isinstance(value, Value)
            for node in ast.walk(value.node)
            if isinstance(node, ast.keyword) and node.arg in ("deps_type", "context_schema")
            for kind in meanings(node.value, value.scope)
            if isinstance(kind, PythonScope) and isinstance(kind.node, ast.ClassDef)
        ]
        fields = [each for kind in kinds for each in kind.body if isinstance(each, ast.AnnAssign) and not each.value]
        if any(_kind(each.annotation) not in _SAMPLES for each in fields):
            return {}
        return {ast.unparse(each.target): _example(each.annotation) for each in fields}
