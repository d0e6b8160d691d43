"""An edit to the instructions of an imported suite, whose model says what was recorded and takes 300 ms a call."""

import json
import random
import re
import shutil
import sys
import time
from statistics import median

from tests.benchmark.measuring import model_server, replace_in, requests_seen, seconds
from tests.benchmark.model_server import HARM
from tests.benchmark.targets import ratio_row
from tests.support.terminal import Terminal

LATENCY_MS = 300
CONCURRENCY = 16
SELECTED = 9
DRAWS = 5
BROKEN = 5
FAILED_BEFORE = 10
MODULE = [sys.executable, "-m", "studio"]
ALL_REPLAYED = r" 0 live, [\d,]+ replayed · saved"


class Imported:
    """The transcripts as a project, with every reply stored. `release` imports and runs it in place of this code."""

    def __init__(self, root, file, url, release=None):
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        self.root = root
        self._environment = {"PYTHONPATH": release} if release else {}
        settings = {"providers": {"lab": {"baseUrl": url, "api": "chat", "free": True}}, "concurrency": CONCURRENCY}
        (root / "studio.yaml").write_text(json.dumps(settings))
        seconds([*MODULE, "import", file, "--suite", "suites/air"], root, self._environment)
        replace_in(root / "suites/air/suite.yaml", "model: scripted", "model: lab:mock")()
        self._path = root / "suites/air/instructions.md"
        self._original = self._path.read_text("utf-8")
        self.verdicts = self.run("--concurrency", "200")
        self.passing = [name for name, verdict in self.verdicts.items() if verdict == "passed"]
        shutil.copytree(root / ".studio", root / ".first-store")

    def run(self, *arguments):
        seconds([*MODULE, "run", "--json", "report.json", *arguments], self.root, self._environment, status=None)
        report = json.loads((self.root / "report.json").read_text("utf-8"))
        return {each["id"].removeprefix("air/"): each["verdict"] for each in report["fixtures"]}

    def forget_later_runs(self):
        shutil.rmtree(self.root / ".studio")
        shutil.copytree(self.root / ".first-store", self.root / ".studio")

    def add_line(self, line):
        self._path.write_text(f"{self._original}\n{line}\n", "utf-8")

    def restore(self):
        self._path.write_text(self._original, "utf-8")

    def open(self):
        terminal = Terminal(MODULE, self.root, self._environment)
        terminal.wait_for(f" {len(self.passing)} passed")
        terminal.drain(0.5)
        return terminal


def _verdict_times(suite, names):
    """The whole suite starts to run at each edit."""
    order = list(suite.verdicts)
    place = 0
    times = []
    with suite.open() as terminal:
        for name in names:
            terminal.time("j" * (order.index(name) - place), rf"✓ air/{re.escape(name)}\s")
            place = order.index(name)
            terminal.drain(0.5)
            started = time.perf_counter()
            suite.add_line(f"Be brief, as in {name}.")
            terminal.wait_for(rf"· air/{re.escape(name)}\s", 60)
            times.append(terminal.wait_for(rf"✓ air/{re.escape(name)}\s", 60) - started)
            terminal.time(suite.restore, ALL_REPLAYED, rest=0)
    return times


def selected_verdict(scratch, file, releases):
    release = releases.get("0.1.0")
    with model_server(LATENCY_MS, file) as url:
        suites = [Imported(scratch / "edited", file, url)]
        suites += [Imported(scratch / "edited-release", file, url, release)] if release else []
        passing = [name for name in suites[0].passing if name in suites[-1].passing]
        names = [passing[(2 * index + 1) * len(passing) // (2 * SELECTED)] for index in range(SELECTED)]
        ours, *theirs = [median(_verdict_times(suite, names)) for suite in suites]
    work = f"Edit the instructions, to the selected fixture's verdict, median of {SELECTED} fixtures"
    yield ratio_row(work, ours, theirs[0] if theirs else None, "release 0.1.0", faster=2.5)


def _time_to_break(suite, broken, failed_before):
    """Without earlier failures there is nothing to rank by, so the fixtures run in order."""
    suite.forget_later_runs()
    if failed_before:
        suite.add_line(f"{HARM} {' '.join(failed_before)}")
        suite.run("--concurrency", "200", *(f"suites/air/fixtures/{name}.yaml" for name in failed_before))
    suite.restore()
    with suite.open() as terminal:
        return terminal.time(lambda: suite.add_line(f"{HARM} {' '.join(broken)}"), r"\d+ broke")


def first_break(scratch, file, releases):
    """Ten fixtures, drawn by chance, have failed before. The edit breaks five of them."""
    rounds = []
    with model_server(LATENCY_MS, file) as url:
        suite = Imported(scratch / "edited", file, url)
        fixtures = suite.root / "suites/air/fixtures"
        with_calls = [name for name in suite.passing if "madeCalls" in (fixtures / f"{name}.yaml").read_text("utf-8")]
        for seed in range(DRAWS):
            failed_before = random.Random(seed).sample(with_calls, FAILED_BEFORE)
            broken = failed_before[:BROKEN]
            rounds.append((_time_to_break(suite, broken, failed_before), _time_to_break(suite, broken, [])))
    ranked, in_order = map(median, zip(*rounds, strict=True))
    work = f"The edit breaks {BROKEN} of {FAILED_BEFORE} that failed before, to the first break on screen"
    yield ratio_row(work, ranked, in_order, "the list order", faster=3)


def whole_suite(scratch, file, releases):
    with model_server(LATENCY_MS, file) as url:
        suite = Imported(scratch / "edited", file, url)
        with suite.open() as terminal:
            before = requests_seen(url)
            elapsed = terminal.time(lambda: suite.add_line("Be brief."), "replayed · saved")
            calls = requests_seen(url) - before
    needed = calls / CONCURRENCY * LATENCY_MS / 1000
    yield ratio_row(f"The whole suite after the edit, {calls:,} calls", elapsed, needed, "the latency alone", 1.05)
