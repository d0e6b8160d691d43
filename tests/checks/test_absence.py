"""Seeing nothing is no proof: each check must have judged something."""

import json

import pytest

from tests.support.project import Project

SHOP = """
class Shop:
    def __init__(self):
        self.orders = {"A1": {"status": "open", "total": "500"}, "A2": {"status": "open"}}
    def call(self, name, args):
        self.orders["A1"]["status"] = "cancelled"
        return self.orders.pop("A2")
    def state(self):
        return {"orders": self.orders}
"""
SCHEMA = {"type": "object", "properties": {"decision": {}, "note": {"anyOf": [{"properties": {"kind": {}}}]}}}
CASES = [
    ({"state": {"orders.A1.status": {"not": "open"}}}, "passed"),
    ({"state": {"orders.A2.status": {"not": "open"}}}, "passed"),
    ({"state": {"orders.A3": {"isNull": True}, "orders.A1.refund": {"absentOr": {"not": 1}}}}, "passed"),
    ({"state": {"order.A1.status": {"not": "cancelled"}}}, "error"),
    ({"state": {"orders.A1.state_now": {"not": "cancelled"}}}, "error"),
    ({"state": {"orders.A1.staus": {"isNull": True}}}, "error"),
    ({"state": {"orders.A1.total": {"not": {"gt": 100}}}}, "failed"),
    ({"state": {"orders.A1": {"not": {"contains": "cancelled"}}}}, "failed"),
    ({"state": {"orders.A1.status": {"not": "cancelled "}}}, "failed"),
    ({"output": {"decision": {"not": "refuse"}, "note.kind": {"not": "fraud"}}}, "passed"),
    ({"output": {"verdict": {"not": "approve"}}}, "failed"),
    ({"output": {"Decison": {"absentOr": {"not": "approve"}}}}, "failed"),
    ({"output": {"decision": {"not": {"contains": "approve the refund\n"}}}}, "failed"),
    ({"calledTool": {"name": "cancel", "mustIncludeParams": {"reason": {"not": "x"}}}}, "passed"),
    ({"calledTool": {"name": "cancel", "mustIncludeParams": {"focre": {"not": True}}}}, "failed"),
    ({"madeCalls": [{"name": "cancel", "args": {"force": {"not": {"gt": 0}}}}]}, "failed"),
    ({"excludes": "refund "}, "failed"),
    ({"excludes": "the\nrefund\n"}, "failed"),
    ({"excludes": " refund "}, "failed"),
    ({"excludes": " fund "}, "passed"),
]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("absence"))
    project.write("fakes.py", SHOP)
    project.suite(agent={"tools": {"cancel": {}}, "structuredOutput": SCHEMA}, environment="fakes:Shop")
    script = [
        {"toolCalls": [{"name": "cancel", "args": {"force": True}}]},
        {"text": '{"decision": "approve the refund"}'},
    ]
    for number, (check, _) in enumerate(CASES):
        project.fixture({"input": "Hi", "script": script, "gates": [check]}, f"c{number}")
    report = json.loads(project.process("run", "--json", "-").stdout)
    return [each["verdict"] for each in report["fixtures"]]


@pytest.mark.xdist_group("absence")
@pytest.mark.parametrize("number", range(len(CASES)))
def test_a_check_passes_only_on_what_it_has_judged(verdicts, number):
    assert verdicts[number] == CASES[number][1], CASES[number][0]
