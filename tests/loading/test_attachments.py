import base64
import json
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.support.model_server import say, weather
from tests.support.parity import SAMPLES

PNG = b"\x89PNG\r\n\x1a\n" + os.urandom(60_000)
PDF = b"%PDF-1.4\n" + os.urandom(100)
LOOKS = {"input": "Weather in Oslo?", "files": ["sky.png", "trip.pdf"], "gates": ["noLoops"]}


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def with_files(lab, server):
    lab.write("sky.png", PNG)
    lab.write("trip.pdf", PDF)
    server.behaviour = lambda seen: say("Seen.")
    return lab


@pytest.mark.parametrize(
    ("api", "kinds"),
    [("chat", ["text", "image_url", "file"]), ("responses", ["input_text", "input_image", "input_file"])],
)
def test_files_go_with_the_input(with_files, server, api, kinds):
    with_files.use_server(server, api=api)
    with_files.fixture(LOOKS)
    assert with_files.result()["turns"][0]["files"] == ["sky.png", "trip.pdf"]
    content = server.requests[0].history[-1]["content"]
    assert [part["type"] for part in content] == kinds
    assert f"data:image/png;base64,{encoded(PNG)}" in json.dumps(content[1])
    assert f"data:application/pdf;base64,{encoded(PDF)}" in json.dumps(content[2])


@pytest.mark.parametrize(("api", "last_role"), [("chat", "user"), ("responses", None)])
def test_a_mock_can_answer_with_a_file(with_files, server, api, last_role):
    with_files.use_server(server, api=api)
    server.behaviour = lambda seen: say("Seen.") if len(server.requests) > 1 else weather(seen)
    with_files.fixture({"input": "Oslo?", "mockTools": {"get_weather": {"sky": "snow", "map": {"$file": "sky.png"}}}})
    (call,) = with_files.result()["turns"][0]["toolCalls"]
    assert call["result"] == {"sky": "snow", "map": {"$file": "sky.png"}}
    last = server.requests[1].history[-1]
    assert (last.get("role"), encoded(PNG) in json.dumps(last)) == (last_role, True)


def test_a_file_is_watched(with_files, server):
    with_files.fixture(LOOKS)
    with with_files.watching() as watch:
        with_files.write("sky.png", PNG + b"more")
        assert watch.next()["modelCalls"]["live"] == 1


def test_a_file_is_stored_once_and_outlives_pruning(with_files):
    for number in range(10):
        path = with_files.fixture(LOOKS | {"input": f"Question {number}"}, f"c{number}")
    with_files.run()
    path.unlink()
    assert "Deleted 1" in with_files.cli("prune", "--yes").stdout
    with closing(sqlite3.connect(with_files.root / ".studio/studio.db")) as connection:
        ((size,),) = connection.execute("SELECT sum(length(body)) FROM parts")
    assert len(encoded(PNG)) < size < 1.2 * len(encoded(PNG))


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no file"), (b"Hello", "not a PNG"), (b"version https://git-lfs.x", "git lfs pull")]
)
def test_a_file_that_cannot_be_sent_is_an_error_at_its_line(lab, server, content, cause):
    if content:
        lab.write("sky.png", content)
    lab.fixture("input: Look\nfiles:\n  - sky.png\n")
    error = lab.error()
    assert (cause in error["message"], error["line"], server.requests) == (True, 3, [])


def test_an_agents_own_code_gets_files_as_data_addresses(with_files, server):
    with_files.write("show.py", "import json\nprint(json.dumps({'output': json.loads(input())['files'][1]['url']}))")
    with_files.write("suites/s/suite.yaml", {"agent": {"provider": "lab", "command": [sys.executable, "show.py"]}})
    with_files.fixture(LOOKS)
    assert with_files.result()["turns"][0]["output"] == f"data:application/pdf;base64,{encoded(PDF)}"
    server.behaviour = weather
    agent = {"provider": "lab", "command": [sys.executable, str(SAMPLES / "bare.py")]}
    with_files.write("suites/s/suite.yaml", {"agent": agent})
    with_files.fixture({"input": "Oslo?", "mockTools": {"get_weather": {"$file": "trip.pdf"}}})
    with_files.run()
    assert server.requests[-1].last_text == f"data:application/pdf;base64,{encoded(PDF)}"
