"""How often `studio audit --instructions` is right, on instructions whose tested lines are known."""

import json
import statistics
import time
from contextlib import chdir

from tests.support.line_worlds import LineWorld
from tests.support.model_server import ModelServer
from tests.support.project import Project

_SIZES = [(30, 12, 40), (300, 12, 3), (300, 120, 3)]
"""Lines, lines that matter, and seeds."""


def _audit(world, folder):
    project = Project(folder)
    with ModelServer() as server, chdir(folder):
        world.build(project, server)
        project.run()
        server.take()
        started = time.perf_counter()
        report = json.loads(project.process("audit", "--instructions", "--json", "-").stdout)
        seconds = time.perf_counter() - started
        named = sum(len(line["fixtures"]) for line in report["lines"]) / sum(map(len, world.needs.values()))
        return len(world.misjudged(report)), len(server.requests), named, seconds


def line_audit(scratch, promptfoo):
    for lines, mattering, seeds in _SIZES:
        worlds = [LineWorld(seed, lines, mattering=mattering) for seed in range(seeds)]
        runs = [_audit(world, scratch / f"lines-{lines}-{mattering}-{world.seed}") for world in worlds]
        misjudged, conversations, named, seconds = zip(*runs, strict=True)
        one_at_a_time = lines * worlds[0].fixtures
        figures = (
            f"misjudged: mean {statistics.mean(misjudged):.2f}, most {max(misjudged)}; "
            f"conversations: mean {statistics.mean(conversations):,.0f}, most {max(conversations):,}, against "
            f"{one_at_a_time:,}; {statistics.mean(named):.0%} of the needs named; {statistics.median(seconds):.1f} s"
        )
        holds = max(misjudged) <= lines // 30 and max(conversations) <= one_at_a_time // 5
        yield f"{lines} lines, of which {mattering} matter, {seeds} seeds", figures, holds
