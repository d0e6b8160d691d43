"""Writes transcripts as a scripted suite."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from genson import SchemaBuilder

from studio.authoring.fixes import conditions_for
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
class Imported:
    fixtures: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _tool(name: str, transcripts: list[Transcript], imported: Imported) -> dict[str, Json]:
    declared: dict[str, Json] = next((each.tools[name] for each in transcripts if name in each.tools), {})
    tool = {"description": declared["description"]} if declared.get("description") else {}
    calls = [each.call for transcript in transcripts for each in transcript.calls if each.call.name == name]
    versions = {identity(each.tools[name].get("parameters")) for each in transcripts if name in each.tools}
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
    """As data where the model would get the very same text from that, else as the recorded text."""
    with suppress(ValueError):
        if isinstance(value := decode(result), dict | list) and as_text(value) == result:
            return value
    return result


def _constant_results(transcripts: list[Transcript]) -> dict[str, str]:
    """Of tools that answered alike to many different arguments, such as a scratchpad. A new call gets the same."""
    seen: dict[str, tuple[set[object], set[str]]] = {}
    for each in (call for transcript in transcripts for call in transcript.calls if call.result is not None):
        arguments, results = seen.setdefault(each.call.name, (set(), set()))
        arguments.add(identity(each.call.args))
        results.add(each.result or "")
    return {
        name: results.pop() for name, (arguments, results) in seen.items() if len(results) == 1 and len(arguments) > 2
    }


def _mock(calls: list[RecordedCall], schema: Schema | None) -> Json:
    """One pattern for each set of arguments, with its results in order."""
    groups: dict[object, tuple[dict[str, Json], list[str]]] = {}
    for each in calls:
        # `when` can neither name a parameter that the schema lacks, nor tell null from absent.
        args = {key: value for key, value in each.call.args.items() if value is not None}
        args = {key: value for key, value in args.items() if not (schema and schema.unknown_property(key))}
        groups.setdefault(identity(composed(args)), (args, []))[1].append(each.result or "")
    patterns = []
    # The most specific comes first, since the first that holds takes the call.
    for args, results in sorted(groups.values(), key=lambda group: -len(group[0])):
        responses = [_response(result) for result in results]
        outcome = {"response": responses[0]} if len(set(results)) == 1 else {"responses": responses}
        patterns.append(({"when": conditions_for(args)} if args else {}) | outcome)
    return {"patterns": patterns, "default": _NOT_RECORDED}


def _turn(turn: RecordedTurn) -> Json:
    names = dict.fromkeys(each.call.name for step in turn.steps for each in step.calls if not each.call.fault)
    return {"input": turn.input} | ({"gates": [{"calledTool": name} for name in names]} if names else {})


def _fixture(transcript: Transcript, schemas: dict[str, Schema | None], constants: dict[str, str]) -> dict[str, Json]:
    fixture: dict[str, Json] = {}
    if (steps := max(len(turn.steps) for turn in transcript.turns)) > _DEFAULT_STEPS:
        fixture["metadata"] = {"maxSteps": steps}
    fixture["turns"] = [_turn(turn) for turn in transcript.turns]
    fixture["gates"] = ["noLoops"] if transcript.calls else ["usedNoTools"]
    answered: dict[str, list[RecordedCall]] = {}
    for each in transcript.calls:
        if each.result is not None and not each.call.fault:
            answered.setdefault(each.call.name, []).append(each)
    if answered:
        fixture["mockTools"] = {
            name: constants[name] if name in constants else _mock(calls, schemas.get(name))
            for name, calls in answered.items()
        }
    fixture["script"] = [
        ({"text": step.text} if step.text or not step.calls else {})
        | (
            {"toolCalls": [{"name": each.call.name, "args": each.call.args} for each in step.calls]}
            if step.calls
            else {}
        )
        for turn in transcript.turns
        for step in turn.steps
    ]
    return fixture


def _write_suite(folder: Path, transcripts: list[Transcript], imported: Imported) -> dict[str, Json]:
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
    names = {name: None for each in transcripts for name in (*each.tools, *(made.call.name for made in each.calls))}
    tools = {name: _tool(name, transcripts, imported) for name in sorted(names)}
    path = relative(str(instructions_file.absolute()), str(project_root(folder.absolute().parent)))
    agent = {"instructions": path, "model": "scripted", "memory": True, "tools": tools}
    write_new(suite_file, to_yaml({"agent": agent}).encode())
    return tools


def _file_name(transcript_id: str, taken: Counter[str]) -> str:
    """Safe on any file system, also where case is ignored."""
    stem = re.sub(r"[^\w.-]+", "-", transcript_id).strip(".-").encode()[:200].decode(errors="ignore") or "conversation"
    taken[stem.lower()] += 1
    return f"{stem}.yaml" if taken[stem.lower()] == 1 else f"{stem}~{taken[stem.lower()]}.yaml"


def import_transcripts(transcripts: list[Transcript], folder: Path, file: str) -> Imported:
    imported = Imported()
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
