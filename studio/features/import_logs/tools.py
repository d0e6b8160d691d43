"""What the recorded conversations show of each tool: its schema, whether it only reads, and whether it is needed."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat

from genson import SchemaBuilder

from studio.domain.events import MAX_REPEATS
from studio.domain.messages import Call
from studio.domain.problems import Invalid
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json, composed, decode, encode, identity
from studio.editing.expectations import Expectations
from studio.editing.free_text import THINKING, leaves, word_set, words_in
from studio.features.import_logs.transcripts import RecordedCall, Transcript

_READING_VERBS = word_set(
    "get list search find lookup look fetch read retrieve query describe show view check count calculate calc compute "
    "estimate compare browse inspect preview is has grep glob ls think"
)
_READING_ANYWHERE = word_set("get lookup fetch retrieve search describe calculate calculator weather forecast")
_CHANGING_VERBS = word_set(
    "add append apply approve archive assign block book buy cancel change charge clear close commit confirm create "
    "delete deploy disable drop edit enable execute exec insert invite issue kill lock log mark merge modify move "
    "notify order pay place post publish purge push put record refund register reject remove rename replace reply "
    "reserve reset restart revoke run save say schedule sell send set share speak start stop store submit subscribe "
    "sync tell transfer unlock update upload upsert write"
)
_NEVER_NOUNS = word_set("add append cancel clear create delete insert modify remove rename replace save send upsert")
_OFTEN_NOUNS = word_set("book charge issue log order post record refund schedule store transfer")
_JOINING = word_set("and or then")
_NAMESPACE = re.compile(r".*(?:__|[./:])")
_WRITING_ARGUMENT = re.compile(
    r"(?is)\s*(?:insert\s+into|update\s+\S+\s+set|delete\s+from|(?:drop|alter|create|truncate)\s+table|mutation\s*\w*[({])"
    r"|(?:post|put|patch|delete)$"
)
_NOTHING = ("", "null", "None", "undefined", '""', "{}")
_ARGUMENTS_THAT_SHOW_A_CONSTANT = 3
_NOTE_TAKERS = ("note", "notes", "plan", "reason", "scratch")


def _has_changing_verb(name: str) -> bool:
    return not _CHANGING_VERBS.isdisjoint(words_in(name))


def _is_named_for_reading(name: str) -> bool:
    words = words_in(_NAMESPACE.sub("", name))
    if not words or not _JOINING.isdisjoint(words) or not _NEVER_NOUNS.isdisjoint(words):
        return False
    if words[0] == "check" and not {"in", "out", "off"}.isdisjoint(words):
        return False
    if words[0] in _READING_VERBS:
        return True
    if words[-1] in ("get", "lookup", "search"):
        return _CHANGING_VERBS.intersection(words) <= _OFTEN_NOUNS
    if _has_changing_verb(name):
        return False
    return "list" in words[:-1] or not (_READING_ANYWHERE | THINKING).isdisjoint(words)


def seems_read_only(name: str, arguments: Iterable[Json]) -> bool:
    """By its name, unless a call shows that it writes, as SQL or an HTTP method can.

    A wrong yes lets a harmful call pass, so in doubt the answer is no.
    """
    if not _is_named_for_reading(name):
        return False
    for args in arguments:
        if any(isinstance(value, str) and _WRITING_ARGUMENT.match(value) for value in args.values()):
            return False
    return True


@dataclass
class Sightings:
    """What the logs show of one tool. It holds no more of the results than it takes to judge them."""

    declarations: dict[bytes, Json] = field(default_factory=dict)
    """Each different one, by its text."""
    arguments: Counter[str] = field(default_factory=Counter)
    """How often each was given, as JSON."""
    unreadable_calls: int = 0
    results: set[str] = field(default_factory=set)
    """Up to two different ones."""
    stripped_results: set[str] = field(default_factory=set)
    """Different ones, until they are too many to all be nothing."""
    answered_arguments: set[Hashable] = field(default_factory=set)
    has_failed: bool = False
    most_repeats: int = 0
    """The most equal calls in one turn."""
    most_calls: int = 0
    """The most calls in one turn, whatever their arguments."""

    def add_call(self, recorded: RecordedCall) -> None:
        if recorded.call.fault:
            self.unreadable_calls += 1
        else:
            self.arguments[recorded.call.arguments] += 1
        if recorded.result is None:
            return
        self.has_failed |= recorded.is_error
        if len(self.results) < 2:
            self.results.add(recorded.result)
        if len(self.stripped_results) <= len(_NOTHING):
            self.stripped_results.add(recorded.result.strip())
        if len(self.answered_arguments) < _ARGUMENTS_THAT_SHOW_A_CONSTANT:
            self.answered_arguments.add(identity(recorded.call.args))

    def different_arguments(self) -> Iterator[Json]:
        return map(decode, self.arguments)

    def arguments_of_each_call(self) -> Iterator[Json]:
        for text, count in self.arguments.items():
            yield from repeat(decode(text), count)

    @property
    def constant_result(self) -> str | None:
        """The one result that the tool gave to several sets of arguments."""
        if len(self.results) != 1 or self.has_failed or len(self.answered_arguments) < _ARGUMENTS_THAT_SHOW_A_CONSTANT:
            return None
        return next(iter(self.results))

    @property
    def read_only_hint(self) -> bool | None:
        """What its annotations say, if they do."""
        hints = []
        for declaration in self.declarations.values():
            annotations = declaration.get("annotations")
            if isinstance(annotations, dict) and isinstance(annotations.get("readOnlyHint"), bool):
                hints.append(annotations["readOnlyHint"])
            elif isinstance(annotations, dict) and annotations.get("destructiveHint") is True:
                hints.append(False)
        return all(hints) if hints else None


def most_repeats(transcript: Transcript) -> Counter[str]:
    """For each tool, the most equal calls in one turn."""
    most: Counter[str] = Counter()
    for turn in transcript.turns:
        calls = [recorded.call for step in turn.steps for recorded in step.calls]
        if len(calls) < 2:
            continue
        for (name, _), count in Counter((call.name, identity(composed(call.args))) for call in calls).items():
            most[name] = max(most[name], count)
    return most


def sight_tools(transcript: Transcript, sightings: defaultdict[str, Sightings]) -> None:
    for name, declaration in transcript.tools.items():
        sightings[name].declarations.setdefault(encode(declaration), declaration)
    for recorded in transcript.calls:
        sightings[recorded.call.name].add_call(recorded)
    for name, count in most_repeats(transcript).items():
        sightings[name].most_repeats = max(sightings[name].most_repeats, count)
    for turn in transcript.turns:
        names = [each.call.name for step in turn.steps for each in step.calls]
        for name in set(names):
            sightings[name].most_calls = max(sightings[name].most_calls, names.count(name))


def _declared_schema(name: str, seen: Sightings, notes: list[str]) -> Schema | None:
    """None unless the logs declare one valid schema."""
    declared = [each["parameters"] for each in seen.declarations.values() if each.get("parameters")]
    written = {encode(parameters): parameters for parameters in declared}
    versions = {identity(parameters): parameters for parameters in written.values()}
    if len(versions) > 1:
        notes.append(f"The schema of {name} is inferred, since the logs declare {len(versions)} different ones.")
    if len(versions) != 1:
        return None
    try:
        schema = Schema(*versions.values())
    except Invalid as error:
        notes.append(f"The schema of {name} is inferred, since the recorded one is {error}")
        return None
    broken = seen.unreadable_calls
    broken += sum(count for text, count in seen.arguments.items() if schema.violations(decode(text)))
    if broken:
        notes.append(f"{broken} recorded calls of {name} break its schema, so they replay as rejected.")
    return schema


def _inferred_schema(arguments: Iterable[Json]) -> Schema:
    builder = SchemaBuilder(schema_uri=None)
    builder.add_schema({"type": "object", "properties": {}})
    for args in arguments:
        builder.add_object(args)
    return Schema(builder.to_schema())


def _is_named_for_notes(name: str) -> bool:
    return name.lower() in _NOTE_TAKERS or not THINKING.isdisjoint(words_in(name))


class RecordedTool:
    """A tool of the suite, with what its recorded calls show."""

    def __init__(self, tool: Tool, seen: Sightings) -> None:
        self.tool = tool
        self.expectations = Expectations(tool, seen.arguments_of_each_call())
        self.free_text = self.expectations.free_text
        self.is_scratchpad = self._is_scratchpad(seen)
        self.constant = seen.constant_result
        self.is_guessed = seen.read_only_hint is None
        self.seems_read_only = bool(seen.read_only_hint)
        if self.is_guessed:
            takes_notes = self.is_scratchpad and _is_named_for_notes(tool.name)
            self.seems_read_only = takes_notes or seems_read_only(tool.name, seen.different_arguments())

    def _is_scratchpad(self, seen: Sightings) -> bool:
        """Returning nothing is not enough, since many tools that send or delete return nothing too."""
        results = seen.stripped_results
        if not results or seen.read_only_hint is False:
            return False
        name = self.tool.name
        if results.issubset(_NOTHING) and _is_named_for_notes(name):
            return True
        if _has_changing_verb(name):
            return False
        if name.lower() in THINKING:
            return len(results) == 1  # Such as "Noted."
        if not results.issubset(_NOTHING) or seems_read_only(name, []):
            return False
        are_prose = {self.free_text.is_at(*leaf) for args in seen.different_arguments() for leaf in leaves(args)}
        return are_prose == {True}

    def rejects(self, call: Call) -> bool:
        schema = self.tool.input_schema
        return bool(call.fault or (schema and schema.violations(call.args)))


def describe_tool(name: str, seen: Sightings, notes: list[str]) -> RecordedTool:
    """For a new suite."""
    descriptions = [each["description"] for each in seen.declarations.values() if each.get("description")]
    schema = _declared_schema(name, seen, notes) or _inferred_schema(seen.different_arguments())
    tool = Tool(name, str(descriptions[0]) if descriptions else "", schema)
    recorded = RecordedTool(tool, seen)
    tool.read_only = recorded.seems_read_only
    # Calls that differed only in their free text may be equal once they are reworded.
    repeats = seen.most_calls if recorded.free_text.places else seen.most_repeats
    if tool.read_only:
        repeats += 1  # So that a further look-up is no loop.
    tool.max_repeats = max(MAX_REPEATS, repeats)
    return recorded


def as_written(tool: Tool) -> dict[str, Json]:
    """Its entry in suite.yaml."""
    entry: dict[str, Json] = {}
    if tool.description:
        entry["description"] = tool.description
    entry["readOnly"] = tool.read_only
    if tool.max_repeats != MAX_REPEATS:
        entry["maxRepeats"] = tool.max_repeats
    if tool.input_schema:
        entry["inputSchema"] = tool.input_schema.document
    return entry
