"""What a project's TypeScript and JavaScript source shows: its agents, how a suite names each, and their tools."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.features.attach.python_source import MOCKED
from studio.loading.discovery import relative
from studio.source_code.javascript import (
    JavaScriptFile,
    bare,
    entries,
    field_text,
    names_in,
    node_files,
    source_at,
    text_of,
    walk,
)
from studio.source_code.javascript_tools import search_in

_MASTRA = re.compile(r"@mastra/core(/mastra)? Mastra")
_MAKES_AN_AGENT = re.compile(
    r"(@mastra/core(/agent)?|@openai/agents(-core)?) Agent(\.create)?|ai (ToolLoopAgent|Experimental_Agent)"
    r"|(langchain|deepagents|@langchain/\S+) (create\w*Agent|StateGraph)"
)
_CALLS_A_MODEL = re.compile(
    r"\b((stream|generate)(Text|Object)|createAgentUIStream\w*|createUIMessageStream|handleChatStream|toAISdk\w+"
    r"|(completions|responses|messages)\s*\.(create|parse|stream)|generateContent)\b|/chat/completions|/v1/messages"
)
_MAY_HOLD_AN_AGENT = re.compile(rb"Agent|Mastra|Graph|POST|" + _CALLS_A_MODEL.pattern.encode())
_TAKES_THE_MESSAGES = re.compile(r"\(?\s*(messages|history|conversation)\b")
_PLAIN_WORDS = ("", "default", "index", "main", "app", "src", "lib", "api", "route", "post", "mastra", "agents")
_SAMPLES: dict[str, Json] = {
    r"string": MOCKED,
    r"number": 0,
    r"boolean": True,
    r"(?s).*\[\]|Array<.*": [],
    r"(?s).+": {"note": MOCKED},
}


class FoundNodeAgent(NamedTuple):
    reference: str
    key: str = "target"

    @property
    def suite_name(self) -> str:
        """The most telling word of its reference."""
        file, _, name = self.reference.rpartition("#")
        words = [*Path(file).with_suffix("").parts, *name.split(".")]
        words = [re.sub(r"(?<=[a-z])(?=[A-Z])", "-", word).lower() for word in words]
        words = [re.sub(r"[-_]?(agent|graph)$|[^\w-]", "", word) for word in words]
        return next((word for word in reversed(words) if word not in _PLAIN_WORDS), "agent")


def _makers(value: Node, source: JavaScriptFile) -> Iterator[tuple[str, Node]]:
    """Each library's class or function that may have made a value, also through `.compile()` and a builder here."""
    values = [value]
    for each in values:
        maker = each.child_by_field_name("constructor") or each.child_by_field_name("function")
        if maker is None:
            continue
        first, dot, rest = text_of(maker).partition(".")
        if first in source.imports:
            specifier, name = source.imports[first]
            yield f"{specifier} {rest if name == '*' else name + dot + rest}", each
        inner = []
        if re.fullmatch(r"compile|withConfig|add\w+", field_text(maker, "property")):
            holder = bare(maker.named_children[0])
            inner = [source.values.get(text_of(holder), holder)]
        elif builder := source.values.get(text_of(maker)):
            gives = [node.named_children for node in walk(builder) if node.type == "return_statement"]
            inner = [bare(node) for nodes in (*gives, builder.named_children[-1:]) for node in nodes]
        values += [node for node in inner if node not in values]


def _keys(table: Node, sources: list[JavaScriptFile]) -> dict[str, Node]:
    """Those of an object, which may be named, or be spread from others."""
    found: dict[str, Node] = {}
    tables = [table]
    for each in tables:
        found = entries(each) | found
        inner = [node.named_children[0] for node in each.named_children if node.type == "spread_element"]
        if each.type.endswith("identifier"):
            inner = [source.values[text_of(each)] for source in sources if text_of(each) in source.values][:1]
        tables += [node for node in inner if node not in tables]
    return found


def _registered(call: Node, sources: list[JavaScriptFile]) -> dict[str, Node]:
    """The agents of `new Mastra(…)`."""
    arguments = call.child_by_field_name("arguments")
    options = _keys(bare(arguments.named_children[0]), sources) if arguments and arguments.named_children else {}
    return _keys(options["agents"], sources) if "agents" in options else {}


