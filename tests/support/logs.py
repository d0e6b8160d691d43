"""Writes small logs, and reads them as an import does."""

import io
import json

from studio.features.import_logs.log_files import open_log, read_transcripts
from studio.features.import_logs.shelf import Shelf
from studio.features.import_logs.transcripts import ShelvedTranscript, Transcript

ASKED = "Oslo or Rome?"
ANSWER = "Rome is warmer."
OSLO = {"degrees": 3}
ROME = {"degrees": 19}


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def chat_call(name, args, id=""):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


def log_text(data, path):
    path.write_bytes(data)
    with open_log(str(path)) as text:
        text.seek(0)
        return text.read()


def read(log):
    """The transcripts and problems of a text, or of a value that is written over many lines."""
    text = log if isinstance(log, str) else json.dumps(log, indent=1)
    found = read_transcripts(io.StringIO(text), "log.json", str, Shelf(io.BytesIO()))
    return [each.load() if isinstance(each, ShelvedTranscript) else each for each in found]


def only(log):
    (transcript,) = read(log)
    assert isinstance(transcript, Transcript), transcript
    return transcript


def outline(transcript):
    """Each turn's input and steps. A step is its calls with their results, or else its text."""
    turns = []
    for turn in transcript.turns:
        steps = [
            [(each.call.name, each.call.args, each.result) for each in step.calls] or step.text for step in turn.steps
        ]
        turns.append((turn.input, steps))
    return turns
