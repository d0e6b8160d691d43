"""The file in which an agent's processes note what they do. It outlasts a crash."""

import json
import os
from contextlib import suppress


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path

    def note(self, kind: str, subject: str = "", stamp: str = "") -> None:
        """It opens the file each time, since the agent may close descriptors that it does not know."""
        with suppress(OSError):  # The conversation is over, and the journal has gone.
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, json.dumps([kind, subject, stamp]).encode() + b"\n")
            finally:
                os.close(descriptor)
