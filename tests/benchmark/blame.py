"""How often `studio blame` is right, on agents whose guilty lines are known. The figures are in docs/methods.md."""

import json
import statistics
from contextlib import chdir

from tests.support.blame_worlds import World
from tests.support.model_server import ModelServer
from tests.support.project import Project

_SEARCHES = 1000
_COMMANDS = 40
_TARGET = World()
_THROUGH_THE_COMMAND = [_TARGET, World(sound=0.9, broken=0.1), World(kind="together"), World(kind="none", sound=0.5)]
_NOISE = [(1, 0), (0.95, 0.05), (0.9, 0.1), (0.8, 0), (1, 0.3), (0.8, 0.2), (1, 0.5)]
_SHAPES = [{"changes": 2}, {"changes": 64}, {"kind": "together"}, {"kind": "either"}, {"tied_pairs": 1}]
_SIMULATED = [
    *(World(sound=sound, broken=broken) for sound, broken in _NOISE),
    *(World(sound=sound, broken=broken, **shape) for shape in _SHAPES for sound, broken in [(1, 0), (0.9, 0.1)]),
    *(World(kind="none", sound=sound) for sound in (0.8, 0.5)),
]


def _row(world, runs):
    """Each run has what was blamed, the answers that are right, and its conversations."""
    counts = sorted(conversations for _, _, conversations in runs)
    right = [conversations for blamed, causes, conversations in runs if blamed in causes]
    unnamed = sum(not blamed for blamed, _, _ in runs)
    quick = sum(conversations <= 40 for conversations in right)
    shares = {"right": len(right), "within 40": quick, "wrong": len(runs) - len(right) - unnamed, "none": unnamed}
    figures = ", ".join(f"{name} {count / len(runs):.1%}" for name, count in shares.items())
    figures += f"; conversations: median {statistics.median(counts):.0f}, p95 {counts[len(runs) * 95 // 100]}"
    return str(world), figures, quick == len(runs) if world == _TARGET else None


def blame_search(folder, promptfoo):
    for world in _SIMULATED:
        searches = world.searches(_SEARCHES)
        yield _row(world, [(finding.guilty, right, search.conversations) for search, finding, right in searches])


def _through_the_command(world, seed, folder):
    project = Project(folder)
    with ModelServer() as server, chdir(folder):
        project.use_server(server)
        causes = world.build(project, server, seed)
        report = json.loads(project.cli("blame", "s/a", "--base", "git:HEAD", "--json", "-").stdout)
        return {hunk["line"] for hunk in report["hunks"]}, causes, len(server.requests)


def blame(folder, promptfoo):
    for index, world in enumerate(_THROUGH_THE_COMMAND):
        runs = [_through_the_command(world, seed, folder / f"blame-{index}-{seed}") for seed in range(_COMMANDS)]
        yield _row(world, runs)
