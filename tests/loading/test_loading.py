import json
import os
import sys

import pytest

from tests.support.project import SCRIPTED, verdicts

HEAD = "input: go\nscript: [{text: done}]\n"
PATTERNS = HEAD + "mockTools:\n  get_weather:\n    default: 0\n    patterns:\n"
BOMB = "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HEAD + "gates:\n  - includs: a\n", 4, "Did you mean `includes`"),
        (HEAD + "gates:\n  - includes: a\n    ignoreCase: no\n", 5, "put it inside"),
        (HEAD + "gates:\n  - includes: a\n    threshold: 1\n", 5, "takes no `threshold`"),
        (HEAD + "gates:\n  - calledTool:\n      name: get_weather\n      time: 2\n", 6, "Did you mean `times`"),
        (HEAD + "gates:\n  - calledTool: {name: get_weather, times: 0}\n", 4, "didNotCall"),
        (HEAD + "gates:\n  - calledTool: {name: get_weather, times: 2, atMost: 1}\n", 4, "never pass"),
        (HEAD + "gates:\n  - includes: ''\n", 4, "empty"),
        (HEAD + "gates:\n  - includes\n", 4, "empty"),
        (HEAD + "gates:\n  - toolOrder: []\n", 4, "empty"),
        (HEAD + "gates:\n  - matches: '(a'\n", 4, "regular expression"),
        (HEAD + "gates:\n  - output: {n: {gt: 5, lt: 3}}\n", 4, "never hold"),
        (HEAD + "gates:\n  - judge: Is it polite?\n", 4, "set `judge`"),
        (HEAD + "gates: includes\n", 3, "should be a list"),
        (HEAD + "scorers:\n  - includes: a\n    threshold: 70\n", 5, "less than or equal to 1"),
        (HEAD + "scorers:\n  - includes: a\n    threshold: {min: 0.2, max: 0.8}\n", 5, "never pass"),
        (HEAD + "metadata:\n  maxSteps: many\n", 4, "whole number"),
        (HEAD + "mockTools:\n  get_wether: sun\n", 4, "Did you mean `get_weather`"),
        (
            HEAD + "mockTools:\n  get_weather:\n    patern: [{when: {city: a}, response: 1}]\n    default: 0\n",
            5,
            "`patterns`",
        ),
        (HEAD + "mockTools:\n  get_weather:\n    - {when: {city: a}, response: 1}\n", 4, "under `patterns`"),
        (HEAD + "mockTools:\n  get_weather:\n    temp: 3\n    maxExecutions: 2\n", 6, "among the data"),
        (
            PATTERNS + "      - when: {town: a}\n        response: 1\n",
            7,
            "no `town`",
        ),
        (
            PATTERNS + "      - when: {city: {contain: a}}\n        response: 1\n",
            7,
            "`contains`",
        ),
        (
            PATTERNS + "      - when: {city: a}\n",
            7,
            "exactly one",
        ),
        (HEAD + "mockTools:\n  get_weather: {pattern: [{error: boom}], default: 2}\n", 4, "`patterns`"),
        (HEAD + "gates:\n  - output: {n: {isNull: true, contains: a}}\n", 4, "never hold"),
        ("input:\xa0go\nscript: [{text: a}]\n", 1, "no-break space"),
        ("input: go\n", 1, "needs a `script`"),
        ("", 1, "exactly one of"),
        ("- a\n", 1, "expected a mapping"),
        ("script: [{text: a}]\ninput: Note: this\n", 2, "in quotes"),
        ("script: [{text: a}]\ninput: {a: b}\n", 2, "expected text"),
        ("input: go\ngates:\n\t- noLoops\n", 3, "tab"),
        ("input: go\ngates: [noLoops\nscript: []\n", 3, "starts on line 2"),
        (HEAD + "---\ninput: b\n", 3, "second YAML document"),
        (HEAD + "description: !!python/object/apply:os.getcwd []\n", 3, "tags are not supported"),
        (HEAD + "description: a\x1b[2Jb\n", 3, "control character"),
        (HEAD + "x-a: &a [*a]\n", 3, "refers to itself"),
        pytest.param(HEAD + BOMB, 8, "anchors expand past", id="anchor-bomb"),
        pytest.param(HEAD + "x-a: " + "[" * 200 + "]" * 200, 3, "nested more than", id="deep"),
        pytest.param(HEAD + "x-a:\n" + "- " * 100_000, 4, "nested more than", id="deeper"),
        pytest.param("#" * (16 * 2**20 + 1), 1, "larger than the limit", id="large"),
        (f"input: go\nscript: [{{text: {'a' * 60}b}}]\ngates:\n  - matches: (a|aa)+$\n", 4, "ran for more than"),
        (SCRIPTED.encode("utf-16"), 1, "UTF-16"),
        (SCRIPTED.encode("utf-16-le"), 1, "UTF-16"),
        ((HEAD + "description: café\n").encode("cp1252"), 3, "not UTF-8"),
    ],
)
def test_a_broken_fixture_gives_its_line_and_cause_and_spares_the_others(project, text, line, cause):
    project.fixture(text if isinstance(text, bytes) else text.encode())
    project.fixture(SCRIPTED, "b")
    broken, other = project.run()["fixtures"]
    assert (broken["verdict"], other["verdict"]) == ("error", "passed")
    error = broken["errors"][0]
    assert (error["file"], error["line"]) == ("suites/s/fixtures/a.yaml", line)
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({"instructions": "You are a helpful agent"}, "inline text is refused"),
        ({"instructions": "agnet.md"}, "Did you mean `agent.md`"),
        ({"model": "opnai:gpt"}, "Did you mean `openai`"),
        ({"model": "openai/gpt-5"}, "`openai:gpt-5`"),
        ({"model": None}, "no model"),
        ({"memory": "sometimes"}, "true or false"),
        ({"structuredOutput": {"type": ["string", None]}}, '"null" (in quotes)'),
        ({"command": ["node"]}, "`instructions` has no effect"),
    ],
)
def test_a_broken_suite_is_an_error_of_its_fixtures_alone(project, agent, cause):
    project.suite(agent=agent)
    project.suite("t")
    for suite, name in ("sa", "sb", "ta"):
        project.fixture(SCRIPTED, name, suite)
    report = project.run()
    assert verdicts(report) == {"s/a": "error", "s/b": "error", "t/a": "passed"}
    error = report["fixtures"][0]["errors"][0]
    assert error["file"] == "suites/s/suite.yaml"
    assert cause in error["message"]


