"""Starts in every Python process of an agent, before any of its code."""

import json
import os
import sys

from .confinement import confine
from .definitions import Definition, Definitions
from .files import FileObserver, JournalWriter, import_from_source
from .outside import OutsideObserver
from .variables import hook_children, keep_variables

_journal = JournalWriter("")
definitions = Definitions()


def start() -> None:
    settings = json.loads(os.environ["STUDIO_OBSERVER"])
    if os.environ.get("STUDIO_NOW"):
        from .clock import pin_clock

        pin_clock(os.environ["STUDIO_NOW"])
    _journal.path = settings["journal"]
    _journal.note("started", json.dumps(getattr(sys, "orig_argv", [])))
    confine()
    keep_variables(settings["backstop"]["kept"])
    OutsideObserver(_journal, settings["backstop"], settings["offline"]).start()
    files = FileObserver(_journal, settings["root"], settings["system"], settings["ignored"])
    files.start()
    definitions.start([Definition(*each) for each in json.loads(os.environ.get("STUDIO_FUNCTIONS", "[]"))])
    import_from_source(files.own_path, definitions.compiled)
    hook_children(names_functions=bool(definitions.all))
    if settings["adapts"] and sys.version_info >= (3, 10):
        from .adapters import adapt_frameworks

        adapt_frameworks()


def move_journal(path: str) -> None:
    """A fork goes on in a journal of its own, after its parent's notes. So do the programs that it starts."""
    with open(_journal.path, "rb") as old:
        notes = old.read()
    _journal.path = path
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as new:  # If it has gone, so has the conversation.
        new.write(notes)
    settings = json.loads(os.environ["STUDIO_OBSERVER"])
    os.environ["STUDIO_OBSERVER"] = json.dumps({**settings, "journal": path})
