"""Every check by name: what it reads, whether it expects or forbids, and how its failure is put in words.

Diagnosis, grouping and the audit know a check by these traits alone. They stand apart from the classes in
`studio.checks`, since a stored result has only its check's name, and the UI must not wait for pydantic to explain it.
"""

from enum import Flag, auto
from typing import Literal, NamedTuple

from studio.domain.results import Miss


class Reads(Flag):
    """The parts of a conversation that decide a check's score."""

    ANSWER = auto()
    CALLS = auto()
    """Their tools, their arguments and their order."""
    RESULTS = auto()
    """What the tools answered."""
    STATE = auto()
    """Of the environment."""
    ENDING = auto()
    """Whether a turn came to a proper end."""
    EXCEPTION = auto()
    USAGE = auto()


class Wording(NamedTuple):
    """What a failure shows, and how to mend it. No advice is ever to weaken the check."""

    cause: str = ""
    """Fixtures are grouped by it, so it holds none of their values. By default, it says that the check fails.

    It may hold `{tool}` for the tool that was expected, `{called}` for the one that shows the failure, and `{label}`.
    """
    finding: str = "The check does not hold"
    for_agent: str = "Mend what its reason names"
    """What to change in an agent on a real model."""
    is_about_code: bool = False
    """The agent's own code is at fault, so a change to its script would not help."""


class Traits(NamedTuple):
    reads: Reads
    stance: Literal["expects", "forbids"]
    """A check that forbids can pass for an agent that does nothing."""
    wording: Wording = Wording()
    is_judged: bool = False
    """A model scores it, so it can be labelled."""

    @property
    def is_on_calls(self) -> bool:
        return self.reads == Reads.CALLS

    @property
    def expects_calls(self) -> bool:
        return self.stance == "expects" and self.is_on_calls

    @property
    def expects_answer(self) -> bool:
        return self.stance == "expects" and Reads.ANSWER in self.reads

    @property
    def expects_text(self) -> bool:
        """It expects an answer, and reads nothing else."""
        return self.stance == "expects" and self.reads == Reads.ANSWER

    @property
    def holds_answer_to_results(self) -> bool:
        return self.reads == Reads.ANSWER | Reads.RESULTS


WHEN_TO_CALL = "Say in the instructions or the tool's description when to call it"
_KEEP_TO_RESULTS = "Tell it to state only what its tools return"
_NOT_CALLED = "{tool} is not called"
_UNWANTED_CALL = "{called} is called, and should not be"
_CONVERSATION = Reads.ANSWER | Reads.CALLS | Reads.RESULTS
_OWN_SCORER = Traits(
    _CONVERSATION | Reads.STATE, "expects", Wording("{label} fails", "Your scorer gave too low a score")
)

