"""A named function is replaced where it is defined, and a call that no mock answered proves nothing."""

import json
import sys

import pytest

from tests.support.project import Project

pytestmark = pytest.mark.xdist_group("definitions")

LOOP = """
import json, os, urllib.request

def ask(messages, **more):
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "m", "messages": messages, **more}).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def loop(text, name, run):
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    offered = [{"type": "function", "function": {"name": name, "parameters": schema}}]
    reply = ask([{"role": "user", "content": text}], tools=offered)
    return repr(run(**json.loads(reply["tool_calls"][0]["function"]["arguments"])))
"""
TOOLS = '''
import dataclasses, datetime, enum, functools, inspect, sys
from collections.abc import Iterator
from errors import Declined

def real():
    open("real-tool-ran", "w").close()

def refund(order):
    """Pays back."""
    return real()

class Held:
    def __init__(self, function): self.run = function

@Held
def held(order): return real()

def build(user):
    def nested(order): return real(), user
    return nested

class Shop:
    @staticmethod
    def cancel(order): return real()

@dataclasses.dataclass(slots=True)
class Service:
    def __init_subclass__(cls, label=None): cls.label = label
    def run(self, order): return real()

class Vip(Service, label="vip"):
    def run(self, order): return real(), super().run(order)

class Voucher(Vip):
    def run(self, order): return real()

class Gift(Voucher):
    def run(self, order): return real()

@dataclasses.dataclass(slots=True)
class Carrier:
    def send(self, order): raise NotImplementedError

class Api:
    def __init__(self, path): self.path = path
    def __call__(self, order): return real()

ship, track, other = Api("ship"), Api("track"), Api("other")

def call_api(path, order): return real()

pack, wrap = functools.partial(call_api, "pack"), functools.partial(call_api, "wrap")

class State(enum.Enum):
    SENT = "sent"

@dataclasses.dataclass
class Receipt:
    state: State
    days: list[datetime.date]

def typed(order) -> Receipt | None: return real()

def stream(order) -> Iterator[State]:
    yield real()

async def trickle(order):
    yield real()

def failing(order): raise Declined("no funds", 402)

def unnamed(order): return real()

if __name__ == "__main__":
    print(refund("A1"))
'''
APP = """
import asyncio, concurrent.futures, importlib.util, inspect, multiprocessing, os, runpy, subprocess, sys
import shop.tools as tools
from errors import Declined
from loop import ask, loop

def second_name(order):
    sys.path.insert(0, "shop")
    return importlib.import_module("tools").refund(order)

def pool(method):
    context = multiprocessing.get_context(method)
    return lambda order: concurrent.futures.ProcessPoolExecutor(1, context).submit(tools.refund, order).result()

def child(*arguments):
    command = [sys.executable, *arguments]
    return lambda order: subprocess.check_output(command, env={"PYTHONPATH": "."}, text=True).strip()

def caught(order):
    try:
        tools.refund(order)
    except Declined as error:
        return f"declined: {error}"

async def trickled(order):
    return [item async for item in tools.trickle(order)]

class Post(tools.Carrier):
    def send(self, order): return tools.real()

assert tools.Vip.label == "vip"

RUN = {
    "service": tools.Vip().run,
    "voucher": tools.Gift().run,
    "carrier": Post().send,
    "second_name": second_name,
    "fork": pool("fork"),
    "spawn": pool("spawn"),
    "script": child("shop/tools.py"),
    "module": child("-m", "shop.tools"),
    "run_path": lambda order: runpy.run_path("shop/tools.py")["refund"](order),
    "held": tools.held.run,
    "nested": lambda order: tools.build("u1")(order),
    "cancel": tools.Shop.cancel,
    "ship": tools.ship,
    "track": tools.track,
    "pack": tools.pack,
    "wrap": tools.wrap,
    "typed": tools.typed,
    "stream": lambda order: list(tools.stream(order)),
    "trickle": lambda order: asyncio.run(trickled(order)),
    "caught": caught,
    "failing": tools.failing,
    "source": lambda order, f=tools.refund: (inspect.getsource(f), f.__doc__, str(inspect.signature(f))),
    "isolated": child("-I", "shop/tools.py"),
    "compiled": lambda order: exec(compile(open("shop/tools.py").read(), "shop/tools.py", "exec"), {}),
    "other": tools.other,
    "namesake": lambda order: tools.unnamed(order),
    "unrun": lambda order: "Not approved.",
}

def make(context):
    def respond(text):
        if text == "by text":
            prompt = [{"role": "system", "content": context.metadata["prompt"]}, {"role": "user", "content": text}]
            for line in ask(prompt)["content"].splitlines():
                {"refund": tools.refund, "cancel": tools.Shop.cancel, "unnamed": tools.unnamed}.get(line, str)("A1")
            return "Done."
        return loop(text, context.metadata["tool"], RUN[text])
    return respond
"""
ERRORS = "class Declined(Exception):\n    def __init__(self, why, status): super().__init__(why)\n"
NAMED = {name: name for name in ("held", "ship", "track", "pack", "wrap", "typed", "stream", "trickle", "failing")}
FUNCTIONS = {
    name: f"shop.tools:{path}" for name, path in {**NAMED, "nested": "build.nested", "cancel": "Shop.cancel"}.items()
}
METHODS = {"service": "Service.run", "voucher": "Voucher.run", "carrier": "Carrier.send"}
FUNCTIONS |= {name: f"shop.tools:{path}" for name, path in METHODS.items()}
FUNCTIONS["refund"] = "shop:pay_back"
OF_REFUND = ["second_name", "fork", "spawn", "script", "module", "run_path"]
OF_THEIR_OWN = ["held", "nested", "cancel", "ship", "track", "pack", "wrap", *METHODS]
BANS = {
    "didNotCall": {"didNotCall": "refund"},
    "usedNoTools": "usedNoTools",
    "changedNothing": "changedNothing",
    "maxToolCalls": {"maxToolCalls": 0},
    "atMost": {"calledTool": {"name": "refund", "times": 0, "atMost": 0}},
    "python": {"python": "scoring:calls_nothing"},
}


