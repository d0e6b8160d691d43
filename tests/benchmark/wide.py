"""Every feature through its interfaces, on inputs unlike the workload. These rows have no target."""

import json
import shutil
import sys
from statistics import median

from tests.benchmark.measuring import HERE, STUDIO, model_server, replace_in, seconds
from tests.benchmark.targets import cold, project, time_saves
from tests.support.project import Project
from tests.support.terminal import Terminal

DOWN, ESCAPE, SAVE = "\x1b[B", "\x1b", "\x13"


def ms(value):
    return f"{value * 1000:.0f} ms"


def store_megabytes(root):
    return sum(path.stat().st_size for path in (root / ".studio").iterdir()) / 2**20


def lab(scratch, name, url):
    made = Project(scratch / name)
    made.configure(providers={"lab": {"baseUrl": url, "free": True}})
    made.agent["model"] = "lab:mock"
    made.suite()
    return made


def one_fixture(made, work, **fixture):
    """Its cold run, its replay, a save, and the UI's heavier keys."""
    path = made.fixture({"gates": [{"includes": "The weather"}], **fixture})
    live, size, replayed = cold(made.root), store_megabytes(made.root), seconds([STUDIO, "run"], made.root)
    with Terminal([STUDIO], made.root) as terminal:
        terminal.wait_for("1 passed")
        save = time_saves(terminal, path, "includes: The weather", "includes: Nowhere", "1 failed", "1 passed", 6)
        terminal.send("2G")
        times = {"save to screen": save, "step": median(terminal.time(key, "▸") for key in "kjkjkj")}
        terminal.send("3G")
        for name, key, text in (
            ("detail", "\r", "Arguments"),
            ("request", " o", "request and reply"),
            ("diff", "dd", "this run"),
            ("editor", "i", "save and run"),
        ):
            times[name] = terminal.time(key, text)
            terminal.send(ESCAPE)
    return (
        work,
        f"run {live:.2f} s, replay {replayed:.2f} s, store {size:.1f} MB; "
        + ", ".join(f"{name} {ms(value)}" for name, value in times.items()),
        None,
    )


def large_fixtures(scratch, promptfoo):
    with model_server() as url:
        mock = {"get_weather": "sunny and mild " * 20}
        for turns in (1, 200, 400):
            yield one_fixture(
                lab(scratch, f"turns-{turns}", url),
                f"{turns}-turn conversation",
                inputs=[f"And in City{n}?" for n in range(turns)],
                mockTools=mock,
            )
        rows = [{"id": number, "note": "sunny and mild " * 5} for number in range(5000)]
        yield one_fixture(
            lab(scratch, "result", url), "500 KB tool result", input="In Oslo?", mockTools={"get_weather": rows}
        )
        patterns = [{"when": {"city": {"contains": f"Town{n}x"}}, "response": f"rain {n}"} for n in range(500)]
        yield one_fixture(
            lab(scratch, "patterns", url),
            "500 patterns, 20 calls",
            inputs=[f"In City{n}?" for n in range(20)],
            mockTools={"get_weather": {"patterns": patterns, "default": "sun"}},
        )


def shared_instructions(scratch, promptfoo):
    with model_server() as url:
        root = project(scratch, 1000, url)
        path = root / "agents/weather.md"
        path.write_text("Version A. " + "Be brief and kind. " * 1000)
        cold(root)
        with Terminal([STUDIO], root) as terminal:
            terminal.wait_for("1000 passed")
            first = terminal.time(replace_in(path, "Version A", "Version B"), "✓ weather/g0/c0")
            every = first + terminal.time(lambda: None, "1000 passed", rest=0)
            undo = terminal.time(replace_in(path, "Version B", "Version A"), "0 live, 4,000 replayed · saved")
    yield (
        "19 KB instruction file that 1,000 share",
        f"edit: first {ms(first)}, all {every:.2f} s; undo {undo:.2f} s; store {store_megabytes(root):.1f} MB",
        None,
    )


def commands(scratch, promptfoo):
    with model_server() as url:
        for count in (1, 1000):
            root = project(scratch, count, url)
            cold(root)
            steps = {
                "check": [STUDIO, "check"],
                "replay with three reports": [
                    STUDIO,
                    "run",
                    "--json",
                    "r.json",
                    "--junit",
                    "r.xml",
                    "--markdown",
                    "r.md",
                ],
                "diff": [STUDIO, "diff"],
                "export": [STUDIO, "export"],
                "pytest": [sys.executable, "-m", "pytest", "-q", "suites"],
                "pytest -n 2": [sys.executable, "-m", "pytest", "-q", "-n", "2", "suites"],
            }
            times = {name: seconds(command, root) for name, command in steps.items()}
            shutil.rmtree(root / ".studio")
            times["offline from the export"] = seconds([STUDIO, "run", "--offline"], root)
            yield f"Commands on {count:,}", ", ".join(f"{name} {value:.2f} s" for name, value in times.items()), None


def long_history(scratch, promptfoo):
    with model_server() as url:
        root = project(scratch, 20, url)
        path = root / "suites/weather/fixtures/g0/c0.yaml"
        with Terminal([STUDIO], root) as terminal:
            terminal.wait_for("20 passed")
            time_saves(
                terminal, path, "includes: City0", "includes: Nowhere", "1 failed", "20 passed", 1000, rest=0.005
            )
            save = time_saves(terminal, path, "includes: City0", "includes: Nowhere", "1 failed", "20 passed")
            browse = terminal.time("dH", "score")
        listing, diff = (seconds([STUDIO, name], root) for name in ("history", "diff"))
    yield (
        "After 1,000 runs",
        f"save to screen {ms(save)}, history sheet {ms(browse)}, `history` {listing:.2f} s, `diff` {diff:.2f} s",
        None,
    )


def own_code(scratch, promptfoo):
    with model_server() as url:
        for work, agent, keys in (
            ("Python scorer", {}, {"scorers": [{"python": "scoring:is_sunny"}]}),
            ("Gateway, `command` (plain Python)", {"command": [sys.executable, "bare.py"]}, {}),
            ("Gateway, `factory` (Agents SDK)", {"factory": "agents_sdk:chat"}, {}),
        ):
            times = []
            for count in (1, 100):
                made = lab(scratch, f"own-{len(work)}-{count}", url)
                shutil.copytree(HERE.parent / "agents/samples", made.root, dirs_exist_ok=True)
                made.write("scoring.py", "def is_sunny(run):\n    return 'sun' in run.output\n")
                made.agent = agent | {"provider": "lab"} if agent else made.agent
                made.suite(**keys)
                made.many(count)
                times.append(f"{count}: {cold(made.root):.2f} s")
            yield work, ", ".join(times), None


def transcripts(scratch, file, releases):
    made = Project(scratch / "imported")
    importing = seconds([STUDIO, "import", file, "--suite", "suites/imported"], made.root)
    report = json.loads(made.process("run", "--json", "-").stdout)
    status = {"passed": 0, "error": 2}.get(report["verdict"], 1)
    running = seconds([STUDIO, "run"], made.root, status=status)
    passed = sum(each["verdict"] == "passed" for each in report["fixtures"])
    with Terminal([STUDIO], made.root) as terminal:
        ready = terminal.wait_for(f"{passed} passed") - terminal.started
        moving = median(terminal.time(DOWN, "▸", rest=0.1) for _ in range(20))
    figures = f"import {importing:.2f} s, run {running:.2f} s, all on screen {ready:.2f} s, `j` {ms(moving)}"
    yield f"{len(report['fixtures'])} imported transcripts", figures, None
