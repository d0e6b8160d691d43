"""Judges on the model server, whose errors are known."""

import json
import random
import re
from dataclasses import dataclass

from tests.support.model_server import say

POLITE = "The answer is polite."
STRICTER = "The answer is polite. Sarcasm is rude."


def verdict(passes, reason="It reads so."):
    return say(json.dumps({"reason": reason, "score": 0.9 if passes else 0.1}))


def politeness(seen):
    """The judge misses sarcasm until its rubric names that. The model `sharp` never does."""
    instructions, recording = (message["content"] for message in seen.history)
    sees_sarcasm = "Sarcasm" in instructions or seen.body["model"] == "sharp"
    if "idiot" in recording or (sees_sarcasm and "genius" in recording):
        return verdict(False, "It insults the user.")
    return verdict(True, "It has no insult.")


def use_judge(project, server, behaviour=politeness, **provider):
    project.configure(providers={"lab": {"baseUrl": server.url, "free": True, **provider}}, judge="lab:judge")
    server.behaviour = behaviour


def answering(text, rubric=POLITE, **keys):
    return {"input": "Hi", "script": [{"text": text}], "scorers": [{"judge": rubric}], **keys}


@dataclass
class World:
    """The judge errs on 15% of the conversations, and on 45% of the fifth where the second judge disagrees with it."""

    seed: int
    size: int = 400

    def __post_init__(self):
        draw = random.Random(self.seed).random
        self.is_good = [draw() < 0.7 for _ in range(self.size)]
        self.is_disputed = [draw() < 0.2 for _ in range(self.size)]
        self.is_misjudged = [draw() < (0.45 if disputed else 0.075) for disputed in self.is_disputed]

    def judge(self, seen):
        number = int(re.search(r"Answer r(\d+)", seen.last_text)[1])
        passes = self.is_good[number] != self.is_misjudged[number]
        return verdict(passes != (seen.body["model"] == "second" and self.is_disputed[number]))

    def build(self, project, server):
        use_judge(project, server, self.judge)
        project.write("rows.csv", "id\n" + "".join(f"r{number}\n" for number in range(self.size)))
        project.fixture(answering("Answer {{id}}") | {"input": "Question {{id}}", "cases": "rows.csv"})

    def labels_to_find(self, errors, project, *options):
        """Labels truthfully what the audit offers, until it counts that many errors. Gives the number of labels."""
        while True:
            (judge,) = json.loads(project.cli("audit", "--judges", "--json", "-", *options).stdout)["judges"]
            missing = errors - judge["missed"] - judge["falseAlarms"]
            if missing <= 0:
                return judge["labels"]
            for key in judge["next"][:missing]:  # Fewer labels cannot find them all.
                is_good = self.is_good[int(re.search(r"\[r(\d+)]", key)[1])]
                assert project.cli("label", key, "pass" if is_good else "fail", "--by", "the stand-in").exit_code == 0
