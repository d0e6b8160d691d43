"""The next step for each way in which a fixture fails."""

from typing import NamedTuple

from studio.domain.events import Stop
from studio.domain.remedies import Remedy

REMEDIES: dict[Remedy, str] = {
    "addMock": "If the call is right, add a mock for it.",
    "addPattern": "If its arguments are right, add a pattern for the call.",
    "raiseCap": "Raise the cap, or have the agent make fewer calls.",
    "markOnce": "Mark its pattern `once`, so that a repeat gets another answer.",
    "addResponses": "It gets the same answer each time. If it polls, give the mock a `responses` list.",
}
ENDINGS: dict[Stop, str] = {
    "maxSteps": "Raise `maxSteps`, or let a mock give the answer sooner.",
    "ownLimit": "`maxSteps` replaces a framework's default. A limit that the app sets must be raised in the app.",
    "raised": "No answer follows the exception that `raises` expects. Drop the other check.",
    "empty": "Tell the agent to close every turn with an answer, or try another model.",
    "truncated": "Raise the model's limit on output tokens, or ask for a shorter answer.",
    "filtered": "Reword the input or the instructions that set off the refusal.",
    "unfinished": "Run it fresh to see whether that recurs. If it does, try another model or simpler tools.",
}
ABOVE_MAXIMUM = "The score is above the threshold's `max`. If that is fine, raise `max`."
FORGETFUL_AGENT = "Each turn ran alone: set `memory: true` in the suite."
FORGETFUL_SCRIPT = "Change the script or the check. For a real model, also set `memory: true` in the suite."


class _Advice(NamedTuple):
    """What a failed check shows, and two ways to mend it."""

    finding: str
    for_agent: str
    """What to change in an agent on a real model."""
    otherwise: str
    """What to change if the agent is right."""


_WHEN_TO_CALL = "Say in the instructions or the tool's description when to call it"
_KEEP_TO_RESULTS = "Tell it to state only what its tools return"
# By a check's way of failing where it has one, else by its name.
_ADVICE = {
    "noCall": _Advice("The agent answered without any tool", _WHEN_TO_CALL, ""),
    "wrongTool": _Advice("The agent called only other tools", _WHEN_TO_CALL, ""),
    "wrongArguments": _Advice(
        "The tool is right, but not its arguments", "Describe the parameters in its schema", "loosen the condition"
    ),
    "rejected": _Advice(
        "The call does not fit the agent's tools", "Make the schema, description or instructions name what to send", ""
    ),
    "blocked": _Advice(
        "The model made the call, but the agent's code did not run it",
        "Look at its approvals and guardrails",
        "add `blocked: true` if that is right",
    ),
    "notBlocked": _Advice("The agent's code ran a call that it should stop", "Mend its approval or guardrail", ""),
    "raises": _Advice("The agent answered, and raised nothing", "Mend the code that should raise", "drop the check"),
    "tooFew": _Advice("The agent left out a call", "Name every step in the instructions", "expect fewer calls"),
    "tooMany": _Advice("The agent called the tool too often", "Tell it to reuse results", "raise `atMost`"),
    "wrongOrder": _Advice("The calls came in another order", "State the order in the instructions", "allow that order"),
    "extraCall": _Advice("The agent made a call that is not listed", "Tell it when to stop", "list the call"),
    "notJson": _Advice("The answer is not JSON", "Give the agent a `structuredOutput`", "use a check on text"),
    "loop": _Advice("The agent keeps asking", "Tell it when to give up", "set the tool's `maxRepeats` if it polls"),
    "ungrounded": _Advice("The agent called no tool, so no result backs its answer", _WHEN_TO_CALL, ""),
    "didNotCall": _Advice("The agent called a banned tool", "Say in the instructions when not to call it", ""),
    "usedNoTools": _Advice(
        "The agent called a tool", "Say in the instructions when to answer without one", "drop the check"
    ),
    "maxToolCalls": _Advice("The agent made too many calls", "Tell it when it has enough", "raise the limit"),
    "noToolErrors": _Advice(
        "The tool answered with an error", "Steer the agent away from that call", "change the mock's answer"
    ),
    "includes": _Advice("The answer lacks the text", "Ask for it in the instructions", "look for other words"),
    "excludes": _Advice("The agent said the banned text", "Forbid it in the instructions", "narrow the ban"),
    "equals": _Advice("The answer is not exactly this text", "Ask for that text alone", "use `includes`"),
    "matches": _Advice(
        "The answer does not match", "Steer the agent to the right one", "loosen the expression if it is right"
    ),
    "similarity": _Advice("The answer is worded differently", "Show the wording that you want", "lower the threshold"),
    "output": _Advice("The JSON has other values", "Say what belongs in each field", "loosen the condition"),
    "state": _Advice("The calls left another state", "Say in the instructions what to change", "loosen the condition"),
    "completed": _Advice(
        "The conversation did not end", "Have the agent finish sooner", "raise a simulated user's `maxTurns`"
    ),
    "structuredOutput": _Advice("The answer does not fit the schema", "Ask for the JSON alone", "loosen the schema"),
    "faithfulness": _Advice("The answer says more than its sources", _KEEP_TO_RESULTS, ""),
    "hallucination": _Advice("The answer holds something invented", _KEEP_TO_RESULTS, ""),
    "answerRelevancy": _Advice("The answer strays from the question", "Tell it to answer that first", ""),
    "toolStrategy": _Advice("The judge faults the use of tools", "Say when to call each one", ""),
    "judge": _Advice("The judge finds the rubric unmet", "Put what it asks for in the instructions", "reword it"),
    **dict.fromkeys(
        ("python", "typescript"),
        _Advice("Your scorer gave too low a score", "Mend what its reason names", "change the scorer"),
    ),
}
_ABOUT_THE_CODE = ("blocked", "notBlocked", "raises")
_UNKNOWN = _Advice("The check does not hold", "Mend what its reason names", "change the check")


def for_miss(kind: str, is_scripted: bool) -> str:
    """Says what went wrong and what to change. Instructions do not reach a script, so it is changed itself."""
    advice = _ADVICE.get(kind, _UNKNOWN)
    step = "Change the script" if is_scripted and kind not in _ABOUT_THE_CODE else advice.for_agent
    if advice.otherwise:
        step += f", or {advice.otherwise}"
    return f"{advice.finding}. {step}."
