"""The search of a project's source for the `def` of a tool."""

import subprocess

import pytest

from studio.source_code.conventions import source_files
from studio.source_code.python_tools import propose, tool_definitions

REFUND = "def refund(order): ...\n"


def project(root, files):
    for name, text in ({"app.py": files} if isinstance(files, str) else files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


DECLARED = [
    ("@tool\n" + REFUND, {"refund": ["app:refund"]}),
    ("from x import tool as made\n@made('Pay Back')\n" + REFUND + "A(tools=[refund])", {"Pay Back": ["app:refund"]}),
    ("N = 'pay'\n@function_tool(name_override=N)\n" + REFUND, {"pay": ["app:refund"]}),
    ("def build():\n  @agent.tool\n  async def look(ctx): ...", {"look": ["app:build.look"]}),
    (REFUND + "Tool(name='pay', func=lambda text: refund(text))", {"pay": ["app:refund"]}),
    (REFUND + "FunctionTool.from_defaults(fn=refund)", {"refund": ["app:refund"]}),
    (REFUND + "tool('pay')(refund)", {"pay": ["app:refund"]}),
    (REFUND + "SOME = [refund]\nAgent(tools=[*SOME, Search()])", {"refund": ["app:refund"]}),
    (
        "class Pay(BaseTool):\n  name: str = 'pay'\n  def _run(self): ...\n  def run(self): ...",
        {"pay": ["app:Pay._run"]},
    ),
    ("class Kit:\n  def __init__(self): init(tools=[self.pay])\n  def pay(self): ...", {"pay": ["app:Kit.pay"]}),
    (REFUND + "def v2(): ...\ndef loop(text, tools): ...\nloop('', {'refund': v2})", {"refund": ["app:v2"]}),
    (REFUND + "S = {'name': 'pay', 'parameters': {}}\nRUN = {'pay': refund}", {"pay": ["app:refund"]}),
    (
        {
            "src/shop/__init__.py": "",
            "src/shop/tools/__init__.py": "from .money import *",
            "src/shop/tools/money.py": REFUND,
            "src/shop/agent.py": "from . import tools as t\nimport shop.tools.money\n"
            "TOOLS = {'a': t.refund, 'b': shop.tools.money.refund}",
        },
        {"a": ["shop.tools.money:refund"], "b": ["shop.tools.money:refund"]},
    ),
    ("def to_json(): ...\nFORMATS = {'json': to_json}\nif kind == 'json': to_json()", {}),
    ("class Planner(Agent):\n  name = 'planner'\n  def run(self): ...", {}),
    ("@server.call_tool()\ndef call(name): ...\n@wrap_tool_call\ndef log(call): ...", {}),
    ("@tool(name=prefix + 'x')\n" + REFUND + "Agent(tools=[refund])", {}),
    (REFUND + "def build(refund): return Agent(tools=[refund])", {}),
    ("def get_tools(): ...\nAgent(tools=get_tools)", {}),
    ("a = b\nb = a\ntools = [a, *tools]\nfrom app import *", {}),
    (REFUND + "text = text.replace(text)\ntools = tools + [refund]\n" * 40, {"refund": ["app:refund"]}),
    ("def broken(:", {}),
]


@pytest.mark.parametrize(("files", "expected"), DECLARED)
def test_only_evident_tools_are_listed(tmp_path, files, expected):
    root = project(tmp_path, files)
    assert tool_definitions(source_files(root), root) == expected


TOOL_CLASS = "class PayTool:\n  name = 'Refund'\n  def _run(self, order): ...\n  async def _arun(self, order): "
PROPOSED = [
    (REFUND, "app:refund"),
    ("@tool('Refund')\ndef pay(order): ...", "app:pay"),
    (REFUND + "def v2(order): ...\nRUN = {'refund': v2}", "app:v2"),
    (REFUND + "def refund_v2(order): ...\nif name == 'refund': log(refund_v2(args['order']))", "app:refund_v2"),
    ({"a.py": REFUND, "b.py": "def refund(amount): ..."}, "a:refund"),
    ({"a.py": REFUND, "b.py": "def refund(order):\n  'Pays an order back.'"}, "b:refund"),
    ("def pay(order):\n  'Pays an order back.'", "app:pay"),
    (TOOL_CLASS + "return self._run(order)", "app:PayTool._run"),
    (TOOL_CLASS + "await bank.pay(order)", None),
    ({"a.py": REFUND, "b.py": REFUND}, None),
    ("def refund(amount): ...", None),
    ("@tool('old_refund')\n" + REFUND, None),
    (REFUND + "Tool(name='refund', func=stripe.refund)", None),
]


@pytest.mark.parametrize(("files", "expected"), PROPOSED)
def test_a_function_is_proposed_only_if_just_one_fits(tmp_path, files, expected):
    assert propose(project(tmp_path, files), "refund", "Pays an order back.", ["order"]) == expected


def test_environments_tests_and_what_is_hidden_or_ignored_are_not_searched(tmp_path):
    others = ["env/lib/a.py", "env/pyvenv.cfg", ".cache/a.py", "tests/a.py", "test_a.py", "old/a.py", "scratch.py"]
    root = project(tmp_path, dict.fromkeys(["app.py", *others], REFUND) | {".gitignore": "old/\nscratch.py\n"})
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    assert source_files(root) == [str(tmp_path / "app.py")]
