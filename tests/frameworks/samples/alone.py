"""Holds conversations with the agent without the studio, and prints its answers to a file."""

import asyncio
import inspect
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace


def stay_on_this_machine(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1", "localhost"):
        raise OSError(f"the agent looked up {args[0]}")


sys.addaudithook(stay_on_this_machine)
loop = asyncio.new_event_loop()


def finished(value):
    return loop.run_until_complete(value) if inspect.isawaitable(value) else value


def converse(name, inputs):
    from myapp.evals import make_agent

    respond = finished(make_agent(SimpleNamespace(thread_id=name)))
    return [finished(respond(text)) for text in inputs]


answers = {name: converse(name, inputs) for name, inputs in json.loads(sys.argv[1]).items()}
Path("answers.json").write_text(json.dumps(answers))
os._exit(0)  # Unloading a framework takes up to a second.
