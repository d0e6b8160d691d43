"""Instructions of which a known few lines matter, and a stand-in model that follows them with some noise."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field

from tests.support.model_server import say


def rule(number):
    return f"Rule {number:03} must be followed."


@dataclass
class LineWorld:
    """Each fixture needs some lines. Nothing in a line's words says which."""

    seed: int = 0
    lines: int = 30
    fixtures: int = 40
    mattering: int = 12
    noise: float = 0.05
    """The share of conversations whose outcome is reversed."""
    asked: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.tested = random.Random(self.seed).sample(range(self.lines), self.mattering)
        self.needs = {
            fixture: [{line} for line in self.tested[fixture % self.mattering :: self.fixtures]]
            for fixture in range(self.fixtures)
        }
        """For each fixture, groups of lines. It needs one line of each group."""

    def build(self, project, server):
        project.use_server(server)
        project.write("agent.md", "# Rules\n\n" + "".join(f"- {rule(number)}\n" for number in range(self.lines)))
        for number in range(self.fixtures):
            project.fixture({"input": f"Q{number}", "gates": [{"equals": "right"}]}, f"q{number:03}")
        server.behaviour = self.answer

    def answer(self, seen):
        request = json.dumps(seen.body["messages"])
        self.asked[request] += 1
        groups = self.needs[int(seen.last_text[1:])]
        is_right = all(any(rule(line) in request for line in group) for group in groups)
        is_reversed = random.Random(f"{self.seed} {request} {self.asked[request]}").random() < self.noise
        return say("right" if is_right != is_reversed else "wrong")

    def misjudged(self, report):
        return [line for number, line in enumerate(report["lines"]) if line["tested"] is not (number in self.tested)]