CHECK_TRAITS: dict[str, Traits] = {
    "includes": Traits(
        Reads.ANSWER,
        "expects",
        Wording("the answer lacks the expected text", "The answer lacks the text", "Ask for it in the instructions"),
    ),
    "excludes": Traits(
        Reads.ANSWER,
        "forbids",
        Wording("the answer holds banned text", "The agent said the banned text", "Forbid it in the instructions"),
    ),
    "equals": Traits(
        Reads.ANSWER,
        "expects",
        Wording("the answer is not the expected one", "The answer is not exactly this text", "Ask for that text alone"),
    ),
    "matches": Traits(
        Reads.ANSWER,
        "expects",
        Wording(
            "the answer does not match its expression", "The answer does not match", "Steer the agent to the right one"
        ),
    ),
    "similarity": Traits(
        Reads.ANSWER,
        "expects",
        Wording(
            "the answer is worded differently", "The answer is worded differently", "Show the wording that you want"
        ),
    ),
    "output": Traits(
        Reads.ANSWER,
        "expects",
        Wording("the answer's JSON has other values", "The JSON has other values", "Say what belongs in each field"),
    ),
    "calledTool": Traits(Reads.CALLS, "expects"),
    "didNotCall": Traits(
        Reads.CALLS,
        "forbids",
        Wording(_UNWANTED_CALL, "The agent called a banned tool", "Say in the instructions when not to call it"),
    ),
    "toolOrder": Traits(Reads.CALLS, "expects"),
    "maxToolCalls": Traits(
        Reads.CALLS,
        "forbids",
        Wording("there are too many calls", "The agent made too many calls", "Tell it when it has enough"),
    ),
    "usedNoTools": Traits(
        Reads.CALLS,
        "forbids",
        Wording(_UNWANTED_CALL, "The agent called a tool", "Say in the instructions when to answer without one"),
    ),
    "noLoops": Traits(
        Reads.CALLS | Reads.ENDING,
        "forbids",
        Wording("a loop on {called}", "The agent keeps asking", "Tell it when to give up"),
    ),
    "noToolErrors": Traits(
        Reads.RESULTS,
        "forbids",
        Wording(
            "{called} answers with an error", "The tool answered with an error", "Steer the agent away from that call"
        ),
    ),
    "trajectory": Traits(Reads.CALLS, "expects"),
    "madeCalls": Traits(Reads.CALLS, "expects"),
    "changedNothing": Traits(Reads.CALLS, "forbids"),
    "state": Traits(
        Reads.STATE,
        "expects",
        Wording(
            "the environment ends in another state",
            "The calls left another state",
            "Say in the instructions what to change",
        ),
    ),
    "raises": Traits(
        Reads.EXCEPTION,
        "expects",
        Wording(
            finding="The agent answered, and raised nothing",
            for_agent="Mend the code that should raise",
            is_about_code=True,
        ),
    ),
    "maxTokens": Traits(Reads.USAGE, "forbids"),
    "maxCost": Traits(Reads.USAGE, "forbids"),
    "maxLatency": Traits(Reads.USAGE, "forbids"),
    "judge": Traits(
        _CONVERSATION,
        "expects",
        Wording(finding="The judge finds the rubric unmet", for_agent="Put what it asks for in the instructions"),
        is_judged=True,
    ),
    "toolStrategy": Traits(
        Reads.CALLS | Reads.RESULTS,
        "expects",
        Wording(finding="The judge faults the use of tools", for_agent="Say when to call each one"),
        is_judged=True,
    ),
    "faithfulness": Traits(
        Reads.ANSWER | Reads.RESULTS,
        "forbids",
        Wording(finding="The answer says more than its sources", for_agent=_KEEP_TO_RESULTS),
        is_judged=True,
    ),
    "answerRelevancy": Traits(
        _CONVERSATION,
        "expects",
        Wording(finding="The answer strays from the question", for_agent="Tell it to answer that first"),
        is_judged=True,
    ),
    "hallucination": Traits(
        Reads.ANSWER | Reads.RESULTS,
        "forbids",
        Wording(finding="The answer holds something invented", for_agent=_KEEP_TO_RESULTS),
        is_judged=True,
    ),
    "python": _OWN_SCORER,
    "typescript": _OWN_SCORER,
}
"""The checks that a fixture can name. Each has a class in `studio.checks`."""
_IMPLICIT_GATES = {
    "completed": Traits(
        Reads.ENDING,
        "expects",
        Wording(
            "the conversation does not reach its end", "The conversation did not end", "Have the agent finish sooner"
        ),
    ),
    "structuredOutput": Traits(
        Reads.ENDING,
        "expects",
        Wording("the answer does not fit the schema", "The answer does not fit the schema", "Ask for the JSON alone"),
    ),
}
MISSES: dict[Miss, Wording] = {
    "noCall": Wording(_NOT_CALLED, "The agent answered without any tool", WHEN_TO_CALL),
    "wrongTool": Wording(_NOT_CALLED, "The agent called only other tools", WHEN_TO_CALL),
    "wrongArguments": Wording(
        "{called} gets the wrong arguments",
        "The tool is right, but not its arguments",
        "Describe the parameters in its schema",
    ),
    "rejected": Wording(
        "a call of {called} is rejected",
        "The call does not fit the agent's tools",
        "Make the schema, description or instructions name what to send",
    ),
    "tooFew": Wording(_NOT_CALLED, "The agent left out a call", "Name every step in the instructions"),
    "tooMany": Wording(
        "{called} is called too often", "The agent called the tool too often", "Tell it to reuse results"
    ),
    "wrongOrder": Wording(
        "the calls come in the wrong order", "The calls came in another order", "State the order in the instructions"
    ),
    "extraCall": Wording(_UNWANTED_CALL, "The agent made a call that is not listed", "Tell it when to stop"),
    "notJson": Wording("the answer is not JSON", "The answer is not JSON", "Give the agent a `structuredOutput`"),
    "blocked": Wording(
        "the agent's code blocks {called}",
        "The model made the call, but the agent's code did not run it",
        "Look at its approvals and guardrails",
        is_about_code=True,
    ),
    "notBlocked": Wording(
        "the agent's code does not block {called}",
        "The agent's code ran a call that it should stop",
        "Mend its approval or guardrail",
        is_about_code=True,
    ),
}
"""The ways of failing that checks share. Where a score names one, its wording replaces the check's."""


def traits_of(name: str) -> Traits:
    """A check that only a later release knows is taken to read everything."""
    return CHECK_TRAITS.get(name) or _IMPLICIT_GATES.get(name) or Traits(~Reads(0), "expects")
