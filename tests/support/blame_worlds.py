"""Made-up agents whose guilty changes are known, to try the search of `studio blame` on."""

import asyncio
import random
from dataclasses import dataclass

from studio.comparing.blame_search import Search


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

        search = Search(self.changes, ask)
        return search, await search.run(), [cause.union(*(p for p in pairs if p & cause)) for cause in causes]

    def searches(self, runs):
        async def run_all():
            return [await self.search(seed) for seed in range(runs)]

        return asyncio.run(run_all())
