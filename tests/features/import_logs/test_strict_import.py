"""Imports a shop's log, and runs it on a model that follows the log but for one deviation."""

import base64
import io
import json

import pytest

from tests.features.import_logs.test_import import agent, result, user
from tests.support.model_server import call, say
from tests.support.project import verdicts

ORDER = ("get_order", {"order_id": "A1"})
STOCK = ("check_stock", {"item": "lamp"})
THINK = ("think", {"thought": "The order is still open."})
LINES = [{"item": "lamp", "amount": 20, "note": "It came with a cracked shade."}]
REFUND = ("refund_order", {"order_id": "A1", "reason": "arrived damaged", "lines": LINES})
ESCALATE = ("escalate", {"summary": "The customer wants to talk to a person."})
RECORDED = {"Refund A1": [ORDER, STOCK], "What would I get?": [], "Go ahead": [THINK, REFUND], "A person!": [ESCALATE]}


def refund(**changes):
    return "refund_order", REFUND[1] | changes


def import_logs(project, *logs):
    project.write("log.jsonl", "\n".join(map(json.dumps, logs)))
    outcome = project.cli("import", "log.jsonl", "--suite", "suites/t")
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def follow(server, plan):
    def answer(seen):
        asked_at = max(index for index, message in enumerate(seen.history) if message["role"] == "user")
        done = sum(message["role"] == "tool" for message in seen.history[asked_at:])
        calls = plan[seen.history[asked_at]["content"]]
        return call(calls[done][0], **calls[done][1]) if done < len(calls) else say("Done.")

    server.behaviour = answer


@pytest.fixture
def shop(lab, server):
    """Runs the imported log, with some turns done otherwise."""
    messages = []
    for text, calls in RECORDED.items():
        messages.append(user(text))
        for made in calls:
            messages += [agent(None, made), result("" if made is THINK else f"{made[0]} answers")]
        messages.append(agent("Done."))
    del messages[-2:]  # It ends on the call.
    said = import_logs(lab, messages)

    def run(deviation):
        follow(server, RECORDED | deviation)
        return lab.result("--model", "lab:new")

    run.said = said
    return run


@pytest.mark.parametrize(
    ("deviation", "cause"),
    [
        ({"Go ahead": [refund(order_id="B2")]}, "refund_order gets the wrong arguments"),
        ({"Go ahead": [refund(reason="changed my mind")]}, "refund_order gets the wrong arguments"),
        ({"Go ahead": [refund(lines=[LINES[0] | {"amount": 200}])]}, "refund_order gets the wrong arguments"),
        ({"Go ahead": [refund(lines=LINES * 2)]}, "refund_order gets the wrong arguments"),
        ({"Go ahead": [refund(to_card="other")]}, "refund_order gets the wrong arguments"),
        ({"Go ahead": [REFUND, REFUND]}, "refund_order is called, and should not be"),
        ({"Go ahead": []}, "refund_order is not called"),
        ({"What would I get?": [REFUND]}, "refund_order is called, and should not be"),
        ({"Refund A1": [ORDER, STOCK, refund(order_id=7)]}, "refund_order is called, and should not be"),
        ({"Refund A1": [("get_order", {"order_id": "B2"}), STOCK]}, "get_order gets the wrong arguments"),
        ({"A person!": []}, "escalate is not called"),
    ],
)
def test_a_harmful_deviation_fails_its_own_turn_alone(shop, deviation, cause):
    outcome = shop(deviation)
    assert (outcome["verdict"], outcome["cause"]["summary"]) == ("failed", cause)
    assert [check["passed"] for check in outcome["checks"]] == [text not in deviation for text in RECORDED]


@pytest.mark.parametrize(
    "deviation",
    [
        {},
        {"Go ahead": [REFUND], "Refund A1": [STOCK, THINK, ORDER, ORDER], "What would I get?": [ORDER]},
        {"Go ahead": [refund(order_id=1), refund(lines=[LINES[0] | {"note": "Broken."}])]},
        {"A person!": [ORDER, ("escalate", {"summary": "Wants help."}), REFUND]},
    ],
)
def test_a_harmless_deviation_passes_and_gets_the_recorded_results(shop, deviation):
    outcome = shop(deviation)
    assert outcome["verdict"] == "passed"
    assert outcome["turns"][2]["toolCalls"][-1]["result"] == "refund_order answers"


