"""A child process and all that it starts. They end together, and with the studio, however that ends."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache

_MARK_NAME = "STUDIO_FAMILY"
_MARK = secrets.token_hex(16)
_CREATE_SUSPENDED = 0x4
CREATION_FLAGS = _CREATE_SUSPENDED if sys.platform == "win32" else 0
"""On Windows a child waits for `adopt`, so that it starts nothing outside its job."""


def find_program(name: str, folder: str, environment: dict[str, str]) -> str:
    """Windows itself would search the studio's folder and PATH, and only for `.exe`. But `npx` is `npx.cmd`."""
    if sys.platform != "win32":
        return name
    return shutil.which(os.path.join(folder, name)) or shutil.which(name, path=environment.get("PATH")) or name


def marked(environment: dict[str, str]) -> dict[str, str]:
    return environment | {_MARK_NAME: _MARK}


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _EXTENDED_LIMITS = 9
    _KILL_ON_JOB_CLOSE = 0x2000
    _QUOTA_TERMINATE_AND_RESUME = 0x100 | 0x1 | 0x800
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    def adopt(pid: int) -> ExitStack:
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

    def adopt(pid: int) -> ExitStack:
        """Closing what it gives ends the family. `pid` leads a process group."""
        _tell_reaper(b"+%d\n" % pid)
        family = ExitStack()
        family.callback(_end, pid)
        return family
