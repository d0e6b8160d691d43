"""Made-up agents whose guilty changes are known, to try the search of `studio blame` on."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass

from studio.features.blame.search import Bisection
from tests.support.git import commit
from tests.support.model_server import say


@dataclass
class World:
    changes: int = 8
    kind: str = "one"
    """`one`, `together` (two that break it only together), `either` (two that each break it) or `none`."""
    sound: float = 1.0
    broken: float = 0.0
    """The pass rates."""
    tied_pairs: int = 0
    """Pairs of changes that end in an error unless both or neither are applied."""

    def plant(self, rng):
        """Gives each set of changes that breaks it."""
        first, second = rng.sample(range(self.changes), 2)
        causes = {"one": [{first}], "together": [{first, second}], "either": [{first}, {second}], "none": []}
        return causes[self.kind]

    def pass_rate(self, applied, causes):
        return self.broken if any(cause <= applied for cause in causes) else self.sound

    async def search(self, seed):
        """Gives the search, its finding, and the findings that would be right."""
        rng = random.Random(seed)
        causes = self.plant(rng)
        tied = rng.sample(range(self.changes), 2 * self.tied_pairs)
        pairs = [set(pair) for pair in zip(tied[::2], tied[1::2], strict=True)]

        def outcome(applied):
            if any(len(pair & applied) == 1 for pair in pairs):
                return "error"
            return "passed" if rng.random() < self.pass_rate(applied, causes) else "failed"

        async def ask(trials):
            return [outcome(applied) for applied, _ in trials]

        search = Bisection(self.changes, ask)
        return search, await search.run(), [cause.union(*(p for p in pairs if p & cause)) for cause in causes]

    def searches(self, runs):
        async def run_all():
            return [await self.search(seed) for seed in range(runs)]

        return asyncio.run(run_all())

    def build(self, project, server, seed):
        """Commits instructions, rewords their lines, and has the server answer by which it is sent.

        Gives each set of line numbers that would be right to blame.
        """
        causes = self.plant(random.Random(seed))
        asked = Counter()

        def answer(seen):
            lines = seen.history[0]["content"].splitlines()
            applied = {number for number, line in enumerate(lines) if line.endswith("anew.")}
            with server.lock:  # Each mixture has dice of its own, so the order of requests does not matter.
                asked[str(lines)] += 1
                roll = random.Random(f"{seed} {lines} {asked[str(lines)]}").random()
            return say("right" if roll < self.pass_rate(applied, causes) else "wrong")

        server.behaviour = answer
        project.fixture({"input": "Hello", "gates": [{"includes": "right"}]})
        project.write("agent.md", "".join(f"Follow rule {number} as ever.\n" for number in range(self.changes)))
        commit(project.root)
        project.edit("agent.md", "as ever.", "anew.")
        return [{number + 1 for number in cause} for cause in causes]
