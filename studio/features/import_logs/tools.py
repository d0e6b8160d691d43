"""What the recorded conversations show of each tool: its schema, whether it only reads, and whether it is needed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from genson import SchemaBuilder

from studio.domain.events import MAX_REPEATS
from studio.domain.messages import Call
from studio.domain.problems import Invalid
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json, composed, encode, identity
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


def seems_read_only(name: str, calls: list[Call]) -> bool:
    """By its name, unless a call shows that it writes, as SQL or an HTTP method can.

    A wrong yes lets a harmful call pass, so in doubt the answer is no.
    """
    if not _is_named_for_reading(name):
        return False
    for call in calls:
        if any(isinstance(value, str) and _WRITING_ARGUMENT.match(value) for value in call.args.values()):
            return False
    return True


@dataclass
class Sightings:
    """All that the logs hold of one tool."""

    calls: list[RecordedCall] = field(default_factory=list)
    declarations: list[Json] = field(default_factory=list)
    most_repeats: int = 0
    """The most equal calls in one turn."""
    most_calls: int = 0
    """The most calls in one turn, whatever their arguments."""

    @property
    def readable_calls(self) -> list[Call]:
        return [recorded.call for recorded in self.calls if not recorded.call.fault]

    @property
    def read_only_hint(self) -> bool | None:
        """What its annotations say, if they do."""
        hints = []
        for declaration in self.declarations:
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


def sight_tools(transcripts: list[Transcript]) -> dict[str, Sightings]:
    sightings: defaultdict[str, Sightings] = defaultdict(Sightings)
    for transcript in transcripts:
        for name, declaration in transcript.tools.items():
            sightings[name].declarations.append(declaration)
        for recorded in transcript.calls:
            sightings[recorded.call.name].calls.append(recorded)
        for name, count in most_repeats(transcript).items():
            sightings[name].most_repeats = max(sightings[name].most_repeats, count)
        for turn in transcript.turns:
            for name, count in Counter(each.call.name for step in turn.steps for each in step.calls).items():
                sightings[name].most_calls = max(sightings[name].most_calls, count)
    return dict(sorted(sightings.items()))


def _declared_schema(name: str, seen: Sightings, notes: list[str]) -> Schema | None:
    """None unless the logs declare one valid schema."""
    written = {encode(each["parameters"]): each["parameters"] for each in seen.declarations if each.get("parameters")}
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
    broken = [each for each in seen.calls if each.call.fault or schema.violations(each.call.args)]
    if broken:
        notes.append(f"{len(broken)} recorded calls of {name} break its schema, so they replay as rejected.")
    return schema


def _inferred_schema(calls: list[Call]) -> Schema:
    builder = SchemaBuilder(schema_uri=None)
    builder.add_schema({"type": "object", "properties": {}})
    for call in {call.arguments: call for call in calls}.values():
        builder.add_object(call.args)
    return Schema(builder.to_schema())


def _constant_result(calls: list[RecordedCall]) -> str | None:
    """The one result that the tool gave to several sets of arguments."""
    answered = [each for each in calls if each.result is not None]
    if len({each.result for each in answered}) != 1 or any(each.is_error for each in answered):
        return None
    if len({identity(each.call.args) for each in answered}) < _ARGUMENTS_THAT_SHOW_A_CONSTANT:
        return None
    return answered[0].result


def _is_named_for_notes(name: str) -> bool:
    return name.lower() in _NOTE_TAKERS or not THINKING.isdisjoint(words_in(name))


class RecordedTool:
    """A tool of the suite, with what its recorded calls show."""

    def __init__(self, tool: Tool, seen: Sightings) -> None:
        self.tool = tool
        self.expectations = Expectations(tool, [call.args for call in seen.readable_calls])
        self.free_text = self.expectations.free_text
        self.is_scratchpad = self._is_scratchpad(seen)
        self.constant = _constant_result(seen.calls)
        self.is_guessed = seen.read_only_hint is None
        self.seems_read_only = bool(seen.read_only_hint)
        if self.is_guessed:
            takes_notes = self.is_scratchpad and _is_named_for_notes(tool.name)
            self.seems_read_only = takes_notes or seems_read_only(tool.name, seen.readable_calls)

    def _is_scratchpad(self, seen: Sightings) -> bool:
        """Returning nothing is not enough, since many tools that send or delete return nothing too."""
        results = {each.result.strip() for each in seen.calls if each.result is not None}
        if not results or seen.read_only_hint is False:
            return False
        name = self.tool.name
        if results.issubset(_NOTHING) and _is_named_for_notes(name):
            return True
        if _has_changing_verb(name):
            return False
        if name.lower() in THINKING:
            return len(results) == 1  # Such as "Noted."
        arguments = [leaf for call in seen.readable_calls for leaf in leaves(call.args)]
        takes_only_prose = bool(arguments) and all(self.free_text.is_at(*leaf) for leaf in arguments)
        return results.issubset(_NOTHING) and takes_only_prose and not seems_read_only(name, [])

    def rejects(self, call: Call) -> bool:
        schema = self.tool.input_schema
        return bool(call.fault or (schema and schema.violations(call.args)))


def describe_tool(name: str, seen: Sightings, notes: list[str]) -> RecordedTool:
    """For a new suite."""
    descriptions = [each["description"] for each in seen.declarations if each.get("description")]
    schema = _declared_schema(name, seen, notes) or _inferred_schema(seen.readable_calls)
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
