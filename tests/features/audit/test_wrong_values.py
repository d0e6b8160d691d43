import pytest

from studio.domain.events import Turn
from studio.domain.schemas import Schema
from studio.features.audit.wrong_values import KnownNumbers, replace_number, wrong_arguments, wrong_number


@pytest.mark.parametrize(
    ("declared", "right", "wrong"),
    [
        ({"type": "integer", "maximum": 3}, 3, [2]),
        ({"type": "boolean"}, False, [True]),
        ({"type": "string"}, "2024-02-29", ["2024-03-01"]),
        ({"type": "string", "pattern": "^[A-Z]{3}$"}, "JFZ", ["KGA"]),
        ({"anyOf": [{"type": "null"}, {"enum": ["a", "b"]}]}, "a", ["b"]),
        ({"const": "only"}, "only", []),
        ({"type": "string"}, "The customer would like a word with someone.", []),
        ({"type": "array"}, [{"seat": "4A"}, {"seat": "9C"}], [[{"seat": "4A"}, {"seat": "8C"}]]),
    ],
)
def test_a_wrong_argument_fits_the_schema(declared, right, wrong):
    schema = Schema({"type": "object", "properties": {"x": declared}})
    assert [change.args["x"] for change in wrong_arguments({"x": right}, schema)] == wrong


def test_only_numbers_that_the_agent_was_told_are_corrupted():
    numbers = KnownNumbers()
    numbers.learn(Turn(0, "Send 1200 for 1 seat at 09:30 on HAT55.", 0, 0))
    answer = "1. $1,200.00 is due by 09:30, or 1200 in 7 days, for HAT55."
    assert numbers.quoted_in(answer) == ["1,200.00", "09:30"]
    assert replace_number(answer, "1,200.00", wrong_number("1,200.00")).count("2,200.00") == 2
