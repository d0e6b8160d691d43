"""A child process that exchanges JSON lines. It and all that it starts end together, and with the studio."""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Protocol, Self

from studio.domain import limits
from studio.domain.problems import Problem, StudioError
from studio.domain.values import Json, decode, encode

_MARK_NAME = "STUDIO_FAMILY"
_MARK = secrets.token_hex(16)
_CREATE_SUSPENDED = 0x4
_CREATION_FLAGS = _CREATE_SUSPENDED if sys.platform == "win32" else 0
"""On Windows a child waits for `_adopt`, so that it starts nothing outside its job."""
_LAST_LINES = 1000
"""Node prints every property of an error, so its message can be far from the end."""


def find_program(name: str, folder: str, environment: dict[str, str]) -> str:
    """Windows itself would search the studio's folder and PATH, and only for `.exe`. But `npx` is `npx.cmd`."""
    if sys.platform != "win32":
        return name
    return shutil.which(os.path.join(folder, name)) or shutil.which(name, path=environment.get("PATH")) or name


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _EXTENDED_LIMITS = 9
    _KILL_ON_JOB_CLOSE = 0x2000
    _QUOTA_TERMINATE_AND_RESUME = 0x100 | 0x1 | 0x800
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    def _adopt(pid: int) -> ExitStack:
        """Closing what it gives ends the family. Windows closes a job's handle when its holder ends."""
        job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit times.
        limits = (wintypes.DWORD * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = _KILL_ON_JOB_CLOSE
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        process = wintypes.HANDLE(_kernel.OpenProcess(_QUOTA_TERMINATE_AND_RESUME, False, pid))
        _kernel.AssignProcessToJobObject(job, process)
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        family = ExitStack()
        family.callback(_kernel.CloseHandle, process)
        family.callback(_kernel.CloseHandle, job)
        family.callback(_kernel.TerminateProcess, process, 1)
        return family

else:

    @cache
    def _reaper() -> subprocess.Popen[bytes]:
        program = os.path.join(os.path.dirname(__file__), "reaper.py")
        return subprocess.Popen(
            [sys.executable, "-I", "-S", program, f"{_MARK_NAME}={_MARK}"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.sep,
            start_new_session=True,  # A kill of the studio's whole group spares it.
        )

    def _tell_reaper(line: bytes) -> None:
        pipe = _reaper().stdin
        assert pipe
        with suppress(BrokenPipeError):
            pipe.write(line)

    def _end(pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        _tell_reaper(b"-%d\n" % pid)

    def _adopt(pid: int) -> ExitStack:
        """Closing what it gives ends the family. `pid` leads a process group."""
        _tell_reaper(b"+%d\n" % pid)
        family = ExitStack()
        family.callback(_end, pid)
        return family


def drop(text: str) -> None:
    """A log that nobody reads."""


class Exited(Exception):
    def __init__(self, status: int) -> None:
        if status < 0:
            super().__init__(f"was ended by signal {-status}")
        else:
            super().__init__(f"exited with status {status}")


class MustStartAgain(Exception):
    """The conversation is worth nothing, since its process was not as a new one would be. The next one will be."""


class AgentRaised(StudioError):
    """An exception of the agent's own code, which a `raises` check may expect."""

    def __init__(self, problem: Problem, raised: str) -> None:
        super().__init__(problem)
        self.raised = raised
        """Its type and message."""


class _Process(Protocol):
    """An asyncio process, or a fork of a preloader."""

    @property
    def pid(self) -> int: ...
    @property
    def returncode(self) -> int | None: ...
    @property
    def stdin(self) -> asyncio.StreamWriter | asyncio.WriteTransport | None: ...
    @property
    def stdout(self) -> asyncio.StreamReader | None: ...
    @property
    def stderr(self) -> asyncio.StreamReader | None: ...
    async def wait(self) -> int: ...


class Child:
    def __init__(self, process: _Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.log: Callable[[str], None] = drop
        self.last_words: deque[str] = deque(maxlen=_LAST_LINES)
        self._process = process
        self._family = _adopt(process.pid)
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._relay = asyncio.create_task(self._relay_errors(process.stderr))

    @classmethod
    async def start(
        cls, command: list[str], folder: str, environment: dict[str, str], keep: Sequence[int] = ()
    ) -> Self:
        """`keep`: descriptors that it inherits."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            find_program(command[0], folder, environment),
            *command[1:],
            cwd=folder,
            env=environment | {_MARK_NAME: _MARK},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=keep,
            limit=limits.REPLY_BYTES,
            start_new_session=True,  # It cannot reach the terminal, and its own children share its group.
            creationflags=_CREATION_FLAGS,
        )
        return cls(process)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    async def _relay_errors(self, stream: asyncio.StreamReader) -> None:
        while True:
            with suppress(ValueError):  # A line past the limit is dropped.
                line = await stream.readline()
                if not line:
                    return
                text = line.decode(errors="replace").rstrip()
                self.last_words.append(text[:500])
                self.log(text)

    def send(self, message: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(encode(message) + b"\n")

    async def receive(self, is_wanted: Callable[[set[str]], object]) -> dict[str, Json]:
        """The next line that is an object with wanted keys. Other lines are its log."""
        while True:
            try:
                line = await self._stdout.readline()
            except ValueError:
                raise StudioError(f"it wrote a line of more than {limits.REPLY_BYTES // 2**20} MB") from None
            if not line:
                await asyncio.wait([self._relay], timeout=0.5)
                raise Exited(await self._process.wait())
            with suppress(ValueError):
                message = decode(line)
                if isinstance(message, dict) and is_wanted(set(message)):
                    return message
            self.log(line.decode(errors="replace").rstrip())

    async def stop(self, grace: float = 0) -> None:
        """`grace`: seconds to leave by itself, once its input has ended."""
        self._stdin.close()
        try:
            if grace:
                await asyncio.wait([self._relay], timeout=grace)
        finally:
            self.log = drop
            self._family.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._process.wait()
        self._relay.cancel()
