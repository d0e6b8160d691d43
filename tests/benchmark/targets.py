"""The speed targets. Each function yields rows: the work, what was measured, and whether the target holds."""

import math
import shutil
import sys
from statistics import median, quantiles

from tests.benchmark import workload
from tests.benchmark.measuring import (
    HERE,
    STUDIO,
    megabytes_now,
    model_server,
    peak_megabytes,
    replace_in,
    requests_seen,
    seconds,
)
from tests.support.terminal import Terminal

REPEATS = 7
SAVES = 20
PROMPTFOO_FLAGS = ["eval", "-c", "promptfoo.yaml", "-j", "16", "--no-table", "--no-share"]


def project(scratch, count, url):
    root = scratch / f"workload-{count}"
    shutil.rmtree(root, ignore_errors=True)
    workload.write(root, count, url)
    return root


def peer_environment(root, url):
    quiet = {
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_CONFIG_DIR": str(root / ".promptfoo"),
    }
    return quiet | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "x"}


def cold(root):
    shutil.rmtree(root / ".studio", ignore_errors=True)
    return seconds([STUDIO, "run"], root)


def ratio_row(work, ours, theirs, name, at_most=None, faster=None, unit="s"):
    shown = (
        (lambda value: f"{value * 1000:.0f} ms")
        if unit == "ms"
        else (lambda value: f"{value:.2f} s" if unit == "s" else f"{value:.0f} MB")
    )
    if theirs is None:
        return work, f"{shown(ours)}; {name} was not run", None
    if faster:
        return (
            work,
            f"{shown(ours)} against {name}'s {shown(theirs)}: {theirs / ours:.1f}x faster (target {faster}x)",
            theirs / ours >= faster,
        )
    figures = f"{shown(ours)} against {shown(theirs)} for {name}: {ours / theirs:.2f}x"
    if at_most is None:
        return work, figures, None
    return work, f"{figures} (target {at_most}x)", ours / theirs <= at_most


