import pytest

from studio.features.instruction_audit.splitting import spans_of, without

LONG = (
    "Look the order up before you refund it, e.g. with find_order. "
    "Never refund more than 99.50 dollars! Say why, in plain words."
)
WRAPPED = "Greet the user by name, and then ask them what they would\nlike to do today."
TEXT = f"""\
# Shop

<rules>
1. Be brief.
- {LONG}
</rules>

Tone
----
{WRAPPED}
**Examples**
```
# not a heading
```
"""


def test_headings_and_blank_lines_are_left_alone_and_long_paragraphs_are_split():
    assert [span.text for span in spans_of(TEXT)] == [
        "Be brief.",
        "Look the order up before you refund it, e.g. with find_order.",
        "Never refund more than 99.50 dollars!",
        "Say why, in plain words.",
        WRAPPED.replace("\n", " "),
        "``` # not a heading ```",
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("left_out", "removed"),
    [
        ([0], "1. Be brief.\n"),
        ([2], "Never refund more than 99.50 dollars! "),
        ([3], " Say why, in plain words."),
        ([1, 2, 3], f"- {LONG}\n"),
        ([4], f"{WRAPPED}\n"),
    ],
)
def test_a_line_is_left_out_as_a_user_would_delete_it(left_out, removed, newline):
    text = TEXT.replace("\n", newline)
    texts = {spans_of(text)[index].text for index in left_out}
    assert without(text, texts) == TEXT.replace(removed, "").replace("\n", newline)


def test_a_text_inside_a_longer_line_stays():
    assert without("Be brief.\nIf asked: Be brief.\nBe brief.", {"Be brief."}) == "If asked: Be brief.\n"
