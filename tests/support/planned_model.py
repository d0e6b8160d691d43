"""A model that makes the calls which the user's message spells out, one in each step, and then repeats the result."""

import json

from tests.support.model_server import call, say


def plan(*steps):
    """A user's message. Each step is a tool's name and its arguments."""
    return json.dumps(steps)


def follow_the_plan(seen):
    asked_at = max(index for index, message in enumerate(seen.history) if message["role"] == "user")
    asked = seen.history[asked_at]["content"]
    done = sum(message["role"] == "tool" for message in seen.history[asked_at:])
    steps = json.loads(asked) if str(asked).startswith("[[") else []
    if done >= len(steps):
        return say(f"Heard: {json.dumps(seen.history[-1]['content'])}")
    name, args = steps[done]
    return call(name, f"call_{len(seen.history)}", **args)


def fixture(*steps, mocks=None, gates=("noLoops",), **metadata):
    return {"input": plan(*steps), "mockTools": mocks or {}, "gates": list(gates), "metadata": metadata}


def calls_of(result):
    return [each for turn in result["turns"] for each in turn["toolCalls"]]
