"""Timing whole processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
STUDIO = str(Path(sys.executable).with_name("studio"))


@contextmanager
def model_server(latency_ms=0, replay=None):
    command = [sys.executable, HERE / "model_server.py", "--latency-ms", str(latency_ms)]
    command += ["--replay", replay] if replay else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def requests_seen(url):
    with urllib.request.urlopen(url.removesuffix("/v1") + "/stats") as response:
        return json.load(response)["requests"]


def seconds(command, folder, environment=None, status=0):
    started = time.perf_counter()
    process = subprocess.run(command, cwd=folder, env=os.environ | (environment or {}), capture_output=True, text=True)
    elapsed = time.perf_counter() - started
    assert status in (None, process.returncode), process.stdout[-2000:] + process.stderr[-2000:]
    return elapsed


def megabytes_now(pid):
    """Resident memory of a process and all its children."""
    total = 0
    with suppress(psutil.Error):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            total += process.memory_info().rss
    return total / 2**20


def peak_megabytes(command, folder, environment=None):
    """Its own run, since sampling takes processor time."""
    peak = 0
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | (environment or {}), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, megabytes_now(process.pid))
            time.sleep(0.02)
    assert process.returncode == 0
    return peak


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command, folder, status=0, environment=None):
    """The time of a process and its peak memory, which is sampled seldom enough to leave the time as it is."""
    peak = 0
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | (environment or {}), stdout=output, stderr=output
        ) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        ending = pool.submit(process.wait)
        while not wait([ending], timeout=0.1).done:
            peak = max(peak, megabytes_now(process.pid))
        elapsed = time.perf_counter() - started
        output.seek(0)
        assert process.returncode == status, output.read()[-4000:].decode(errors="replace")
    return Cost(elapsed, peak)


def cost_on_screen(terminal, action, pattern):
    """The time until the text shows, and the memory of the UI and its worker then."""
    return Cost(terminal.time(action, pattern), megabytes_now(terminal.process.pid))


def replace_in(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    return lambda: path.write_text(text.replace(old, new), "utf-8")
