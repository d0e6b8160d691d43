"""Keeps a message that was tried in the studio, as a further turn or a new fixture."""

from studio.authoring.fixes import ensure, propose
from studio.domain.case import Case
from studio.domain.events import Turn
from studio.domain.proposals import Proposal
from studio.domain.values import Json


def _script_of(turn: Turn) -> list[Json]:
    script: list[Json] = []
    for step in turn.steps.values():
        made = [call for call in turn.calls.values() if call.step == step.step and step.purpose == "step"]
        calls = [{"name": call.name, "args": call.args} for call in made]
        if step.purpose == "format":
            script.pop()
        script.append(({"text": step.text} if step.text or not calls else {}) | ({"toolCalls": calls} if calls else {}))
    return [*script, {"text": ""}] if "toolCalls" in script[-1] else script


def _script_end(case: Case, turns: list[Turn]) -> int:
    """How many entries of the script belong to `turns`."""
    if len(turns) == len(case.inputs):
        return len(case.script)
    closing = [index for index, reply in enumerate(case.script) if not reply.tool_calls]
    last = next(reversed(turns[-1].steps.values())).script_index
    later = closing[len(turns) - 1 :] if last is None else [index for index in closing if index >= last]
    return later[0] + 1 if later else len(case.script)


def keep_turn(case: Case, turns: list[Turn], drop_later: bool) -> Proposal:
    """The last of `turns` is the one that was tried."""
    *earlier, tried = turns
    position = len(earlier)

    def change(data: Json) -> None:
        if "input" in data:
            data["inputs"] = [data.pop("input")]
        entries, entry = (data["turns"], {"input": tried.input}) if "turns" in data else (data["inputs"], tried.input)
        entries[position : None if drop_later else position] = [entry]
        if case.script:
            end = _script_end(case, earlier)
            ensure(data, "script", [])[end : None if drop_later else end] = _script_of(tried)

    return propose(case.source, case.file.root, f"turn {position + 1}", change)
