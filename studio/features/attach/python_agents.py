"""The agents in a project's Python source, and how a suite names each."""

import ast
import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.text import suggest
from studio.loading.references import is_python_name
from studio.loading.sources import (
    Def,
    Meaning,
    Scope,
    Value,
    dotted_name,
    meanings,
    member,
    module_at,
    named_by,
    source_files,
)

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


class PythonAgent(NamedTuple):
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
    if not isinstance(function, Scope):
        return []
    values = [node.value for node in function.nodes if isinstance(node, ast.Return) and node.value]
    return [each for value in values for each in meanings(value, function)]


def _as_object(reference: str, meaning: Meaning, expression: str) -> PythonAgent | None:
    for maker in _made_by(meaning):
        if _TARGETS.fullmatch(maker):
            return PythonAgent(reference, "target")
        for pattern, turn in _TURNS.items():
            if re.fullmatch(pattern, maker):
                return PythonAgent(reference, "factory", turn.format(expression))
    return None


def _takes_text(function: Scope) -> bool:
    if not isinstance(function.node, Def) or not function.node.args.args:
        return False
    first, *others = function.node.args.args
    if len(others) > len(function.node.args.defaults):
        return False
    if first.annotation:
        return ast.unparse(first.annotation) == "str"
    return _WHAT_THE_USER_SAYS.fullmatch(first.arg) is not None


def _is_a_factory(function: Scope) -> bool:
    gives = [each.node for each in _returned(function) if isinstance(each, Scope | Value)]
    return function.parameters in (["context"], ["ctx"]) and any(isinstance(each, Def | ast.Lambda) for each in gives)


def _calls_a_model(function: Scope) -> bool:
    calls = [node for node in function.nodes if isinstance(node, ast.Call)]
    return any(_CALLS_A_MODEL.search(dotted_name(call.func, function)) for call in calls)


def _evident_agent(reference: str, meaning: Meaning) -> PythonAgent | None:
    name = reference.partition(":")[2]
    if not isinstance(meaning, Scope):
        return _as_object(reference, meaning, name)
    if isinstance(meaning.node, ast.ClassDef):
        is_a_crew = any(dotted_name(each, meaning).endswith(".CrewBase") for each in meaning.node.decorator_list)
        return PythonAgent(reference, "factory", _CREW.format(f"{name}().crew()")) if is_a_crew else None
    if _is_a_factory(meaning):
        return PythonAgent(reference, "factory")
    if _takes_text(meaning) and _calls_a_model(meaning):
        return PythonAgent(reference, "factory", name)
    return None


def agent_named(reference: str, root: str) -> PythonAgent:
    """A function is a factory unless it takes text, and anything else is a `target`. Raises StudioError."""
    module, _, name = reference.partition(":")
    if module.endswith(".py") and os.path.isfile(module):
        reference = module_at(os.path.abspath(module), root).reference + name
    if not is_python_name(reference):
        raise StudioError(f"`{reference}` is no suite's folder, and no `module:name` or `FILE#EXPORT` of an agent.")
    found = named_by(reference, root)
    for holder in named_by(reference.rpartition(":")[0] + ":", root) if not found and "." not in name else []:
        if isinstance(holder, Scope) and holder.names and "*" not in holder.names:
            raise StudioError(f"{os.path.relpath(holder.path)} has no `{name}`. {suggest(name, holder.names)}")
    for meaning in found:
        if agent := _evident_agent(reference, meaning):
            return agent
        if isinstance(meaning, Scope) and isinstance(meaning.node, Def):
            return PythonAgent(reference, "factory", name if _takes_text(meaning) else None)
    return PythonAgent(reference, "target")


def _parts(meaning: Meaning) -> Iterator[Meaning]:
    """What an agent is made of, such as the agents that it hands off to."""
    if isinstance(meaning, Value):
        for node in ast.walk(meaning.node):
            if isinstance(node, ast.Name | ast.Attribute):
                yield from meanings(node, meaning.scope)


def find_agents(root: str, within: str | None = None) -> list[PythonAgent]:
    """Those that are no part of another. A project that has factories has said which agents it tests."""
    found: dict[Meaning, PythonAgent] = {}
    for path in source_files(root, _MAY_HOLD_AN_AGENT):
        if not Path(path).is_relative_to(os.path.abspath(within or root)):
            continue
        module = module_at(path, root)
        for name, bound in module.names.items():
            reference = module.reference + name
            if not isinstance(bound[-1], Scope | ast.Call) or not is_python_name(reference):
                continue
            meaning = member(module, name)[-1]
            if agent := _evident_agent(reference, meaning):
                found[meaning] = agent
    parts = {part for meaning in found for part in _parts(meaning) if part != meaning}
    agents = [agent for meaning, agent in found.items() if meaning not in parts]
    return [agent for agent in agents if agent.key == "factory" and not agent.turn] or agents
