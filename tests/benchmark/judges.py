"""How few labels find a judge's errors, and how long its audit takes. The figures are in docs/performance.md."""

import statistics
from contextlib import chdir

from tests.benchmark.measuring import STUDIO, seconds
from tests.support.judge_worlds import World
from tests.support.model_server import ModelServer
from tests.support.project import Project

_SEEDS = 21
_ERRORS = 5


def _labels(seed, folder, options):
    project = Project(folder)
    world = World(seed)
    with ModelServer() as server, chdir(folder):
        world.build(project, server)
        project.run()
        return world.labels_to_find(_ERRORS, project, *options)


def judge_errors(folder, promptfoo):
    ways = {"second": ["--second", "lab:second"], "random": ["--random", "400"]}
    counts = {
        way: [_labels(seed, folder / f"judges-{way}-{seed}", ways[way]) for seed in range(_SEEDS)] for way in ways
    }
    chosen, drawn = (statistics.median(counts[way]) for way in ways)
    figures = (
        f"median {chosen} labels ({min(counts['second'])} to {max(counts['second'])}), "
        f"against {drawn} at random ({min(counts['random'])} to {max(counts['random'])})"
    )
    yield f"Finding {_ERRORS} errors of a judge among 400, {_SEEDS} seeds", figures, chosen <= min(15, drawn / 2)


def judge_audit(folder, promptfoo):
    for size in (400, 4000):
        project = Project(folder / f"judges-{size}")
        world = World(0, size)
        with ModelServer() as server, chdir(project.root):
            world.build(project, server)
            project.run()
            second = [STUDIO, "audit", "--judges", "--second", "lab:second"]
            times = {"the first --second": seconds(second, project.root), "again": seconds(second, project.root)}
            for number in range(size // 20):
                project.cli("label", f"s/a[r{number}]", "pass", "--by", "the stand-in")
            times["one more label"] = seconds([STUDIO, "label", "s/a[r399]", "pass"], project.root)
            times[f"--judges with {size // 20 + 1} labels"] = seconds([STUDIO, "audit", "--judges"], project.root)
        figures = ", ".join(f"{name} {taken:.1f} s" for name, taken in times.items())
        yield f"Auditing a judge of {size:,} conversations", figures, None