def test_a_ref_never_reaches_the_network(project, server, monkeypatch):
    connections = []
    monkeypatch.setattr(server, "verify_request", lambda *args: connections.append(args))
    project.suite(agent={"structuredOutput": {"$ref": f"{server.url}/schema.json"}})
    project.fixture(SCRIPTED)
    assert "inside its own schema" in project.error()["message"]
    assert connections == []


def test_bom_and_crlf_give_the_same_requests(lab, server):
    lab.write("city.json", json.dumps(lab.agent["tools"]["get_weather"]["inputSchema"], indent="\t"))
    lab.suite(agent={"tools": {"get_weather": {"inputSchema": "city.json"}}})
    lab.fixture()
    assert lab.result()["verdict"] == "passed"
    for name in ("studio.yaml", "agent.md", "city.json", "suites/s/suite.yaml", "suites/s/fixtures/a.yaml"):
        lab.write(name, b"\xef\xbb\xbf" + (lab.root / name).read_bytes().replace(b"\n", b"\r\n"))
    assert lab.result("--offline")["verdict"] == "passed"


def test_other_scripts_and_spaces_work_in_any_locale(project, monkeypatch):
    project.write("мой агент.md", "你好\n")
    project.suite("天气 suite", agent={"instructions": "мой агент.md"})
    project.fixture("input: 你好\ngates: [{includes: 再见}]\nscript: [{text: 你好 👋}]\n", "été 1", "天气 suite")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    process = project.process("run", "--json", "-")
    assert verdicts(json.loads(process.stdout)) == {"天气 suite/été 1": "failed"}
    assert "Traceback" not in process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_in_another_encoding_is_named_as_the_cause(project):
    project.fixture(SCRIPTED, os.fsdecode(b"caf\xe9"))
    assert "its name is not UTF-8" in project.error()["message"]