def _answers_messages(name: str, value: Node, source: JavaScriptFile) -> bool:
    """It is a chat route's handler, or a function of the messages in a file that calls a model."""
    text = text_of(source.root)
    if name == "POST":
        return bool(re.search(r"\bmessages?\b", text) and (_CALLS_A_MODEL.search(text) or "agent" in text.lower()))
    parameters = field_text(value, "parameters") or field_text(value, "parameter")
    return bool(_TAKES_THE_MESSAGES.match(parameters) and _CALLS_A_MODEL.search(text))


def _agents_in(source: JavaScriptFile, others: list[JavaScriptFile]) -> Iterator[tuple[str, str | None, Node]]:
    """How each is named after `#`, the name by which other code may use it, and its code."""
    for name, local in source.exports.items():
        value = source.values.get(local)
        makers = list(_makers(value, source)) if value else []
        if mastra := next((call for maker, call in makers if _MASTRA.fullmatch(maker)), None):
            for key, agent in _registered(mastra, [source, *others]).items():
                yield f"{name}.{key}", None, agent
        elif made := next((call for maker, call in makers if _MAKES_AN_AGENT.fullmatch(maker)), None):
            yield name, local, made
        elif value and _answers_messages(name, value, source):
            yield name, None, value


def find_agents(root: str, within: str | None = None) -> list[FoundNodeAgent]:
    """Those that are no part of another, and are not known to a Mastra instance. That instance's come first."""
    sources = list(map(source_at, node_files(root, _MAY_HOLD_AN_AGENT)))
    wanted = [source for source in sources if Path(source.path).is_relative_to(os.path.abspath(within or root))]
    found = [(source, *agent) for source in wanted for agent in _agents_in(source, sources)]
    parts = {
        source.original(used)
        for source, name, local, code in found
        if local or "." in name
        for used in names_in(code)
        if used != local
    }
    agents = [
        FoundNodeAgent(f"{relative(source.path, root)}#{name}")
        for source, name, local, _ in found
        if local not in parts
    ]
    return sorted(agents, key=lambda agent: "." not in agent.reference.rpartition("#")[2])


def agent_named(reference: str, root: str) -> FoundNodeAgent:
    """Its file is taken from the current folder, or else from the project's root. Raises StudioError."""
    file, _, name = reference.rpartition("#")
    path = os.path.abspath(file if os.path.isfile(file) else os.path.join(root, file))
    if not os.path.isfile(path):
        raise StudioError(f"there is no file {file}")
    agent = FoundNodeAgent(f"{relative(path, root)}#{name}")
    inside = [each for each in find_agents(root, path) if each.reference.startswith(f"{agent.reference}.")]
    if len(inside) > 1:
        commands = [f"  studio attach {each.reference}" for each in inside]
        raise StudioError(f"`{name}` has several agents. Name one:", *commands)
    return inside[0] if inside else agent


class NodeTools:
    def __init__(self, root: str, paths: Iterable[str] | None = None) -> None:
        """`paths` are the agent's files. By default they are the whole project's."""
        self._root = root
        self._search = search_in(root, node_files(root) if paths is None else paths)
        self.declared = self._search.declared

    def defined_as(self, reference: str) -> str:
        return os.path.normpath(reference).replace(os.sep, "/")

    def is_missing(self, reference: str) -> bool:
        file, _, name = reference.rpartition("#")
        return name not in source_at(os.path.join(self._root, file)).functions

    def bodies_of(self, tool: str) -> list[str]:
        return self.declared.get(tool, [])

    def contradicts(self, tool: str, reference: str) -> bool:
        return self.is_missing(reference) or bool(self._search.runs_in_place_of(tool, reference.rpartition("#")[2]))

    def propose(self, tool: str, description: str, parameters: Collection[str]) -> str | None:
        return self._search.propose(tool)

    def result_for(self, reference: str | None) -> Json:
        """A mock of the type that the function says it returns."""
        file, _, name = (reference or "").rpartition("#")
        function = source_at(os.path.join(self._root, file)).functions.get(name)
        written = field_text(function, "return_type").lstrip(": ") if function else ""
        kind = re.sub(r"(?s)^Promise<(.*)>$", r"\1", written)
        return next((sample for pattern, sample in _SAMPLES.items() if re.fullmatch(pattern, kind)), MOCKED)

    def arguments_for(self, reference: str | None) -> dict[str, Json]:
        """A missing argument is only `undefined`."""
        return {}

    def metadata_for(self, agent: str | None) -> dict[str, Json]:
        return {}
