"""Short names for causes. They hold none of a fixture's own values, so that fixtures with one cause share one."""

from studio.domain.events import Stop, ToolCall
from studio.domain.results import CheckResult

_ENDINGS: dict[Stop, str] = {
    "maxSteps": "a turn runs out of steps",
    "ownLimit": "a turn ends at the agent's own limit",
    "raised": "the agent raises an exception",
    "empty": "a turn ends without an answer",
    "truncated": "a reply is cut off",
    "filtered": "a reply is refused or filtered",
}
# By a check's way of failing where it has one, else by its name. `tool` was expected, and `called` is the evidence.
_FAILURES = {
    "noCall": "{tool} is not called",
    "wrongTool": "{tool} is not called",
    "tooFew": "{tool} is not called",
    "wrongArguments": "{called} gets the wrong arguments",
    "rejected": "a call of {called} is rejected",
    "blocked": "the agent's code blocks {called}",
    "notBlocked": "the agent's code does not block {called}",
    "tooMany": "{called} is called too often",
    "extraCall": "{called} is called, and should not be",
    "didNotCall": "{called} is called, and should not be",
    "usedNoTools": "{called} is called, and should not be",
    "wrongOrder": "the calls come in the wrong order",
    "maxToolCalls": "there are too many calls",
    "noToolErrors": "{called} answers with an error",
    "noLoops": "a loop on {called}",
    "notJson": "the answer is not JSON",
    "includes": "the answer lacks the expected text",
    "excludes": "the answer holds banned text",
    "equals": "the answer is not the expected one",
    "matches": "the answer does not match its expression",
    "similarity": "the answer is worded differently",
    "output": "the answer's JSON has other values",
    "state": "the environment ends in another state",
    "structuredOutput": "the answer does not fit the schema",
    "completed": "the conversation does not reach its end",
    "python": "{label} fails",
    "typescript": "{label} fails",
}


def summarize_ending(stop: Stop) -> str:
    return _ENDINGS.get(stop, "a turn ends without a whole reply")


def summarize_by_name(name: str, label: str) -> str:
    """For a check of which nothing else is known."""
    template = _FAILURES.get(name, "{label} fails")
    return template.format(tool="an expected tool", called="a tool", label=label or name)


def summarize_check(check: CheckResult, calls: dict[int, ToolCall]) -> str:
    """Different checks that fail for one reason get one name, such as `calledTool` and `trajectory`."""
    called = "a tool"
    if check.evidence in calls:
        called = calls[check.evidence].name
    template = _FAILURES.get(check.miss or check.name, "{name} fails")
    return template.format(tool=check.tool or "an expected tool", called=called, label=check.label, name=check.name)
