"""No conversation of a `factory` agent sees another's, however its process is started."""

import random
import ssl
import sys
import threading

import certifi
import pytest

from studio.agents.processes import host_process
from studio.domain.events import turns_of
from tests.session.test_observed_agents import FIXTURE, sitting, use_agent
from tests.support.model_server import say
from tests.support.project import SCRIPTED

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
REMEMBERS = """
    SEEN.append(text)
    json.count = getattr(json, "count", 0) + 1
    said = f"{len(SEEN)} {json.count} {os.environ.get('MARK')}"
    os.environ["MARK"] = text
"""


@pytest.fixture(params=[pytest.param(True, id="forks", marks=on_linux), pytest.param(False, id="workers")])
def can_fork(request, monkeypatch):
    monkeypatch.setattr(host_process, "CAN_FORK", request.param)


def write_agent(project, on_import, body, concurrency=1, **keys):
    use_agent(project, "factory", body, **keys)
    project.edit("pkg/agent.py", "STARTED =", f"{on_import}\nSTARTED =")
    project.configure(concurrency=concurrency)
    for name in "abc":
        project.fixture(FIXTURE | {"input": name}, name)


def outputs(project):
    return [fixture["turns"][0]["output"] for fixture in project.run()["fixtures"]]


async def events_of_each():
    async with sitting() as watch:
        await watch.session.wait()
        return [watch.session.results[f"s/{name}"].trials[0].events for name in "abc"]


def test_a_conversation_finds_nothing_of_an_earlier_one(lab, can_fork):
    write_agent(lab, "SEEN = []", REMEMBERS)
    assert outputs(lab) == ["1 1 None"] * 3


def test_garbage_is_not_collected_during_the_first_import_but_is_in_a_turn(lab, can_fork):
    write_agent(lab, "import gc; AT_IMPORT = gc.isenabled()", "said = f'{AT_IMPORT} {gc.isenabled()}'")
    assert outputs(lab)[0] == "False True"


def test_a_process_is_reused_only_on_request(lab, can_fork):
    write_agent(lab, "SEEN = []", REMEMBERS, reuseProcess=True)
    assert outputs(lab) == ["1 1 None", "2 2 a", "3 3 b"]


@on_linux
async def test_the_agents_code_is_imported_once_and_logs_to_each_conversation(lab):
    on_import = "import logging; logging.basicConfig(); IMPORTED_IN = os.readlink('/proc/self')"
    write_agent(lab, on_import, "logging.warning('heard ' + text); said = f'{IMPORTED_IN} {os.getpid()}'")
    trials = await events_of_each()
    imported_in, ran_in = zip(*(turns_of(trial)[0].output.split() for trial in trials), strict=True)
    assert (len(set(imported_in)), len(set(ran_in))) == (1, 3)
    heard = [[name for name in "abc" if f"heard {name}" in str(trial)] for trial in trials]
    assert heard == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize(
    ("on_import", "body", "expected"),
    [
        ("FILE = open(__file__)", "said = FILE.read(7).strip()", "import"),
        (
            "import tempfile; FOLDER = Path(tempfile.mkdtemp(dir='.'))",
            "(FOLDER / text).touch(); said = len(os.listdir(FOLDER))",
            "1",
        ),
        (
            "import concurrent.futures as f; POOL = f.ThreadPoolExecutor(1); POOL.submit(int).result()",
            "said = POOL.submit(int, '7').result(5)",
            "7",
        ),
        ("HISTORY = Path(str(uuid.uuid4()))", "said = HISTORY.exists(); HISTORY.touch()", "False"),
        ("import multiprocessing; LOCK = multiprocessing.Semaphore()", "said = LOCK.acquire(False)", "True"),
    ],
    ids=["open file", "scratch folder", "thread", "id", "shared memory"],
)
def test_an_import_that_forks_cannot_share_is_done_for_each_conversation(lab, on_import, body, expected):
    write_agent(lab, on_import, body)
    assert outputs(lab) == [expected] * 3


def test_a_seed_holds_in_every_conversation(lab):
    write_agent(lab, "import random; random.seed(1)", "said = random.randrange(10**6)")
    assert outputs(lab) == [str(random.Random(1).randrange(10**6))] * 3


