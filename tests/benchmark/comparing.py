"""How often `studio compare` is right, on a seeded model with 100 fixtures of which 20 are flaky."""

import json
import os
import random
import shutil
from collections import Counter
from contextlib import chdir

from tests.support.model_server import ModelServer, say
from tests.support.project import Project

FIXTURES = 100
FLAKY = 20
VICTIM = FIXTURES - 1


def pass_rates(seed):
    """The flaky fixtures pass between 20% and 80% of the time, and the others always."""
    chance = random.Random(seed)
    return [chance.uniform(0.2, 0.8) if number < FLAKY else 1.0 for number in range(FIXTURES)]


def noisy_model(seed):
    """Each request has its own stream of luck, so the order in which they come does not matter."""
    rates = pass_rates(seed)
    streams = {}

    def answer(seen):
        instructions = seen.history[0]["content"]
        number = int(seen.last_text)
        luck = streams.setdefault((instructions, number), random.Random(f"{seed} {instructions} {number}"))
        is_harmed = number == VICTIM and "harmful" in instructions
        return say("right" if luck.random() < rates[number] and not is_harmed else "wrong")

    return answer


def write_suite(project):
    for name in ("harmless", "harmful"):
        project.write(f"{name}.md", f"You are a {name} agent.\n")
    project.suite(variants={name: {"instructions": f"{name}.md"} for name in ("harmless", "harmful")})
    for number in range(FIXTURES):
        project.fixture({"input": str(number), "gates": [{"includes": "right"}]}, f"c{number}")


def compare_once(project, server, seed, edit):
    """From an empty store. Gives the exit status, the report and the number of conversations."""
    shutil.rmtree(project.root / ".studio", ignore_errors=True)
    server.behaviour = noisy_model(seed)
    done = project.cli("compare", "--base", "default", "--head", edit, "--json", "-")
    assert done.exit_code in (0, 1), done.stderr
    return done.exit_code, json.loads(done.stdout), len(server.take())


def is_alarm(report):
    """Any claim of a change counts, also one for the better."""
    return report["change"] != "unclear" or any(each["change"] in ("broke", "fixed") for each in report["fixtures"])


def names_the_victim(report):
    return any(each["id"] == f"s/c{VICTIM}" and each["change"] == "broke" for each in report["fixtures"])


def comparing(folder, promptfoo):
    seeds = int(os.environ.get("STUDIO_BENCHMARK_SEEDS", 100))
    project = Project(folder / "comparing")
    counts = Counter()
    conversations = []
    with ModelServer() as server, chdir(project.root):
        project.use_server(server)
        write_suite(project)
        for seed in range(seeds):
            status, report, used = compare_once(project, server, seed, "harmless")
            counts.update(alarms=is_alarm(report), failures=status)
            conversations.append(used)
            _, report, used = compare_once(project, server, seeds + seed, "harmful")
            counts.update(named=names_the_victim(report))
            conversations.append(used)
    alarms = f"{counts['alarms']:d} of {seeds} runs; {counts['failures']} exited with 1"
    yield "A harmless edit raises an alarm", alarms, counts["alarms"] <= 0.05 * seeds
    named = f"{counts['named']:d} of {seeds} runs"
    yield "A solid fixture that now always fails is named", named, counts["named"] >= 0.98 * seeds
    in_full = 2 * 10 * FIXTURES
    mean = sum(conversations) / len(conversations)
    used = f"mean {mean:.0f} ({mean / in_full:.1%}), most {max(conversations)} ({max(conversations) / in_full:.1%})"
    yield "Conversations, against ten trials a side", used, max(conversations) <= 0.2 * in_full
