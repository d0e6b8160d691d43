"""Seeded properties: each run tries the same examples."""

import asyncio
import contextlib
import json
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from studio.authoring.fixes import unshared
from studio.authoring.saving import TextFile
from studio.authoring.yaml_edits import rewrite
from studio.authoring.yaml_writing import to_yaml
from studio.domain.case import BrokenFixture
from studio.domain.settings import Settings
from studio.domain.values import identity
from studio.loading.documents import Document
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.model_server import say, tool_call
from tests.support.project import ANSWER, REPOSITORY, SCRIPTED, Project


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


TRICKY = st.sampled_from(
    [
        "NO",
        "null",
        "1.10",
        "1e3",
        ".5",
        "01",
        "a: b",
        "# x",
        "- y",
        "<<",
        " lead",
        "a\nb",
        "a \n b\n",
        "*z",
        "天气😀",
        "",
        "\n",
        "~",
    ]
)
TEXT = st.one_of(TRICKY, st.text(max_size=12))
SCALARS = st.one_of(
    st.none(), st.booleans(), st.integers(-9, 10**12), st.floats(allow_nan=False, allow_infinity=False), TEXT
)
KEYS = st.sampled_from(
    "input inputs turns gates scorers mockTools get_weather patterns default when response responses city not oneOf "  # noqa: SIM905
    "calledTool name times mustIncludeParams threshold min includes script text template toolCalls args metadata "
    "maxSteps memory resource trajectory calls output matches tags trials error once maxExecutions".split()
)


def values(keys):
    return st.recursive(
        SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=8
    )


def data_of(text):
    return Document("a.yaml", text).data()


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


BUNDLED = [path.read_text("utf-8") for path in sorted((REPOSITORY / "suites/weather/fixtures").rglob("*.yaml"))]


@st.composite
def damaged_fixtures(draw):
    text = draw(st.sampled_from(BUNDLED))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(text)))
        return (
            text[:start]
            + draw(st.text("[]{}:,-*&!|>'\"#\t\n a1", max_size=4) | TEXT)
            + text[start + draw(st.integers(0, 20)) :]
        )
    data = data_of(text)
    holder = draw(st.sampled_from([each for each in containers(data) if each]))
    key = draw(st.sampled_from(list(holder)) | KEYS if isinstance(holder, dict) else st.integers(0, len(holder) - 1))
    holder[key] = draw(values(KEYS))
    return json.dumps(data, indent=1, ensure_ascii=False)


@examples(600)
@given(text=damaged_fixtures() | st.text())
def test_any_text_loads_or_gives_a_located_error(project, text):
    project.fixture(text.encode())
    session = Session(Settings(), Listener())
    session.discover()
    loaded = asyncio.run(session.loader.load(session.fixtures["s/a"]))
    if isinstance(loaded, BrokenFixture):
        assert loaded.problems
        assert all(
            each.file == "suites/s/fixtures/a.yaml" and each.line >= 1 and each.message for each in loaded.problems
        )
    else:
        assert loaded[0].inputs


@examples(300)
@given(value=st.dictionaries(TEXT, values(TEXT), min_size=1, max_size=3))
def test_written_yaml_reads_back_the_same(value):
    assert identity(data_of(to_yaml(value))) == identity(value)


@examples(300)
@given(data=st.data(), text=st.sampled_from(BUNDLED), ending=st.sampled_from(["\n", "\r\n"]), value=values(TEXT))
def test_an_edit_adds_text_in_one_place_and_changes_nothing_else(tmp_path, data, text, ending, value):
    text = "".join(f"{line} # é{number}\n" for number, line in enumerate(text.splitlines()))
    original = text.replace("\n", ending).encode()
    (tmp_path / "a.yaml").write_bytes(original)
    wanted = unshared(data_of(text))
    holder = data.draw(st.sampled_from(list(containers(wanted))))
    holder.append(value) if isinstance(holder, list) else holder.update(added=value)
    file = TextFile.open(tmp_path / "a.yaml")
    file.save(rewrite(file.text, wanted, "a.yaml"))
    saved = (tmp_path / "a.yaml").read_bytes()
    assert identity(data_of(file.text)) == identity(wanted)
    split = next(
        (index for index, pair in enumerate(zip(original, saved, strict=False)) if pair[0] != pair[1]), len(original)
    )
    assert saved.endswith(original[split:])