def time_saves(terminal, path, good, bad, failed, passed, count=SAVES, rest=0.25):
    times = []
    for _ in range(count // 2):
        times.append(terminal.time(replace_in(path, good, bad), failed, rest))
        times.append(terminal.time(replace_in(path, bad, good), passed, rest))
    return median(times)


def saves(scratch, promptfoo):
    times, theirs = {}, None
    with model_server() as url:
        for count in (200, 10_000):
            root = project(scratch, count, url)
            cold(root)
            path, before = root / "suites/weather/fixtures/g0/c7.yaml", requests_seen(url)
            for name, command, ready in (
                ("printed", ["run", "--watch"], "Watching"),
                ("screen", [], f"{count} passed"),
            ):
                with Terminal([STUDIO, *command], root) as terminal:
                    terminal.wait_for(ready)
                    terminal.drain(2)
                    times[name, count] = time_saves(
                        terminal, path, "includes: City7", "includes: Nowhere", "1 failed", f"{count} passed"
                    )
            assert requests_seen(url) == before
        if promptfoo:
            root = project(scratch, 200, url)
            with Terminal(
                [promptfoo, *PROMPTFOO_FLAGS, "--watch"], root, peer_environment(root, url) | {"W_CACHE": "1"}
            ) as terminal:
                terminal.wait_for("200 passed")
                terminal.drain(3)
                before = requests_seen(url)
                theirs = time_saves(
                    terminal, root / "promptfoo.yaml", "'City7'", "'Nowhere'", "199 passed", "200 passed", 10, 2
                )
                assert requests_seen(url) == before
    yield ratio_row(
        "Save to printed result, 200 fixtures", times["printed", 200], theirs, "promptfoo", faster=60, unit="ms"
    )
    yield ratio_row(
        "Save to verdict on screen, 200 fixtures", times["screen", 200], theirs, "promptfoo", faster=60, unit="ms"
    )
    for name, work in (("printed", "printed result"), ("screen", "verdict on screen")):
        yield ratio_row(
            f"Save to {work}, 10,000 fixtures", times[name, 10_000], times[name, 200], "200", 1.5, unit="ms"
        )


def batches(scratch, promptfoo):
    with model_server() as url:
        root = project(scratch, 1000, url)
        environment = peer_environment(root, url)
        floor = [sys.executable, HERE / "peers/bare_sdk.py", "1000", url]
        rounds = [(seconds(floor, root), cold(root), seconds([STUDIO, "run"], root)) for _ in range(REPEATS)]
        assert requests_seen(url) == REPEATS * 2 * 4000
        bare, live, replayed = map(median, zip(*rounds, strict=True))
        yield ratio_row("1,000 conversations, nothing stored", live, bare, "the bare SDK loop", 1.2)
        yield ratio_row("1,000 conversations, all replayed", replayed, bare, "the bare SDK loop", 0.3)
        theirs = [promptfoo, *PROMPTFOO_FLAGS, "--no-cache"]
        evals = [sys.executable, HERE / "peers/with_pydantic_evals.py", "1000"]
        peers = {"pydantic-evals": seconds(evals, root, environment)}
        if promptfoo:
            peers["promptfoo"] = seconds(theirs, root, environment)
        fastest = min(peers, key=peers.get)
        work = f"1,000, nothing stored, against the fastest peer of {' and '.join(peers)}"
        yield ratio_row(work, live, peers[fastest], fastest, faster=2)
        shutil.rmtree(root / ".studio")
        memory, limit = peak_megabytes([STUDIO, "run"], root), promptfoo and peak_megabytes(theirs, root, environment)
        yield ratio_row("Peak memory at 1,000, `studio run`", memory, limit, "promptfoo", 0.5, unit="MB")
        with Terminal([STUDIO, "--fresh"], root) as terminal:
            terminal.wait_for("1000 passed")
            memory = megabytes_now(terminal.process.pid)
        yield ratio_row("Memory after 1,000, the UI and its worker", memory, limit, "promptfoo", unit="MB")
        large = project(scratch, 10_000, url)
        small_before, big, small_after = cold(root), cold(large), cold(root)
        yield ratio_row("10,000 conversations, nothing stored", big, (small_before + small_after) / 2, "1,000", 11)


def audit(scratch, promptfoo):
    with model_server() as url:
        root = project(scratch, 1000, url)
        cold(root)
        before = requests_seen(url)
        rounds = [(seconds([STUDIO, "audit"], root), seconds([STUDIO, "run"], root)) for _ in range(REPEATS)]
        assert requests_seen(url) == before
    yield ratio_row("Auditing 1,000 fixtures", *map(median, zip(*rounds, strict=True)), "their replay", 3)


def latency(scratch, promptfoo):
    with model_server(200) as url:
        for count in (200, 1000):
            needed = math.ceil(count / 16) * 4 * 0.2
            yield ratio_row(
                f"{count:,} conversations at 200 ms a call",
                cold(project(scratch, count, url)),
                needed,
                "the latency alone",
                1.1,
            )


def first_frame(command, root, text):
    with Terminal(command, root) as terminal:
        return terminal.wait_for(text) - terminal.started


def key_times(terminal, ids, count):
    """Steps down the fixture list and back. Each press ends when the next fixture's name is painted."""
    moves = [("j", ids[index]) for index in range(1, 11)] + [("k", ids[index]) for index in range(9, -1, -1)]
    return [terminal.time(key, rf"{name}\s", rest=0.04) for key, name in moves * (count // 20)]


def screen(scratch, promptfoo):
    with model_server() as url:
        root = project(scratch, 1000, url)
        cold(root)
        empty = [sys.executable, HERE / "peers/empty_app.py"]
        rounds = [(first_frame([STUDIO], root, "c11"), first_frame(empty, root, "ready")) for _ in range(REPEATS)]
        yield ratio_row(
            "Start to first frame, 1,000 fixtures",
            *map(median, zip(*rounds, strict=True)),
            "an empty Textual app",
            2,
            unit="ms",
        )
        ids = [f"weather/g0/c{number}" for number in range(100)]
        busy, idle = [], []
        for _ in range(REPEATS):
            with Terminal([STUDIO, "--fresh"], root) as terminal:
                before = requests_seen(url)
                terminal.wait_for(r"[1-9]\d* passed")
                busy += key_times(terminal, ids, 20)
                assert requests_seen(url) - before < 4000, "the run ended before the key presses did"
                terminal.wait_for("1000 passed")
                idle += key_times(terminal, ids, 20)
        high = [quantiles(times, n=20)[-1] for times in (busy, idle)]
        yield ratio_row("Key to repaint while 1,000 run, 95th percentile", *high, "the idle app", 2, unit="ms")


def triage(scratch, promptfoo):
    for count in (1000, 10_000):
        yield from _triage(scratch, count)


def _triage(scratch, count):
    """A tenth of the fixtures fail. One search hits only the last fixture, and another hits them all."""
    failing = range(500, count, 10)
    last = count - 1
    with model_server() as url:
        root = project(scratch, count, url)
        cold(root)
        for number in failing:
            path = root / f"suites/weather/fixtures/g{number // 100}/c{number}.yaml"
            replace_in(path, "includes: City", "includes: Nowhere")()
        with Terminal([STUDIO], root) as terminal:
            terminal.wait_for(f"{count - len(failing)} passed")
            terminal.drain(2)
            key = median(key_times(terminal, [f"weather/g0/c{number}" for number in range(100)], 20))
            times = {"The overview": [], "A search with one hit, in the last": [], "A search that hits all": []}
            for _ in range(REPEATS):
                times["The overview"].append(terminal.time("g", "baseline: at its first run"))
                terminal.send("G")
                for work, text, hit in (
                    ("A search with one hit, in the last", f"Town{last}?", f"g{last // 100}/c{last}"),
                    ("A search that hits all", "sunny", "g0/c10 "),
                ):
                    terminal.time(" S", "enter go there")
                    times[work].append(terminal.time(f"\x1b[200~{text}\x1b[201~", hit))  # Pasted, to count as one key.
                    terminal.send("\x15")
                    terminal.drain(0.25)
                    terminal.send("\x1b")
                    terminal.drain(0.25)
            memory = megabytes_now(terminal.process.pid)
    for work, each in times.items():
        yield ratio_row(f"{work}, {count:,} fixtures", median(each), 5 * key + 0.2, "5 keys and 200 ms", 1, unit="ms")
    yield f"Memory after those, {count:,} fixtures", f"{memory:.0f} MB", None


def under_pytest(scratch, promptfoo):
    with model_server(200) as url:
        root = project(scratch, 100, url)
        alone = cold(root)
        shutil.rmtree(root / ".studio")
        tested = seconds([sys.executable, "-m", "pytest", "-q", "suites"], root)
    yield ratio_row("pytest on 100 fixtures at 200 ms a call", tested, alone, "`studio run`", 1.5)