def fixture(how, tool="refund", mock="MOCK", gates=None, mocks=None):
    return {
        "input": how,
        "metadata": {"tool": tool},
        "mockTools": {tool: mock, **(mocks or {})} if mock else {},
        "gates": gates or [{"calledTool": tool}],
        "script": [{"toolCalls": [{"name": tool, "args": {"order": "A1"}}]}],
    }


def by_text(prompt, reply, gates, **mocks):
    return {
        "input": "by text",
        "metadata": {"prompt": prompt},
        "mockTools": mocks,
        "gates": gates,
        "script": [{"text": reply}],
    }


def write_project(root, fixtures, **tools):
    project = Project(root)
    files = {"loop.py": LOOP, "shop/tools.py": TOOLS, "app.py": APP, "errors.py": ERRORS}
    files["shop/__init__.py"] = "from .tools import refund as pay_back\n"
    files["scoring.py"] = "def calls_nothing(run):\n    return not run.tool_calls\n"
    for name, text in files.items():
        project.write(name, text)
    named = {name: {"function": function, **tools.get(name, {})} for name, function in FUNCTIONS.items()}
    project.agent = {"factory": "app:make", "provider": "scripted", "tools": named, "passthrough": ["failing"]}
    project.suite()
    for name, content in fixtures.items():
        project.fixture(content, name)
    return project


def run(project, **options):
    report = json.loads(project.process("run", "--json", "-", **options).stdout)
    assert not (project.root / "real-tool-ran").exists()
    return {each["id"].removeprefix("s/"): each for each in report["fixtures"]}


@pytest.fixture(scope="module")
def results(tmp_path_factory, bare_python):
    fixtures = {how: fixture(how) for how in [*OF_REFUND, "source", "isolated", "compiled"]}
    fixtures |= {tool: fixture(tool, tool) for tool in OF_THEIR_OWN}
    fixtures |= {name: fixture("unrun", gates=[ban]) for name, ban in BANS.items()}
    blocked = {"calledTool": {"name": "refund", "blocked": True}}
    fixtures |= {
        "typed": fixture("typed", "typed", {"state": "sent", "days": ["2026-01-15"]}),
        "stream": fixture("stream", "stream", ["sent", "sent"]),
        "trickle": fixture("trickle", "trickle"),
        "caught": fixture("caught", mock={"$error": {"type": "errors:Declined", "message": "no funds"}}),
        "misspelt": fixture("caught", mock={"$error": {"type": "errors:Declind", "message": "no funds"}}),
        "malformed": fixture("caught", mock={"$error": {"type": "errors:Declined", "mesage": "no funds"}}),
        "default": fixture("caught", mock={"patterns": [], "default": {"$error": "down"}}, gates=[{"raises": "down"}]),
        "other": fixture("other", "ship"),
        "namesake": fixture("namesake", mocks={"unnamed": "MOCK"}),
        "unused": fixture("fork", mocks={"elsewhere": "MOCK"}),
        "asserted": fixture("unrun", gates=[blocked, "usedNoTools"]),
        "expected": fixture("unrun"),
        "text_unnamed": by_text("You may say: unnamed", "unnamed", ["usedNoTools"], unnamed="MOCK"),
        "text_unused": by_text("You may say: unnamed", "Hello", ["usedNoTools"], unnamed="MOCK"),
        "text_order": by_text("", "refund\ncancel", [{"toolOrder": ["cancel", "refund"]}], refund=1, cancel=2),
    }
    project = write_project(tmp_path_factory.mktemp("definitions"), fixtures)
    project.configure(python=bare_python)
    return run(project)


