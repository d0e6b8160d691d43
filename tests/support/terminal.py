"""A program in a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=]*[a-zA-Z]")


class Terminal:
    """A program in a 160x45 pseudo-terminal. Time runs until the awaited text is in its output."""

    def __init__(self, command, folder, environment=None):
        self.descriptor, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"TERM": "xterm-256color"} | (environment or {}),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
        )
        os.close(slave)

    def wait_for(self, pattern, timeout=600):
        seen, deadline = b"", time.perf_counter() + timeout
        while not re.search(pattern.encode(), _ESCAPES.sub(b"", seen)):
            assert select.select([self.descriptor], [], [], max(0, deadline - time.perf_counter()))[0], (
                pattern,
                _ESCAPES.sub(b"", seen)[-3000:].decode(errors="replace"),
            )
            seen = seen[-4000:] + os.read(self.descriptor, 1 << 16)
        return time.perf_counter()

    def drain(self, duration):
        """Reads for a while, and gives the text."""
        seen, deadline = b"", time.perf_counter() + duration
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self.descriptor], [], [], left)[0]:
                seen += os.read(self.descriptor, 1 << 16)
        return _ESCAPES.sub(b"", seen).decode(errors="replace")

    def send(self, keys):
        os.write(self.descriptor, keys.encode())

    def time(self, action, pattern, rest=0.25):
        """`action` is keys to press, or a function."""
        self.drain(rest)
        started = time.perf_counter()
        self.send(action) if isinstance(action, str) else action()
        return self.wait_for(pattern, 120) - started

    def __enter__(self):
        return self

    def read_to_end(self):
        seen = b""
        with suppress(OSError):
            while data := os.read(self.descriptor, 1 << 16):
                seen += data
        return seen

    def __exit__(self, *exception):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
        killer = threading.Timer(10, self.process.kill)
        killer.start()
        self.read_to_end()
        self.process.wait()
        killer.cancel()
        os.close(self.descriptor)
