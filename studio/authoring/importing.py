"""Writes transcripts as a scripted suite."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from genson import SchemaBuilder

from studio.authoring.fixes import conditions_for
from studio.authoring.new_turns import script_entry
from studio.authoring.saving import write_new
from studio.authoring.transcripts import RecordedCall, RecordedTurn, Transcript
from studio.authoring.yaml_writing import to_yaml
from studio.domain.problems import Invalid, Problem, StudioError
from studio.domain.schemas import Schema
from studio.domain.values import Json, as_text, composed, decode, identity
from studio.loading.discovery import SUITE_FILE, project_root, relative
from studio.loading.documents import Document
from studio.loading.files import decode_text

_DEFAULT_STEPS = 10
_NOT_RECORDED = "Error: no result was recorded for these arguments."


@dataclass
class ImportOutcome:
    """How many fixtures an import wrote, which records it skipped, and what else the user should know."""

    fixtures: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _all_calls(transcripts: list[Transcript]) -> Iterator[RecordedCall]:
    for transcript in transcripts:
        yield from transcript.calls


def _tool(name: str, transcripts: list[Transcript], imported: ImportOutcome) -> dict[str, Json]:
    """Describes a tool for the suite. Its schema is inferred unless the transcripts declare one valid schema."""
    declarations = [transcript.tools[name] for transcript in transcripts if name in transcript.tools]
    declared = declarations[0] if declarations else {}
    tool = {}
    if declared.get("description"):
        tool["description"] = declared["description"]
    calls = [recorded.call for recorded in _all_calls(transcripts) if recorded.call.name == name]
    versions = {identity(declaration.get("parameters")) for declaration in declarations}
    if len(versions) > 1:
        imported.notes.append(
            f"The schema of {name} is inferred, since the transcripts declare {len(versions)} different ones."
        )
    elif parameters := declared.get("parameters"):
        try:
            schema = Schema(parameters)
        except Invalid as error:
            imported.notes.append(f"The schema of {name} is inferred, since the recorded one is {error}")
        else:
            if broken := sum(bool(call.fault or schema.violations(call.args)) for call in calls):
                imported.notes.append(
                    f"{broken} recorded calls of {name} break its schema, so they replay as rejected."
                )
            return tool | {"inputSchema": parameters}
    builder = SchemaBuilder(schema_uri=None)
    builder.add_schema({"type": "object", "properties": {}})
    for call in calls:
        if not call.fault:
            builder.add_object(call.args)
    return tool | {"inputSchema": builder.to_schema()}


def _response(result: str) -> Json:
    """Returns a result as data if the model would get the very same text from that, and else as text."""
    with suppress(ValueError):
        value = decode(result)
        if isinstance(value, dict | list) and as_text(value) == result:
            return value
    return result


def _constant_results(transcripts: list[Transcript]) -> dict[str, str]:
    """Finds the tools that gave one result to three or more sets of arguments, such as a scratchpad."""
    arguments: defaultdict[str, set[object]] = defaultdict(set)
    results: defaultdict[str, set[str]] = defaultdict(set)
    for recorded in _all_calls(transcripts):
        if recorded.result is not None:
            arguments[recorded.call.name].add(identity(recorded.call.args))
            results[recorded.call.name].add(recorded.result)
    return {name: texts.pop() for name, texts in results.items() if len(texts) == 1 and len(arguments[name]) > 2}


def _mock(calls: list[RecordedCall], schema: Schema | None) -> Json:
    """One pattern for each set of arguments, with its results in order."""
    groups: dict[object, tuple[dict[str, Json], list[str]]] = {}
    for each in calls:
        # `when` can neither name a parameter that the schema lacks, nor tell null from absent.
        args = {key: value for key, value in each.call.args.items() if value is not None}
        args = {key: value for key, value in args.items() if not (schema and schema.unknown_property(key))}
        _, results = groups.setdefault(identity(composed(args)), (args, []))
        results.append(each.result or "")
    patterns = []
    # The most specific comes first, since the first that holds takes the call.
    for args, results in sorted(groups.values(), key=lambda group: -len(group[0])):
        pattern: dict[str, Json] = {}
        if args:
            pattern["when"] = conditions_for(args)
        if len(set(results)) == 1:
            pattern["response"] = _response(results[0])
        else:
            pattern["responses"] = [_response(result) for result in results]
        patterns.append(pattern)
    return {"patterns": patterns, "default": _NOT_RECORDED}


def _turn(turn: RecordedTurn) -> Json:
    """Writes a turn's input, with one gate for each tool that it called."""
    names = []
    for step in turn.steps:
        names += [recorded.call.name for recorded in step.calls if not recorded.call.fault]
    entry: dict[str, Json] = {"input": turn.input}
    if names:
        entry["gates"] = [{"calledTool": name} for name in dict.fromkeys(names)]
    return entry


