"""Which key goes to which address, and which values are kept out of sight."""

import json
from urllib.parse import quote

import pytest

from studio.domain.events import Log, ToolCall
from studio.domain.problems import Problem
from studio.domain.results import FixtureResult, Trial
from studio.domain.values import brief, encode
from studio.loading.files import FileTracker
from studio.loading.project import load_project
from tests.support.project import SCRIPTED

KEY = "sk-proj-4fQ9zL2mX7cV1bN8kJ3hG6dS5aP0oIuY"
OTHER_KEY = "sk-live-Tq83Lw05Rz71Hn29Xc64Bm"
HERE = "http://127.0.0.1:1/v1"
THERE = "http://127.0.0.1:2/v1"
USUAL = "https://api.openai.com/v1"


@pytest.fixture
def load(project, monkeypatch):
    def with_variables(shell, file):
        for name, value in shell.items():
            monkeypatch.setenv(name, value)
        project.write(".env", "".join(f"{name}='{value}'\n" for name, value in file.items()))
        return load_project(str(project.root), FileTracker())

    return with_variables


def openai(address, key):
    pairs = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": key}
    return {name: value for name, value in pairs.items() if value is not None}


@pytest.mark.parametrize(
    ("shell", "file", "expected"),
    [
        ((None, "shell"), (HERE, "file"), (HERE, "file")),
        (("", "shell"), (HERE, "file"), (HERE, "file")),
        ((None, "shell"), (HERE, None), (HERE, None)),
        ((None, "shell"), (HERE, ""), (HERE, None)),
        ((None, " "), (None, "file"), (None, "file")),
        ((None, "shell"), ("", "file"), (None, "shell")),
        ((None, "shell"), (USUAL, None), (USUAL, "shell")),
        ((THERE, "shell"), (HERE, "file"), (THERE, "shell")),
        ((THERE, None), (HERE, "file"), (THERE, None)),
        ((HERE, None), (HERE, "file"), (HERE, "file")),
        ((THERE, None), (None, "file"), (THERE, "file")),
    ],
)
def test_a_key_stays_with_its_address(load, shell, file, expected):
    loaded = load(openai(*shell), openai(*file))
    address, key = expected
    assert (loaded.providers["openai"].url, loaded.providers["openai"].key) == (address or USUAL, key)
    assert (loaded.environment.get("OPENAI_BASE_URL"), loaded.environment.get("OPENAI_API_KEY")) == expected


def test_the_server_in_dotenv_gets_the_key_in_dotenv(project, server, load):
    load(openai(None, OTHER_KEY), openai(server.url, KEY))
    project.suite(agent={"model": "openai:small"})
    project.fixture()
    assert project.run()["verdict"] == "passed"
    assert {seen.headers["authorization"] for seen in server.requests} == {f"Bearer {KEY}"}


def test_an_own_agent_gets_pairs_whole_and_no_copy_of_a_shadowed_key(load):
    shell = {"SEARCH_API_KEY": "shell", "REGION": "", "DEVICES": "", "OPENAI_API_KEY": OTHER_KEY}
    file = {"SEARCH_URL": HERE, "SEARCH_API_KEY": "file", "REGION": "eu", "OPENAI_API_KEY": KEY, "COPY": KEY}
    given = load(shell, file).environment_without_keys
    assert [given.get(name) for name in ("SEARCH_API_KEY", "REGION", "DEVICES", "COPY")] == ["file", "eu", "", None]


@pytest.mark.parametrize(
    ("shell", "file"),
    [
        ({"OPENAI_API_KEY": OTHER_KEY}, {"OPENAI_API_KEY": KEY}),
        (openai(None, KEY), openai(HERE, OTHER_KEY)),
        ({"GITHUB_TOKEN": KEY}, {}),
        ({}, {"PGPASSWORD": KEY}),
        ({}, {"DATABASE_URL": f"postgres://me:{KEY}@127.0.0.1/db"}),
    ],
)
def test_secrets_that_no_provider_uses_are_redacted(load, shell, file):
    assert load(shell, file).redactor.text(f"got {KEY}.") == "got [key]."


def test_placeholders_and_settings_are_left_alone(load, project):
    file = {
        "OPENAI_API_KEY": "ollama",
        "GEMINI_API_KEY": "sk-no-key-required",
        "SIGNING_KEY": str(project.root),
        "AUTH_URL": "https://example.com/login",
        "MAX_TOKEN": "10000000",
    }
    text = " ".join(file.values())
    assert load({}, file).redactor.text(text) == text


def test_clipped_and_escaped_keys_are_redacted(load):
    awkward = 'a1/b2+c3"d4\\e5=f6/g7é'
    redact = load({}, {"A_KEY": KEY, "B_KEY": awkward}).redactor.text
    assert redact(brief(f"it is {KEY}", 30)) == '"it is [key]…"'
    for start in range(len(KEY) - 11):
        assert redact(f"<{KEY[start : start + 12]}>") == "<[key]>"
    assert redact(f"{KEY}{KEY} sk-proj-") == "[key][key] sk-proj-"
    assert redact(f"{quote(awkward, safe='')} {json.dumps(awkward, ensure_ascii=False)}") == '[key] "[key]"'


def test_a_result_is_redacted_throughout_and_the_original_is_kept(load):
    def result_with(text):
        events = [ToolCall(0, 0, "look", {text: [f"\n{text}"]}, result={"a": text}), Log(0, text)]
        return FixtureResult("s/a", "s", "a.yaml", "error", trials=[Trial(0, "t", "r", events)], errors=[Problem(text)])

    redactor = load({}, {"A_KEY": KEY}).redactor
    leaking = result_with(KEY)
    clean = result_with("nothing")
    assert redactor.value(leaking) == result_with("[key]")
    assert KEY.encode() in encode(leaking)
    assert redactor.value(clean) is clean


@pytest.mark.parametrize("file", ["studio.yaml", "suites/s/fixtures/a.yaml"])
def test_check_does_not_quote_a_key(project, file):
    project.write(".env", f"LAB_KEY={KEY}\n")
    project.fixture(SCRIPTED)
    project.write(file, f"{KEY}: 1\n")
    assert "unknown key `[key]`" in project.cli("check").stdout
