"""Which exceptions of an environment go to the model, and which to the user."""

REFUSALS = [
    'raise TypeError("no such order")',
    'assert args["id"] == "A1"',
    'ORDERS[args["id"]]',
    'ORDERS["order:" + args["id"].lower()]',
    'args["note"]',
    'int(args["id"])',
    'next(order for order in ORDERS if order == args["id"])',
    'open(args["id"] + ".json")',
    "(lambda id, note: 0)(**args)",
]
BUGS = [
    "CANCELLED",
    "ORDERS.pop_all()",
    "None + 1",
    "import not_installed",
    "raise NotImplementedError",
    "1 / 0",
    'ORDERS["A1"]["staus"]',
    'args["order_id"]',
    "{}[name]",
    "first, second = [1]",
    'open("orders.json")',
    "(lambda order_id: 0)(**args)",
    "(lambda id, note: 0)(args)",
    'sqlite3.connect(":memory:").execute("select * from orders")',
]
WORLD = """\
import sqlite3
ORDERS = {"A1": {"status": "open"}}
class Shop:
    def __init__(self, number): self.call = globals()[f"call_{number}"]
    def state(self): return ORDERS
"""


def test_a_refusal_is_the_tools_error_and_a_bug_is_an_error_at_its_line(project):
    bodies = [*REFUSALS, *BUGS, "(lambda id: 0)(**args)"]
    functions = [f"def call_{number}(name, args): {body}\n" for number, body in enumerate(bodies)]
    project.write("world.py", WORLD + "".join(functions))
    project.suite(agent={"tools": {"cancel": {"inputSchema": {"properties": {"id": {}, "note": {}}}}, "loose": {}}})
    for number, body in enumerate(bodies):
        made = {"name": "cancel", "args": {"id": "B2"}}
        if body not in REFUSALS + BUGS:
            made = {"name": "loose", "args": {"id": "B2", "invented": 1}}
        fixture = {
            "input": "Go",
            "environment": {"factory": "world:Shop", "args": {"number": number}},
            "script": [{"toolCalls": [made]}, {"text": "Done."}],
            "gates": [{"state": {"A1.status": "open"}}],
        }
        project.fixture(fixture, f"f{number:02}")
    for line, (body, result) in enumerate(zip(bodies, project.run()["fixtures"], strict=True), 6):
        if body in BUGS:
            assert [(error["file"], error["line"]) for error in result["errors"]] == [("world.py", line)], body
        else:
            assert result["verdict"] == "passed", (body, result["errors"])
            assert result["turns"][0]["toolCalls"][0]["error"], body
