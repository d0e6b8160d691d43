"""Writes small logs, and reads them as an import does."""

import json

from studio.features.import_logs.log_files import read_transcripts
from studio.features.import_logs.transcripts import Transcript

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


def read(log):
    """The transcripts and problems of a text, or of a value that is written over many lines."""
    text = log if isinstance(log, str) else json.dumps(log, indent=1)
    return list(read_transcripts(text, "log.json"))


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
