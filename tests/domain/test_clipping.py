from pydantic import TypeAdapter

from studio.domain.conditions import Conditions, explain_misses
from studio.domain.values import from_difference, gist, glance


def test_an_object_keeps_its_values():
    assert gist({"reservation_id": "NQNU5R"}, 40) == '{"reservation_id": "NQNU5R"}'
    assert glance({"reservation_id": "NQNU5R"}, 12, []) == '{…"NQNU5R"}'
    assert gist({"note": "long " * 50, "id": "NQNU5R"}).endswith('…", "id": "NQNU5R"}')
    assert glance({"reservation_id": "NQNU5R", "bags": 2}, 25, ["bags"]) == '{…bags: 2, "NQNU5R"}'


def test_texts_start_near_their_difference():
    expected, got = from_difference("same " * 50 + "snow", "SAME " * 50 + "hail", 80, ignore_case=True)
    assert (expected, got) == ("…same same same same snow", "…SAME SAME SAME SAME hail")
    assert from_difference("a snow", "a hail", 80) == ("a snow", "a hail")


def test_a_reason_names_the_place_where_long_values_differ():
    flights = [{"number": f"HAT{number}", "date": "2024-05-17"} for number in range(4)]
    conditions = TypeAdapter(Conditions).validate_python({"flights": flights})
    moved = [*flights[:3], {"number": "HAT3", "date": "2024-05-18"}]
    reason = explain_misses(conditions, {"flights": moved})
    assert reason == 'expected flights.3.date equals "2024-05-17", got "2024-05-18"'
    assert explain_misses(conditions, {"flights": [*flights, 5]}) == "expected flights.4 absent, got 5"


def test_arguments_that_do_not_fit_a_report_keep_their_keys():
    args = {f"name{number}": "a value" for number in range(9)}
    assert gist(args, 50) == '{"name0": "a value", "name1": "a value", …}'
