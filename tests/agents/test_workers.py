"""Without forks, a worker serves conversations in turn, and each finds the libraries as a new process would."""

import os

import pytest

from tests.agents.test_isolation import outputs, write_agent
from tests.session.test_observed_agents import FIXTURE

LIBRARY = """
import collections, contextvars, functools, os, random, threading

PROCESS = os.urandom(4).hex()
mode = "plain"
user = contextvars.ContextVar("user", default=None)
local = threading.local()
generator = random.Random()
recent = collections.OrderedDict(first=1)
buffer = bytearray()

class Settings:
    __slots__ = ("depth", "unset")
    shared = {"nested": [set()]}

    def greet(self):
        return "hello"

settings = Settings()
settings.depth = 1

class Table:
    names = {}

    def __init_subclass__(cls):
        assert Table.names.setdefault(cls.__name__, cls) is cls, "it is defined twice"

@functools.cache
def client():
    return []

@functools.singledispatch
def show(value):
    return "anything"

def _counter():
    count = 0

    def step():
        nonlocal count
        count += 1
        return count

    return step

step = _counter()

def register(name):
    assert not os.path.exists(f"{__file__}.{PROCESS}"), "it is registered twice"
    open(f"{__file__}.{PROCESS}", "w").close()
"""
ON_IMPORT = """
import asyncio, decimal, logging, random, threading, library
from concurrent.futures import ThreadPoolExecutor
class Orders(library.Table): ...
POOL = ThreadPoolExecutor(1)
logging.getLogger("shop").addHandler(logging.StreamHandler())
"""
MARKS = {
    "library.mode": "library.mode = text",
    "library.user.get()": "library.user.set(text)",
    "vars(library.local)": "library.local.name = text",
    "list(library.recent)": "library.recent[text] = 1",
    "library.Settings.shared": "library.Settings.shared['nested'][0].add(text)",
    "library.settings.greet()": "library.Settings.greet = lambda self: text",
    "library.settings.depth": "library.settings.depth += 1",
    "hasattr(library.settings, 'unset')": "library.settings.unset = 1",
    "library.client()": "library.client().append(text)",
    "library.show(1)": "library.show.register(int, lambda value: text)",
    "library.step()": "POOL.submit(int).result()",
    "len(logging.getLogger('shop').handlers)": "asyncio.new_event_loop().run_in_executor(None, int)",
    "decimal.getcontext().prec": "decimal.getcontext().prec = 3",
    "os.popen.__name__": "os.popen = print",
    "os.environ.get('MARK')": "os.environ['MARK'] = text",
    "os.path.basename(os.getcwd())": "os.chdir('pkg')",
    "len(sys.path)": "sys.path.append(text)",
}


@pytest.fixture(autouse=True)
def library(lab, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    (folder / "library.py").write_text(LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setattr("studio.agents.processes.host_process.CAN_FORK", False)
    # So that every later conversation gets the same process.
    monkeypatch.setattr("studio.agents.warm_start.preloaders.CORES", 1)


def processes_and_views(project):
    """The first conversation has a new process, so its view is the right one."""
    return zip(*(output.split(" ", 1) for output in outputs(project)), strict=True)


def test_a_worker_takes_back_what_a_conversation_did_to_its_libraries(lab):
    body = [f"said = library.PROCESS + ' ' + repr([{', '.join(MARKS)}])", *MARKS.values()]
    write_agent(lab, ON_IMPORT, "\n".join(body))
    lab.fixture(FIXTURE | {"input": "d"}, "d")
    processes, views = processes_and_views(lab)
    assert views == (views[0],) * 4
    assert len(set(processes[1:])) == 1


def test_a_seed_does_not_outlast_its_conversation(lab):
    body = "said = f'{random.random()} {library.generator.random()}'; random.seed(1); library.generator.seed(1)"
    write_agent(lab, ON_IMPORT, body)
    lab.fixture(FIXTURE | {"input": "d"}, "d")
    assert len(set(" ".join(outputs(lab)).split())) == 8


@pytest.mark.parametrize(
    "leaving",
    [
        "threading.Thread(target=threading.Event().wait).start()",
        "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])",
        "os.open(__file__, os.O_RDONLY)",
        "sys.addaudithook(lambda event, args: None)",
        "socket.setdefaulttimeout(50)",
        "library.buffer.append(1)",
    ],
)
def test_a_worker_ends_if_something_cannot_be_taken_back(lab, leaving):
    write_agent(lab, ON_IMPORT, f"said = library.PROCESS; {leaving}")
    assert len(set(outputs(lab))) == 3


def test_an_import_that_fails_only_the_second_time_is_done_in_a_new_worker(lab):
    write_agent(lab, "import library; library.register('orders')", "pass")
    assert outputs(lab) == ["done"] * 3
