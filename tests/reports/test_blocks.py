import pytest

from studio.reports.blocks import CodeBlock, Heading, Item, Own, Paragraph, TableBlock, as_lines, as_markdown
from studio.reports.handoff import baseline_name

OUTSIDE = "`<img src=x>` @team | \x1b[2J\n# big"
SPAN = "`` `<img src=x>` @team | ␛[2J # big ``"


@pytest.mark.parametrize(
    ("block", "markdown"),
    [
        (Heading(OUTSIDE), f"### {SPAN}"),
        (Paragraph([Own("<1 h: "), OUTSIDE]), f"&lt;1 h: {SPAN}"),
        (Item(OUTSIDE), f"- {SPAN}"),
        (CodeBlock(["```", OUTSIDE], "text"), "````text\n```\n`<img src=x>` @team | ␛[2J # big\n````"),
        (TableBlock(["name"], [[OUTSIDE]]), "| Name |\n|---|\n| " + SPAN.replace("|", "\\|") + " |"),
    ],
)
def test_outside_text_stays_text(block, markdown):
    assert as_markdown([block]) == markdown + "\n"
    shown = "".join(line for line, _ in as_lines([block]))
    assert "␛[2J" in shown
    assert "\x1b" not in shown


def test_a_list_is_kept_together():
    report = [Heading(Own("Title"), "red"), Item(Own("one\nmore")), Item(Own("two")), Paragraph(Own("End"))]
    assert list(as_lines(report)) == [("Title", "red"), ("    one\n    more", None), ("    two", None), ("End", None)]
    assert as_markdown(report) == "### Title\n\n- one\nmore\n- two\n\nEnd\n"


@pytest.mark.parametrize(("name", "shown"), [("git:HEAD", "git:HEAD"), ("git:@team/<b>", "` git:@team/<b> `")])
def test_the_name_of_a_baseline_is_prose_only_if_it_is_plain(name, shown):
    assert as_markdown([Paragraph(baseline_name(name))]) == shown + "\n"
