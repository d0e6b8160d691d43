"""An import checks its own work, and names what a log lacks or hides."""

import pytest

from tests.support.logs import chat_call, json_lines, only, outline, read, said

HI = said("user", "Hi")
HELLO = said("assistant", "Hello")


def called(name, result="ok", id="a", **args):
    return [said("assistant", None, tool_calls=[chat_call(name, args, id)]), said("tool", result, tool_call_id=id)]


def notes(log):
    return " ".join(note.message for note in only(log).notes)


def imported(project, **logs):
    project.write("log.jsonl", json_lines(*({"id": id, "messages": messages} for id, messages in logs.items())))
    done = project.cli("import", "log.jsonl", "--suite", "suites/t")
    return done, {path.stem: path.read_text() for path in project.root.glob("suites/t/fixtures/*")}


def test_a_conversation_that_contradicts_an_earlier_one_is_skipped(project):
    done, fixtures = imported(
        project,
        refunds=[HI, *called("get_order", "paid"), *called("refund", order=7), HELLO],
        declines=[HI, *called("get_order", "paid"), HELLO],
        refunds_another=[HI, *called("refund", order=8), HELLO],
        looks_less=[HI, *called("refund", order=7), HELLO],
        asks_otherwise=[said("user", "Hey"), *called("get_order", "paid"), HELLO],
        has_a_reason=[said("user", "Hey"), *called("get_order", "lost"), *called("refund", order=7), HELLO],
    )
    assert set(fixtures) == {"refunds", "looks_less", "asks_otherwise", "has_a_reason"}
    assert done.exit_code == 2
    assert done.stderr.count("contradicts the one on line 1") == 2


def test_keys_are_masked(project):
    own = "own-9f8e7d6c5b4a3928"
    other = "sk-proj-" + "a1B2" * 10
    project.write(".env", f"OPENAI_API_KEY={own}\n")
    done, fixtures = imported(project, a=[HI, *called("get_env", f"{own}\n{other} task-{'a1' * 20}"), HELLO])
    assert own not in fixtures["a"]
    assert other not in fixtures["a"]
    assert "task-a1a1" in fixtures["a"]
    assert "API key in 2 places" in done.stdout


def test_snapshots_of_one_history_are_one_conversation():
    history = [HI, *called("find"), HELLO, HI, HELLO]
    transcript = only(json_lines(*({"messages": history[:length]} for length in (2, 4, 6))))
    assert len(transcript.turns) == 2
    assert [note.line for note in transcript.notes] == [1, 2]


def test_what_a_record_holds_beside_its_messages_is_named():
    log = {"messages": [HI, *called("find"), HELLO], "more": [said("user", "Undo"), *called("undo", id="u1")]}
    assert "left out a user message" in notes(log)
    assert "left out a call of `undo`" in notes(log)


def test_a_call_that_a_later_reply_hides_refuses_the_conversation():
    hiding = said("assistant", "Done", metadata={"tool_calls": [{"name": "refund"}]})
    (problem,) = read([HI, *called("find"), HELLO, HI, hiding])
    assert "`refund`" in problem.message


def test_a_question_beside_the_history_is_its_last_turn():
    log = {"chat_history": [HI, HELLO], "input": "More", "output": "Sure"}
    assert outline(only(log)) == [("Hi", ["Hello"]), ("More", ["Sure"])]


def test_calls_in_the_words_of_a_react_agent_are_refused():
    (problem,) = read([HI, said("assistant", "Thought: Hm\nAction: find\nAction Input: 7"), HI, HELLO])
    assert "printed text" in problem.message


@pytest.mark.parametrize("mask", ["[REDACTED]", "__REDACTED__", "<masked>", "[Scrubbed due to 'auth']", "******"])
def test_a_mask_never_becomes_a_question_or_a_required_value(mask):
    for log in ([said("user", mask), HELLO], [HI, *called("refund", order=mask), HELLO], [HI, said("assistant", mask)]):
        (problem,) = read(log)
        assert mask in problem.message
    assert mask in notes([said("user", f"Write to {mask}"), *called("send", to=mask), HELLO])


def test_calls_without_results_are_named_unless_the_log_ends_on_them():
    turn = {"query": "Hi", "reference": "Hello", "expected_tool_use": [{"tool_name": "find"}, {"tool_name": "cancel"}]}
    assert "no result for 2 calls" in notes([turn])
    assert notes([HI, called("find")[0]]) == ""


def test_a_tree_gives_its_main_line_and_each_sub_agent():
    def line(uuid, parent, message, **fields):
        return {"uuid": uuid, "parentUuid": parent, "message": message, **fields}

    first_call, first_result = called("find", "A")
    second_call, second_result = called("task", "B", id="b")
    log = json_lines(
        {"type": "summary", "summary": "A greeting"},
        line("1", None, HI),
        line("2", "1", first_call),
        line("3", "2", second_call),
        line("4", None, said("user", "Look"), isSidechain=True),
        line("5", "4", HELLO, isSidechain=True),
        line("6", "2", first_result),
        line("7", "3", second_result),
        line("8", "7", HELLO),
        line("9", "8", said("user", "Typo")),
        line("10", "8", said("user", "More")),
        line("11", "10", HELLO),
    )
    main, side = read(log)
    assert outline(main) == [("Hi", [[("find", {}, "A"), ("task", {}, "B")], "Hello"]), ("More", ["Hello"])]
    assert [note.line for note in main.notes] == [10]
    assert outline(side) == [("Look", ["Hello"])]