def test_paths_resolve_in_the_root_or_src_but_not_both(project):
    project.write("src/prompts/a.md", "From src.")
    project.suite(agent={"instructions": "prompts/a.md"})
    project.fixture(SCRIPTED)
    assert project.result()["verdict"] == "passed"
    project.write("prompts/a.md", "From the root.")
    assert "both" in project.error()["message"]


def test_the_root_is_the_nearest_folder_with_studio_yaml(project):
    project.write("packages/bot/studio.yaml", "")
    project.write("packages/bot/own.md", "Own.")
    project.write("packages/bot/suites/t/suite.yaml", "agent: {instructions: own.md, model: scripted}")
    project.write("packages/bot/suites/t/fixtures/deep/er/x.yml", SCRIPTED)
    assert verdicts(project.run("packages")) == {"t/deep/er/x": "passed"}


def test_two_files_with_one_id_are_both_errors(project):
    project.fixture(SCRIPTED)
    project.write("suites/s/fixtures/a.yml", SCRIPTED)
    assert list(verdicts(project.run()).values()) == ["error", "error"]


def test_fixtures_without_a_suite_file_are_not_passed_over(project):
    project.fixture(SCRIPTED, suite="orphans")
    assert project.error()["file"] == "suites/orphans/suite.yaml"


def test_model_precedence_and_options_from_a_config_file(lab, server):
    lab.configure(tiers={"fast": "lab:tiny"})
    lab.write("model.json", json.dumps({"model": "lab:shared", "defaultOptions": {"temperature": 1, "topP": 0.5}}))
    lab.suite(agent={"model": None, "modelConfig": "model.json"})
    lab.fixture({"input": "Oslo?"})
    lab.fixture({"input": "Oslo?", "metadata": {"modelTier": "fast"}}, "b")
    assert [each["model"] for each in lab.run()["fixtures"]] == ["lab:shared", "lab:tiny"]
    assert {(seen.body["temperature"], seen.body["top_p"]) for seen in server.take()} == {(1, 0.5)}
    lab.suite(agent={"model": None, "modelConfig": "model.json", "defaultOptions": {"temperature": 0}})
    assert [each["model"] for each in lab.run("--model", "lab:a:7b")["fixtures"]] == ["lab:a:7b"] * 2
    assert {(seen.body["model"], seen.body["temperature"], seen.body.get("top_p")) for seen in server.take()} == {
        ("a:7b", 0, None)
    }


def test_memory_and_resources_decide_what_the_model_sees(lab, server):
    lab.write("user.md", "Lives in Lisbon.")
    lab.suite(agent={"memory": False}, resources={"u": "user.md"})
    lab.fixture({"inputs": ["Oslo?", "Rome?"], "memory": {"resource": "u"}, "mockTools": {"get_weather": "sun"}})
    lab.run()
    assert server.requests[2].history == [
        {"role": "system", "content": "You are a weather agent.\n\nLives in Lisbon."},
        {"role": "user", "content": "Rome?"},
    ]


def test_each_conversation_has_its_own_thread_and_resource(project):
    project.fixture(SCRIPTED)
    first, second = project.result("--trials", 2)["trials"]
    assert first["threadId"] != second["threadId"]
    assert first["threadId"] in first["resourceId"]
