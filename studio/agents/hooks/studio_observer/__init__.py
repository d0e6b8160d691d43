"""Observes a Python agent from inside. A command may run on any Python 3.8 or later, without the studio installed."""

import json
import os
import sys

from .clock import pin_clock
from .files import FileObserver
from .journal import Journal
from .outside import OutsideObserver


def start() -> None:
    settings = json.loads(os.environ["STUDIO_OBSERVER"])
    if os.environ.get("STUDIO_NOW"):
        pin_clock(os.environ["STUDIO_NOW"])
    journal = Journal(settings["journal"])
    journal.note("started", json.dumps(getattr(sys, "orig_argv", [])))
    OutsideObserver(journal, settings["offline"]).start()
    FileObserver(journal, settings["root"], settings["system"], settings["ignored"]).start()