ARGUMENTS = st.sampled_from(['{"city": "Oslo"}', '{"city": "Rome"}', "", '{"city', "[]", '{"town": 1}'])
CALLS = st.builds(
    tool_call, st.sampled_from(["get_weather", "nope"]), ARGUMENTS, st.sampled_from(["", "a", "b", "call00001"])
)
REPLIES = st.builds(
    say,
    st.sampled_from([None, "", "text"]),
    st.sampled_from(["stop", "length"]),
    tool_calls=st.lists(CALLS, max_size=4),
)


@examples(60)
@given(replies=st.lists(REPLIES, max_size=8), structured=st.booleans(), api=st.sampled_from(["chat", "responses"]))
def test_every_request_is_a_valid_conversation(project, server, replies, structured, api):
    project.use_server(server, api=api)
    project.suite(agent={"structuredOutput": ANSWER if structured else None}, maxSteps=2)
    project.fixture({"inputs": ["a", "b", "c"], "mockTools": {"get_weather": "sun"}})
    server.queue, server.behaviour = replies, lambda seen: say("done")
    assert project.result("--fresh")["errors"] == []
    for seen in server.take():
        open_calls, every_id = [], []
        for item in seen.history:
            made = [{"call_id": call["id"], **call["function"]} for call in item.get("tool_calls", [])]
            if item.get("role") in ("user", "assistant"):
                assert open_calls == []
            for call in [item] if item.get("type") == "function_call" else made:
                assert isinstance(json.loads(call["arguments"]), dict)
                open_calls.append(call["call_id"])
                every_id.append(call["call_id"])
            if item.get("role") == "tool" or item.get("type") == "function_call_output":
                open_calls.remove(item.get("tool_call_id") or item["call_id"])
        assert open_calls == []
        assert all(every_id) and len(set(every_id)) == len(every_id)


SUITE = "agent: {instructions: agent.md, model: scripted, structuredOutput: out.json}\n"
PLAIN_SUITE = "agent: {instructions: agent.md, model: scripted}\n"
FIXTURES = [SCRIPTED, SCRIPTED.replace("includes: hi", "includes: no"), "input: [", None]
CONTENTS = {
    "suites/s/fixtures/a.yaml": FIXTURES,
    "suites/s/fixtures/a.yml": FIXTURES,
    "suites/s/fixtures/x/b.yaml": FIXTURES,
    "suites/t/fixtures/c.yaml": FIXTURES,
    "suites/s/suite.yaml": [SUITE, PLAIN_SUITE, PLAIN_SUITE + "gates: [{includes: zebra}]", "agent: 1", None],
    "suites/t/suite.yaml": [SUITE, PLAIN_SUITE, None],
    "agent.md": ["One", "Two", None],
    "src/agent.md": ["One", None],
    "out.json": ["{}", "{", None],
    "studio.yaml": ["", "oops: 1"],
}
EDITS = st.one_of(
    [st.tuples(st.just(name), st.sampled_from(options), st.integers(0, 12)) for name, options in CONTENTS.items()]
)


def outcomes(session):
    return [(each.id, each.verdict, each.errors) for each in session.ordered_results()]


async def watched_and_cold(project, edits):
    sessions = [Session(Settings(), Listener()) for _ in range(2)]
    watched, cold = sessions
    watched.run(watched.discover()[0], "first")
    for name, content, ticks in edits:
        for _ in range(ticks):
            await asyncio.sleep(0)
        path = project.root / name
        path.unlink(missing_ok=True) if content is None else project.write(name, content)
        rerun_affected(watched, {str(path)})
    cold.run(cold.discover()[0], "cold")
    for session in sessions:
        await session.wait()
        await session.close()
    return outcomes(watched), outcomes(cold)


@examples(150)
@example(
    edits=[
        ("suites/s/fixtures/a.yaml", None, 3),
        ("studio.yaml", "oops: 1", 1),
        ("suites/s/fixtures/a.yaml", SCRIPTED, 0),
    ]
)
@given(edits=st.lists(EDITS, min_size=1, max_size=10))
def test_after_any_edits_watching_agrees_with_a_cold_run(edits):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        project = Project(Path(folder).resolve())
        project.fixture(SCRIPTED)
        watched, cold = asyncio.run(watched_and_cold(project, edits))
    assert watched == cold
