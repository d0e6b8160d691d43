import pytest

from studio.domain.schemas import Schema
from studio.editing.free_text import FreeText


@pytest.mark.parametrize(
    ("name", "value", "is_free"),
    [
        ("summary", "User wants a refund for A1.", True),
        ("summary", "用户想要退还这个订单的款项", True),
        ("query", "refund policy", True),
        ("anything", "please tell them that we are all very sorry about this", True),
        ("query", "Ann Lee", False),
        ("query", "select name from users where id = 1", False),
        ("reason", "no longer needed", False),
        ("message", "ORD-1234", False),
        ("shipping_address", "flat 2, the old mill by the river, near the church in town", False),
        ("expression", "152 + 103", False),
        ("departure", "next friday at noon", False),
    ],
)
def test_free_text_is_told_from_values(name, value, is_free):
    free_text = FreeText([{name: value}], None)
    assert free_text.is_at((name,), value) == is_free


def test_a_choice_is_no_free_text_however_it_reads():
    args = {"comment": "left at the door"}
    schema = Schema({"properties": {"comment": {"anyOf": [{"enum": ["left at the door"]}, {"type": "null"}]}}})
    assert FreeText([args], None).places
    assert not FreeText([args], schema).places
    assert not FreeText([args] * 3, None).places