def test_trusted_certificates_are_there_when_tls_needs_them(lab):
    on_import = "import certifi, ssl; CONTEXT = ssl.create_default_context(cafile=certifi.where())"
    count = "ssl._SSLContext.cert_store_stats(CONTEXT)['x509_ca']"
    connect = "CONTEXT.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname='a')"
    body = f"before = {count}; {connect}; said = before, {count}"
    write_agent(lab, on_import, body)
    trusted = ssl.create_default_context(cafile=certifi.where()).cert_store_stats()["x509_ca"]
    assert outputs(lab) == [f"(0, {trusted})"] * 3


def test_conversations_draw_their_own_random_numbers(lab, can_fork):
    write_agent(lab, "import random; OWN = random.Random()", "said = f'{random.random()} {OWN.random()}'")
    assert len(set(" ".join(outputs(lab)).split())) == 6


@pytest.mark.parametrize(
    "drawing",
    [
        "import random; DRAWN = random.choice(range(10**9))",
        "import random; DRAWN = random.random(); random.seed(1)",
        "import numpy; DRAWN = numpy.random.rand()",
        "DRAWN = time.time_ns()",
        "DRAWN = os.getpid()",
    ],
)
def test_each_conversation_has_its_own_draw_at_import(lab, drawing):
    if "numpy" in drawing:
        pytest.importorskip("numpy")
    write_agent(lab, drawing, "said = DRAWN")
    assert len(set(outputs(lab))) == 3


def test_an_import_that_hangs_is_waited_for_once(project):
    project.configure(concurrency=3, pythonTimeout=3)
    own_agent = {"factory": "acting:make", "provider": "scripted", "timeout": 3, "instructions": None, "model": None}
    suites = {
        "acting": {"agent": own_agent},
        "scoring": {"gates": [{"python": "scoring:make"}]},
        "world": {"environment": "world:make"},
    }
    for name, keys in suites.items():
        project.write(f"{name}.py", "import time\nopen('attempts', 'a').write('.')\ntime.sleep(1000)\nmake = None")
        project.suite(name, **keys)
        for fixture in "abcd":
            project.fixture(SCRIPTED, fixture, name)
    errors = [fixture["errors"][0] for fixture in project.run()["fixtures"]]
    assert [(error["file"], error["line"]) for error in errors] == [(f"{name}.py", 3) for name in sorted([*suites] * 4)]
    assert (project.root / "attempts").read_text() == "..."


@pytest.mark.parametrize("client", ["ask(text)", "subprocess.run([sys.executable, '-I', __file__, KEY, text])"])
async def test_a_key_from_import_time_leads_to_the_right_conversation(lab, server, client):
    write_agent(lab, "KEY = os.environ['OPENAI_API_KEY']", f"{client}; return 'done'", concurrency=3)
    lab.edit("pkg/agent.py", '"Bearer " + os.environ["OPENAI_API_KEY"]', '"Bearer " + KEY')
    lab.edit(
        "pkg/agent.py", "    for line in", "    KEY = sys.argv[1]\n    sys.exit(ask(sys.argv[2]))\n    for line in"
    )
    together = threading.Barrier(3, timeout=20)
    server.behaviour = lambda seen: (together.wait(), say(f"reply to {seen.last_text}"))[1]
    trials = map(str, await events_of_each())
    assert [[name for name in "abc" if f"reply to {name}" in trial] for trial in trials] == [["a"], ["b"], ["c"]]


def test_a_failed_import_leaves_nothing_behind(lab, can_fork):
    lab.write("attempts.py", "MADE = []")
    on_import = "import attempts; attempts.MADE.append(1); assert len(attempts.MADE) > 1"
    write_agent(lab, on_import, "pass")
    assert [fixture["verdict"] for fixture in lab.run()["fixtures"]] == ["error"] * 3


def test_a_variable_that_the_import_sets_is_there_in_the_turn(lab):
    lab.write(".env", "MODE=file\n")
    write_agent(lab, "os.environ['MODE'] = 'code'", "said = os.environ['MODE']")
    assert outputs(lab) == ["code"] * 3


@on_linux
def test_an_import_that_no_fork_survives_is_done_in_new_processes(lab):
    write_agent(lab, "os.register_at_fork(after_in_child=lambda: os._exit(3))", "pass")
    assert outputs(lab) == ["done"] * 3