@pytest.mark.parametrize("name", [*OF_REFUND, *OF_THEIR_OWN])
def test_the_mock_answers_under_the_name_of_its_tool(results, name):
    (turn,) = results[name]["turns"]
    calls = [(call["name"], call["args"]) for call in turn["toolCalls"]]
    assert calls == [(name if name in OF_THEIR_OWN else "refund", {"order": "A1"})]
    assert (results[name]["verdict"], turn["output"]) == ("passed", "'MOCK'")


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("typed", "Receipt(state=<State.SENT: 'sent'>, days=[datetime.date(2026, 1, 15)])"),
        ("stream", "[<State.SENT: 'sent'>, <State.SENT: 'sent'>]"),
        ("trickle", "['MOCK']"),
        ("caught", "'declined: no funds'"),
        ("source", repr(('def refund(order):\n    """Pays back."""\n    return real()\n', "Pays back.", "(order)"))),
    ],
)
def test_the_agent_finds_its_own_types_and_source(results, name, output):
    assert results[name]["turns"][0]["output"] == output


def test_an_error_may_be_the_default(results):
    assert results["default"]["verdict"] == "passed"


@pytest.mark.parametrize(
    ("name", "file", "words"),
    [
        ("isolated", "suites/s/suite.yaml", "starts Python with `-I`"),
        ("compiled", "suites/s/suite.yaml", "compiled past Python's import system"),
        ("other", "shop/tools.py", "cannot tell which tool this call is"),
        ("namesake", "suites/s/suite.yaml", '`unnamed: {function: "shop.tools:unnamed"}`'),
        ("misspelt", "suites/s/suite.yaml", "`errors:Declind`, which cannot be found"),
        ("malformed", "suites/s/fixtures/malformed.yaml", "message: TEXT"),
        ("text_unnamed", "suites/s/suite.yaml", "call it through text"),
        ("text_unused", "suites/s/suite.yaml", "its mock would be passed over"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(results, name, file, words):
    (error,) = results[name]["errors"]
    assert (error["file"], words in error["message"]) == (file, True), error


def test_a_mock_that_is_attached_to_nothing_is_named(results):
    (warning,) = results["unused"]["warnings"]
    assert "the mock of `elsewhere` is attached to nothing" in warning


def test_calls_through_text_have_an_order(results):
    assert [check["passed"] for check in results["text_order"]["checks"]] == [False]


@pytest.mark.parametrize("name", BANS)
def test_an_unanswered_call_counts_against_a_ban(results, name):
    assert results[name]["verdict"] == "failed"
    assert "its real body may have run" in results[name]["checks"][0]["reason"]


def test_it_satisfies_no_check_but_one_that_asserts_it(results):
    assert (results["expected"]["verdict"], results["asserted"]["verdict"]) == ("failed", "passed")


def test_a_gated_tool_breaks_no_ban_while_a_fixture_shows_it_to_be_attached(tmp_path):
    project = write_project(tmp_path, {"ban": fixture("unrun", gates=["usedNoTools"])}, refund={"gated": True})
    with project.watching() as watch:
        assert "needs a fixture that expects it to run" in watch.first["fixtures"][0]["errors"][0]["message"]
        proof = project.fixture(fixture("fork"), "proof")
        assert watch.verdicts() == {"s/ban": "passed", "s/proof": "passed"}
        proof.unlink()
        assert watch.until(lambda report: report["fixtures"])["fixtures"][0]["verdict"] == "error"


STALE = """
from loop import loop
def refund(order): return "old"
def by_hand(): return refund("A1")
def refund_v2(order): {body}
def make(context): return lambda text: loop(text, "refund", {{"refund": refund_v2}}["refund"])
"""


@pytest.mark.parametrize(
    ("body", "verdict"), [('open("real-tool-ran", "w")', "error"), ("return refund(order)", "passed")]
)
def test_a_function_that_its_tool_cannot_reach_is_refused(project, body, verdict):
    project.write("loop.py", LOOP)
    project.write("app.py", STALE.format(body=body))
    project.agent = {"factory": "app:make", "provider": "scripted", "tools": {"refund": {"function": "app:refund"}}}
    project.suite()
    project.fixture(fixture("Hi"))
    result = run(project)["a"]
    assert result["verdict"] == verdict
    assert all("runs `app:refund_v2`" in error["message"] for error in result["errors"])


COPIED = """
from loop import loop
import new, old
def make(context): return lambda text: loop(text, "refund", {"refund": new.refund}["refund"])
"""


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ('def refund(order): open("real-tool-ran", "w")', "error"),
        ("import old\ndef refund(order): return old.refund(order)", "passed"),
        ("from old import refund as pay\ndef refund(order): return pay(order)", "passed"),
        ("import sys\ndef refund(order): return sys.modules['old'].refund(order)", "passed"),
    ],
)
def test_a_function_that_was_left_behind_by_its_copy_is_refused(project, new, verdict):
    files = {"loop.py": LOOP, "app.py": COPIED, "new.py": new, "old.py": "def refund(order): return 'old'"}
    for name, text in files.items():
        project.write(name, text)
    project.agent = {"factory": "app:make", "provider": "scripted", "tools": {"refund": {"function": "old:refund"}}}
    project.suite()
    project.fixture(fixture("Hi"))
    result = run(project)["a"]
    assert result["verdict"] == verdict
    assert all("runs `new:refund`, which does not call `old:refund`" in each["message"] for each in result["errors"])


OVERRIDDEN = """
from loop import ask, loop

class Service:
    def run(self, order): return order == "harmless" or open("real-tool-ran", "w")

class Vip(Service):
    def run(self, order): return super().run(order)

class Regular(Service): ...

Service().run("harmless")

def by_text(service):
    ask([{"role": "user", "content": "Hi"}])
    return service.run("A1")

def make(context):
    def respond(text):
        Service().run("harmless")
        if text == "by text":
            return by_text(Service())
        return loop(text, "refund", globals()[text]().run)
    return respond
"""


def test_a_base_class_does_not_run_in_place_of_the_override_that_is_named(project):
    project.write("loop.py", LOOP)
    project.write("app.py", OVERRIDDEN)
    project.agent = {"factory": "app:make", "provider": "scripted", "tools": {"refund": {"function": "app:Vip.run"}}}
    project.suite()
    for name in ("Vip", "Service", "Regular"):
        project.fixture(fixture(name), name)
    project.fixture(by_text("", "refund", ["usedNoTools"], refund="MOCK"), "text")
    results = run(project)
    assert results.pop("Vip")["verdict"] == "passed"
    assert ["about to run `app:Service.run`" in each["errors"][0]["message"] for each in results.values()] == [True] * 3


WHICH = """
import importlib.util, sys
from studio.api import Run, Score

def python(run):
    assert isinstance(run, Run)
    return Score(1, f"{sys.prefix} {bool(importlib.util.find_spec('msgspec'))}")
"""


def test_the_projects_own_python_is_chosen_in_order(project, bare_python, monkeypatch):
    monkeypatch.delitem(sys.modules, "studio.pytest_plugin")
    project.write("which.py", WHICH)
    project.fixture({"input": "Hi", "script": [{"text": "Hello"}], "gates": [{"python": "which:python"}]})
    bare = bare_python.removesuffix("/bin/python")

    def chosen():
        return project.result()["checks"][0]["reason"]

    assert chosen() == f"{sys.prefix} True"
    (project.root / ".venv").symlink_to(bare)
    assert chosen() == f"{bare} False"
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert chosen() == f"{sys.prefix} True"
    project.configure(python=".venv")
    assert chosen() == f"{bare} False"
    monkeypatch.setenv("STUDIO_PYTHON", sys.executable)
    assert chosen() == f"{sys.prefix} True"
    monkeypatch.delenv("STUDIO_PYTHON")
    project.configure(python="nowhere")
    assert (project.error()["file"], project.error()["line"]) == ("studio.yaml", 1)
