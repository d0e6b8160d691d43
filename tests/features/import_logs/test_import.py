import json

import pytest

from studio.domain.values import as_text
from tests.support.model_server import tool_call
from tests.support.project import verdicts


def user(text):
    return {"role": "user", "content": text}


def agent(text, *calls):
    made = [tool_call(name, json.dumps(args), "reused") for name, args in calls]
    return {"role": "assistant", "content": text, **({"tool_calls": made} if made else {})}


def result(text):
    return {"role": "tool", "tool_call_id": "reused", "content": text}


SYSTEM = {"role": "system", "content": "You sell tickets.\n"}
RESULTS = [
    '{"seats": 3}',
    "Error: no such flight",
    '{"seats":2}',
    "",
    "1.10",
    '{"patterns": [], "default": 1}',
    "two \nlines\n",
]
MESSAGES = [
    SYSTEM,
    user("NO"),
    agent(None, ("find", {"to": "Oslo"}), ("find", {"to": "Oslo", "when": {"day": 1}})),
    *map(result, RESULTS[:2]),
    agent("Checking again.", ("find", {"to": "Oslo"})),
    result(RESULTS[2]),
    agent("Two seats: ${yes}"),
    user("Book: both\n\n  please "),
    agent(None, *(("book", {"seat": seat}) for seat in (1, None, "01", [2]))),
    *map(result, RESULTS[3:]),
]
CHAT = [user("Hi"), agent("Hello"), user("Bye")]


def test_every_result_comes_back_as_recorded_to_a_script_and_to_a_model(lab, server):
    lab.write("log.jsonl", json.dumps({"id": "trip/1", "messages": MESSAGES}).encode())
    assert lab.cli("import", "log.jsonl", "--suite", "suites/t").exit_code == 0
    scripted = lab.result()
    assert (scripted["id"], scripted["verdict"]) == ("t/trip-1", "passed")
    assert [(turn["input"], turn["output"]) for turn in scripted["turns"]] == [
        ("NO", "Two seats: ${yes}"),
        ("Book: both\n\n  please ", ""),
    ]

    def replay(seen):
        return {"message": MESSAGES[len(seen.history)]}

    server.behaviour = replay
    outcome = lab.result("--model", "lab:new")
    assert outcome["verdict"] == "passed"
    history = max((seen.history for seen in server.requests), key=len)
    assert history[0] == SYSTEM
    assert [item["content"] for item in history if item["role"] == "tool"] == RESULTS[:3]
    assert [as_text(each["result"]) for each in outcome["turns"][1]["toolCalls"]] == RESULTS[3:]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(CHAT, indent=2), 1),
        (json.dumps({"messages": CHAT}), 1),
        ("\n".join(map(json.dumps, CHAT)), 1),
        (json.dumps([user("Hi"), agent(None, ("a", {})), agent(None, ("b", {})), result("1"), result("2")]), 1),
        (json.dumps([CHAT, {"id": 7, "messages": CHAT}, {"id": 7, "messages": CHAT}], indent=1), 3),
        ("\ufeff" + "\r\n\r\n".join([json.dumps(CHAT)] * 2), 2),
    ],
)
def test_each_layout_imports_and_drops_an_unanswered_last_message(project, text, count):
    project.write("log.json", text.encode())
    assert project.cli("import", "log.json", "--suite", "suites/t").exit_code == 0
    assert [(each["verdict"], len(each["turns"])) for each in project.run()["fixtures"]] == [("passed", 1)] * count


def test_a_long_turn_gets_its_steps_and_recorded_tools_are_kept(project):
    steps = [message for number in range(12) for message in (agent(None, ("find", {"n": number})), result("ok"))]
    tool = {
        "name": "find",
        "description": "Finds.",
        "parameters": {"type": "object", "properties": {"n": {"minimum": 0}}},
    }
    project.write(
        "log.json",
        json.dumps(
            {"messages": [user("Go"), *steps, agent("Done")], "tools": [{"type": "function", "function": tool}]}
        ),
    )
    project.cli("import", "log.json", "--suite", "suites/t")
    assert project.result()["verdict"] == "passed"
    assert "{minimum: 0}" in (project.root / "suites/t/suite.yaml").read_text()


def test_bad_records_are_named_by_line_and_nothing_is_overwritten(project):
    good = json.dumps({"id": "../../good", "messages": CHAT})
    project.write("log.jsonl", "\n".join(['{"messages": [', good, json.dumps([user("a"), result("b")]), "7"]))
    outcome = project.cli("import", "log.jsonl", "--suite", "suites/t")
    assert [line.split(" ")[0] for line in outcome.stderr.splitlines()] == [
        "log.jsonl:1:",
        "log.jsonl:3:",
        "log.jsonl:4:",
    ]
    assert verdicts(project.run()) == {"t/good": "passed"}
    paths = [
        project.write(f"suites/t/{name}", "# mine\n" + (project.root / "suites/t" / name).read_text())
        for name in ("suite.yaml", "fixtures/good.yaml")
    ]
    assert "exists already" in project.cli("import", "log.jsonl", "--suite", "suites/t").stderr
    assert all(path.read_text().startswith("# mine") for path in paths)
