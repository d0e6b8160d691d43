"""Whether time and memory grow in step with the work: each feature at a large size, and at a tenth of it."""

import json
import os
import shutil
import sys
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from tests.benchmark.measuring import HERE, STUDIO, cost_of, cost_on_screen, model_server, replace_in
from tests.benchmark.targets import cold, project, ratio_row
from tests.benchmark.wide import SAVE, lab, ms
from tests.support.model_server import ModelServer
from tests.support.project import Project
from tests.support.terminal import Terminal

MOST_GROWTH = 11
SHRINK = int(os.environ.get("STUDIO_BENCHMARK_SHRINK", 1))
TABLE_FIXTURE = """\
input: What is the weather in {{city}}?
mockTools: {get_weather: "{{sky}}"}
gates: [{includes: "{{wanted}}"}]
"""


def _shown(cost):
    time = ms(cost.seconds) if cost.seconds < 1 else f"{cost.seconds:.2f} s"
    return f"{time} and {cost.megabytes:.0f} MB"


def in_step(measure, size, unit):
    """`measure` takes a size, and gives the cost of each piece of work by its name."""
    size //= SHRINK
    small = dict(measure(size // 10))
    for work, large in measure(size):
        time = large.seconds / small[work].seconds
        memory = large.megabytes / small[work].megabytes
        figures = f"{_shown(large)} against {_shown(small[work])} for a tenth: {time:.1f}x and {memory:.1f}x"
        yield f"{work}, {size:,} {unit}", figures, max(time, memory) <= MOST_GROWTH


def _accepting(scratch, url, count):
    root = project(scratch, count, url)
    for path in root.glob("suites/weather/fixtures/*/*.yaml"):
        replace_in(path, "times: 2", "times: 3")()
    cost_of([STUDIO, "run"], root, status=1)
    with Terminal([STUDIO], root) as terminal:
        terminal.wait_for(f" {count} failed")
        terminal.time("g", "still failing")
        yield "Accepting: to the review", cost_on_screen(terminal, " A", f"{count:,} of {count:,} edits ticked")
        yield "Accepting: to all saved and passed", cost_on_screen(terminal, "\r", f" {count} passed  watching")
        yield "Accepting: undo", cost_on_screen(terminal, "u", f" 0 passed  {count} failed")


def accepting(scratch, promptfoo):
    with model_server() as url:
        yield from in_step(partial(_accepting, scratch, url), 500, "edits")


def _with_variants(scratch, count, url):
    root = project(scratch, count, url)
    variants = {"b": {"model": "lab:b"}, "c": {"model": "lab:c"}, "forgetful": {"memory": False}}
    with (root / "suites/weather/suite.yaml").open("a") as file:
        file.write(f"variants: {json.dumps(variants)}\n")
    return root, [f"--variant={name}" for name in ("default", *variants)]


def _grid(scratch, url, count):
    root, options = _with_variants(scratch, count, url)
    yield "4 variants: run", cost_of([STUDIO, "run", *options], root)
    with Terminal([STUDIO, *options], root) as terminal:
        yield "4 variants: replay on screen", cost_on_screen(terminal, "", f" {4 * count} passed")
        terminal.drain(1)
        yield "4 variants: open the grid", cost_on_screen(terminal, "dV", "median latency")
        yield "4 variants: list the rows that differ", cost_on_screen(terminal, "d", "rows have other")


def grid(scratch, promptfoo):
    with model_server() as url:
        yield from in_step(partial(_grid, scratch, url), 1000, "fixtures")


def _compare_and_audit(scratch, url, count):
    root, _ = _with_variants(scratch, count, url)
    cold(root)
    yield "`audit`", cost_of([STUDIO, "audit"], root)
    compare = [STUDIO, "compare", "--base", "default", "--head", "b"]
    yield "`compare`, one side stored", cost_of(compare, root)
    yield "`compare`, both sides stored", cost_of(compare, root)


def compare_and_audit(scratch, promptfoo):
    with model_server() as url:
        yield from in_step(partial(_compare_and_audit, scratch, url), 1000, "fixtures")


def _time_row_saves(root, path, count):
    """The median. Each save breaks one more row, so that no text was seen before."""
    costs = []
    with Terminal([STUDIO], root) as terminal:
        terminal.wait_for(f" {count} passed")
        terminal.drain(2)
        for row in range(1, 6):
            costs.append(cost_on_screen(terminal, replace_in(path, f"Sky{row}-", "Fog"), f" passed  {row} failed"))
    return sorted(costs)[2]


def _tables(scratch, url, count):
    made = lab(scratch, f"table-{count}", url)
    rows = [{"id": f"r{n}", "city": f"City{n}", "sky": f"Sky{n}-", "wanted": f"y{n}-"} for n in range(count)]
    table = made.write("rows.csv", "".join(",".join(cells) + "\n" for cells in [rows[0], *map(dict.values, rows)]))
    made.fixture(f"{TABLE_FIXTURE}cases: rows.csv\n")
    yield "A table: run", cost_of([STUDIO, "run"], made.root)
    yield "A table: replay", cost_of([STUDIO, "run"], made.root)
    yield "A table: save one row of a CSV file", _time_row_saves(made.root, table, count)
    path = made.fixture(f"{TABLE_FIXTURE}cases:\n" + "".join(f"  - {json.dumps(row)}\n" for row in rows))
    yield "A table: save one row in the fixture", _time_row_saves(made.root, path, count)


def tables(scratch, promptfoo):
    with model_server() as url:
        yield from in_step(partial(_tables, scratch, url), 10_000, "rows")


def _gateway(scratch, api, url, count):
    made = Project(scratch / f"gateway-{api}-{count}")
    made.configure(providers={"lab": {"baseUrl": url, "api": api, "free": True}})
    shutil.copy(HERE / "peers/any_wire.py", made.root)
    made.agent = {"command": [sys.executable, "any_wire.py", api], "provider": "lab"}
    made.suite(mockTools={"get_weather": "sun"})
    for number in range(count):
        inputs = [f"And in City{number}-{turn}?" for turn in range(5)]
        made.fixture({"inputs": inputs, "gates": [{"calledTool": {"name": "get_weather", "times": 5}}]}, f"c{number}")
    yield f"The gateway, `{api}`: run", cost_of([STUDIO, "run"], made.root)
    yield f"The gateway, `{api}`: replay", cost_of([STUDIO, "run"], made.root)


def gateway(scratch, promptfoo):
    # Imported here, since the stand-in for Gemini needs Google's SDK.
    from tests.support.anthropic_server import AnthropicServer
    from tests.support.gemini_server import GeminiServer

    servers = {"chat": ModelServer, "responses": ModelServer, "messages": AnthropicServer, "gemini": GeminiServer}
    for api, start in servers.items():
        with start() as server:
            yield from in_step(partial(_gateway, scratch, api, server.url), 100, "conversations of 10 calls")


def _large_file(scratch, kilobytes):
    rows = [{"id": number, "note": "sunny and mild " * 5} for number in range(kilobytes * 10)]
    shapes = {"many lines": "".join(f"\n    - {json.dumps(row)}" for row in rows), "one line": f" {json.dumps(rows)}"}
    for shape, result in shapes.items():
        made = Project(scratch / f"large-{kilobytes}-{len(shape)}")
        script = "script: [{toolCalls: [{name: get_weather, args: {city: Oslo}}]}, {text: hi}]"
        made.fixture(f"input: Hello\n{script}\ngates: [{{includes: hi}}]\nmockTools:\n  get_weather:{result}\n")
        with Terminal([STUDIO], made.root) as terminal:
            terminal.wait_for("1 passed")
            terminal.drain(1)
            yield f"The editor, {shape}: open", cost_on_screen(terminal, "i", "input: Hello")
            terminal.send("\x05 ")
            terminal.drain(1)
            letters = sorted(cost_on_screen(terminal, "z", "Hello " + "z" * count) for count in range(1, 8))
            yield f"The editor, {shape}: a letter", letters[3]
            yield f"The editor, {shape}: save to verdict", cost_on_screen(terminal, SAVE, "saved suites")


def large_file(scratch, promptfoo):
    yield from in_step(partial(_large_file, scratch), 500, "KB")


def _importing(scratch, file, count, release=None):
    """The file's conversations over and over, each time under another id."""
    root = scratch / f"logs-{count}"
    root.mkdir()
    records = [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]
    with (root / "logs.jsonl").open("w") as logs:
        for number, record in enumerate(islice(cycle(records), count)):
            print(json.dumps(record | {"id": f"log-{number}"}), file=logs)
    command = [sys.executable, "-m", "studio", "import", "logs.jsonl", "--suite", "suites/logs"]
    cost = cost_of(command, root, environment={"PYTHONPATH": release} if release else None)
    assert len(list(root.glob("suites/logs/fixtures/*.yaml"))) == count
    shutil.rmtree(root)
    return cost


def importing(scratch, file, releases):
    count = 10_000 // SHRINK
    small = _importing(scratch, file, count // 10)
    large = _importing(scratch, file, count)
    before = _importing(scratch, file, count, releases["0.2.0"]).seconds if "0.2.0" in releases else None
    work = f"Importing {count:,} logs"
    yield ratio_row(work, large.seconds, before, "release 0.2.0", faster=3)
    yield ratio_row(f"{work}, memory", large.megabytes, small.megabytes, "a tenth", 1.25, unit="MB")
    yield ratio_row(f"{work}, growth", large.seconds, small.seconds, "a tenth", MOST_GROWTH)
