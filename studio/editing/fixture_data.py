"""Where a message, a gate or a pattern goes in a fixture's data, whichever form that is written in."""

from studio.domain.case import Case
from studio.domain.schemas import skeleton_at
from studio.domain.values import Json
from studio.editing.yaml_edits import ensure, unshared
from studio.loading.documents import Document


def put_messages(data: Json, place: slice, texts: list[str]) -> None:
    """Puts user messages in place of these turns, which may be none. Only `turns` can hold `files` beside several."""
    if data.get("files"):
        data["turns"] = [{"input": data.pop("input"), "files": data.pop("files")}]
    elif "input" in data:
        data["inputs"] = [data.pop("input")]
    if "turns" in data:
        data["turns"][place] = [{"input": text} for text in texts]
    else:
        ensure(data, "inputs", [])[place] = texts


def gates_of(data: Json, turn: int) -> list[Json]:
    """Those of a turn, or those of the whole fixture if it has no `turns`."""
    holder = data["turns"][turn] if "turns" in data else data
    gates: list[Json] = ensure(holder, "gates", [])
    return gates


def skeleton_of(case: Case, name: str) -> Json:
    """Returns a response of the right shape, from the tool's output schema or else its mock's default."""
    tool = case.suite.tools.get(name)
    if tool and tool.output_schema:
        skeleton = skeleton_at(tool.output_schema)
        if name not in case.mocks or not tool.output_schema.violations(skeleton):
            return skeleton
    if name in case.mocks:
        return unshared(case.mocks[name].mock.default)
    return "TODO"


def own_mock(case: Case, data: Json, name: str) -> Json:
    """The fixture's mock of a tool. It replaces the suite's, so one that is inherited is copied in whole."""
    mocks = ensure(data, "mockTools", {})
    if name not in mocks:
        if name in case.mocks:
            suite_data = Document.of(case.suite.source).parse()
            mocks[name] = unshared(suite_data["mockTools"][name])
        else:
            mocks[name] = skeleton_of(case, name)
    return mocks[name]


def pattern_mock(case: Case, data: Json, name: str) -> dict[str, Json]:
    """Returns the fixture's mock of a tool, after rewriting it in the form that has patterns."""
    written = own_mock(case, data, name)
    mock: dict[str, Json]
    if name not in case.mocks or case.mocks[name].mock.form == "static":
        mock = {"patterns": [], "default": written}
    elif case.mocks[name].mock.form == "capped":
        mock = {"patterns": [], "default": written["response"], "maxExecutions": written["maxExecutions"]}
    else:
        mock = written
    data["mockTools"][name] = mock
    ensure(mock, "patterns", [])
    return mock