def _script(transcript: Transcript) -> list[Json]:
    script = []
    for turn in transcript.turns:
        for step in turn.steps:
            calls = [{"name": recorded.call.name, "args": recorded.call.args} for recorded in step.calls]
            script.append(script_entry(step.text, calls))
    return script


def _fixture(transcript: Transcript, schemas: dict[str, Schema | None], constants: dict[str, str]) -> dict[str, Json]:
    """Builds the data of a scripted fixture that replays the transcript."""
    fixture: dict[str, Json] = {}
    most_steps = max(len(turn.steps) for turn in transcript.turns)
    if most_steps > _DEFAULT_STEPS:
        fixture["metadata"] = {"maxSteps": most_steps}
    fixture["turns"] = [_turn(turn) for turn in transcript.turns]
    fixture["gates"] = ["noLoops"] if transcript.calls else ["usedNoTools"]
    answered: dict[str, list[RecordedCall]] = {}
    for recorded in transcript.calls:
        if recorded.result is not None and not recorded.call.fault:
            answered.setdefault(recorded.call.name, []).append(recorded)
    mocks: dict[str, Json] = {}
    for name, calls in answered.items():
        if name in constants:
            mocks[name] = constants[name]
        else:
            mocks[name] = _mock(calls, schemas.get(name))
    if mocks:
        fixture["mockTools"] = mocks
    fixture["script"] = _script(transcript)
    return fixture


def _write_suite(folder: Path, transcripts: list[Transcript], imported: ImportOutcome) -> dict[str, Json]:
    """Gives the suite's tools. A suite that is there already is kept, and takes the new fixtures."""
    suite_file = folder / SUITE_FILE
    if suite_file.exists():
        data = Document(str(suite_file), decode_text(suite_file.read_bytes(), str(suite_file))).data()
        imported.notes.append(f"Kept {suite_file} and its instructions as they are.")
        try:
            return dict(data["agent"].get("tools") or {})
        except (AttributeError, LookupError, TypeError, ValueError):
            raise StudioError(
                Problem("this is not a suite that fixtures can be added to", str(suite_file), 1)
            ) from None
    prompts = Counter(each.instructions for each in transcripts)
    instructions, users = prompts.most_common(1)[0]
    if len(prompts) > 1:
        imported.notes.append(
            f"The transcripts have {len(prompts)} different system prompts, and a suite has one. "
            f"It is the one that {users} of them use."
        )
    instructions_file = folder / "instructions.md"
    if not write_new(instructions_file, instructions.encode()):
        imported.notes.append(f"Kept {instructions_file} as it is.")
    names = {recorded.call.name for recorded in _all_calls(transcripts)}
    for transcript in transcripts:
        names.update(transcript.tools)
    tools = {name: _tool(name, transcripts, imported) for name in sorted(names)}
    path = relative(str(instructions_file.absolute()), str(project_root(folder.absolute().parent)))
    agent = {"instructions": path, "model": "scripted", "memory": True, "tools": tools}
    write_new(suite_file, to_yaml({"agent": agent}).encode())
    return tools


def _file_name(transcript_id: str, taken: Counter[str]) -> str:
    """Makes a name that is safe and unique on any file system, also where case is ignored."""
    stem = re.sub(r"[^\w.-]+", "-", transcript_id).strip(".-")
    stem = stem.encode()[:200].decode(errors="ignore") or "conversation"
    taken[stem.lower()] += 1
    number = taken[stem.lower()]
    if number == 1:
        return f"{stem}.yaml"
    return f"{stem}~{number}.yaml"


def import_transcripts(transcripts: list[Transcript], folder: Path, file: str) -> ImportOutcome:
    """Writes a suite in `folder`, with one fixture for each transcript. It overwrites nothing."""
    imported = ImportOutcome()
    tools = _write_suite(folder, transcripts, imported)
    inline = {name: (tool or {}).get("inputSchema") for name, tool in tools.items()}
    schemas = {name: Schema(schema) if isinstance(schema, dict) else None for name, schema in inline.items()}
    constants = _constant_results(transcripts)
    taken: Counter[str] = Counter()
    for transcript in transcripts:
        path = folder / "fixtures" / _file_name(transcript.id, taken)
        sections = [to_yaml({key: value}) for key, value in _fixture(transcript, schemas, constants).items()]
        if undeclared := {each.call.name for each in transcript.calls} - tools.keys():
            message = f"skipped this record: declare its tool `{min(undeclared)}` in {folder / SUITE_FILE} first"
            imported.problems.append(Problem(message, file, transcript.line))
        elif write_new(path, "\n".join(sections).encode()):
            imported.fixtures += 1
        else:
            imported.problems.append(Problem(f"skipped this record: {path} exists already", file, transcript.line))
    if greetings := sum(bool(each.greeting) for each in transcripts):
        imported.notes.append(f"{greetings} transcripts open with the assistant's greeting, which is left out.")
    return imported
