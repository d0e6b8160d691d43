"""A host's line to the studio: JSON lines, on descriptors that users' code does not know."""

import io
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


class _LogStream(io.RawIOBase):
    def __init__(self, link: "Link") -> None:
        self._link = link

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._link.send(log=bytes(data).decode(errors="replace").rstrip("\n")[:100_000])
        return len(data)


class Link:
    def __init__(self) -> None:
        self.incoming = os.dup(0)
        self.outgoing = os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._reader = os.fdopen(self.incoming, "rb", closefd=False)
        self._writer = os.fdopen(self.outgoing, "wb", closefd=False)
        self._sending = threading.RLock()
        self._log = io.TextIOWrapper(io.BufferedWriter(_LogStream(self)), "utf-8", "replace", line_buffering=True)
        sys.stdout = sys.stderr = self._log

    def move_to(self, incoming: int, outgoing: int, errors: int) -> None:
        """Gives a fork its own pipes. Whatever holds `sys.stdout`, such as a logger, follows."""
        os.dup2(incoming, self.incoming, inheritable=False)
        os.dup2(outgoing, self.outgoing, inheritable=False)
        os.dup2(errors, 1)
        os.dup2(errors, 2)
        for pipe in (incoming, outgoing, errors):
            os.close(pipe)
        self._reader = os.fdopen(self.incoming, "rb", closefd=False)

    def requests(self) -> Iterator[dict[str, Any]]:
        for line in self._reader:
            yield json.loads(line)
        os._exit(0)  # The studio has gone, however it went.

    def send(self, **message: Any) -> None:
        with self._sending:
            self._writer.write(json.dumps(message).encode() + b"\n")
            self._writer.flush()

    def flush_log(self) -> None:
        with suppress(ValueError):  # Users' code may have closed it.
            self._log.flush()