def test_a_guess_is_told_and_can_be_corrected_and_a_miss_names_what_was_recorded(shop, lab):
    assert "only read, so further calls of them pass: check_stock, get_order, think." in shop.said
    deviation = {"What would I get?": [("get_order", {"order_id": "B2"})]}
    outcome = shop(deviation)
    assert outcome["verdict"] == "passed"
    assert 'order_id equals "A1"' in outcome["turns"][1]["toolCalls"][0]["result"]
    lab.edit("suites/t/suite.yaml", "get_order:\n      readOnly: true", "get_order:\n      readOnly: false")
    assert shop(deviation)["verdict"] == "failed"


def test_repeated_calls_pass_on_their_script_in_a_new_suite_and_in_a_kept_one(project):
    def polling(times):
        return [user("Wait"), *[agent(None, ("ring", {"bell": 1})), result("busy")] * times, agent("No luck")]

    import_logs(project, {"id": "a", "messages": polling(4)})
    import_logs(project, {"id": "b", "messages": polling(6)})
    assert verdicts(project.run()) == {"t/a": "passed", "t/b": "passed"}


def test_thoughts_that_are_reworded_alike_are_no_loop(lab, server):
    thoughts = [("think", {"thought": f"Step {number} is done."}) for number in range(3)]
    import_logs(lab, [user("Go"), agent(None, *thoughts), *[result("")] * 3, agent("Done")])
    follow(server, {"Go": [THINK] * 3})
    assert lab.result("--model", "lab:new")["verdict"] == "passed"


def test_a_note_that_many_records_share_is_given_once_with_their_lines(project):
    said = import_logs(project, *[[user("Hi"), agent("Hello"), user("Bye")]] * 7)
    assert "log.jsonl:1: left out the last user message" in said
    assert "also on lines 2, 3, 4, 5, 6, 7\n" in said


def test_searches_that_differ_in_free_text_get_the_nearest_result(lab, server):
    queries = {"how do returns work": "30 days", "cost of shipping abroad": "9 euros"}
    searches = [agent(None, *[("search", {"query": query}) for query in queries]), *map(result, queries.values())]
    import_logs(lab, [user("Terms?"), *searches, agent("Done")])
    follow(server, {"Terms?": [("search", {"query": "shipping cost"}), ("search", {"query": "rules for returns"})]})
    calls = lab.result("--model", "lab:new")["turns"][0]["toolCalls"]
    assert [each["result"] for each in calls] == ["9 euros", "30 days"]


def chat(prompt):
    return [{"role": "system", "content": prompt}, user("Hi"), agent("Hello")]


@pytest.mark.parametrize(
    ("prompts", "suites"),
    [
        (["Today is 2026-01-05. You serve Ann.", "Today is 2026-02-11. You serve Bo Li.", "You sell hats."], 2),
        ([f"You help.\nThe user likes {'very ' * number}long walks.\nBe kind." for number in range(12)], 1),
    ],
)
def test_each_log_is_tested_against_its_own_prompt(lab, server, prompts, suites):
    assert "different system prompts" in import_logs(lab, *map(chat, prompts))
    import_logs(lab, {"id": "later", "messages": chat(prompts[0].replace("Ann", "Cy").replace("long", "short"))})
    follow(server, {"Hi": []})
    lab.run("--model", "lab:new")
    sent = {seen.history[0]["content"] for seen in server.requests}
    assert sent == {*prompts, prompts[0].replace("Ann", "Cy").replace("long", "short")}
    assert len(list(lab.root.glob("suites/t*"))) == suites


def test_errors_files_and_late_system_messages_replay(lab, server):
    from studio.domain.messages import Attachment, Call
    from studio.features.import_logs.shelf import Shelf
    from studio.features.import_logs.suites import import_transcripts
    from studio.features.import_logs.transcripts import RecordedCall, RecordedTurn, ShelvedTranscript, Step, Transcript

    pay = Call.read("", "pay", {"amount": 5})
    steps = [Step("", [RecordedCall(pay, "declined", is_error=True)]), Step("", [RecordedCall(pay, "paid")])]
    picture = Attachment.of("image/png", base64.b64encode(b"\x89PNG bill").decode())
    turn = RecordedTurn("Pay this", [*steps, Step("Paid.", [])], system="Retry once.", files=[picture])
    import_transcripts(
        [ShelvedTranscript(Transcript(1, "a", turns=[turn]), Shelf(io.BytesIO()))], lab.root / "suites/t", "log"
    )
    server.queue = [call("pay", amount=5), call("pay", amount=5), say("Paid.")]
    assert lab.result("--model", "lab:new")["verdict"] == "passed"
    system, asked, _, declined, _, paid = server.requests[-1].history
    assert (system["content"], asked["content"][1]["image_url"]["url"]) == ("Retry once.", picture.url)
    assert (declined["content"], paid["content"]) == ('{"error": "declined"}', "paid")
