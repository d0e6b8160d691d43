import pytest

from studio.domain.problems import StudioError
from studio.editing.yaml_edits import rewrite
from tests.support.properties import data_of


def test_an_edit_that_would_reach_through_an_anchor_is_refused():
    text = "first: &shared {sky: sun}\nsecond: *shared\n"
    with pytest.raises(StudioError, match="through an anchor"):
        rewrite(text, {"first": {"sky": "snow"}, "second": {"sky": "sun"}}, "a.yaml")


def test_a_file_without_an_anchor_is_not_refused_for_one():
    with pytest.raises(StudioError, match="how it is laid out"):
        rewrite("a: [b: 1]\n", {"a": [{"b": 1, "c": 2}]}, "a.yaml")


@pytest.mark.parametrize(
    ("text", "data", "edited"),
    [
        ("a:\n  - x # 1\n  - y # 2\n  - z # 3\n", {"a": ["y", "z"]}, "a:\n  - y # 2\n  - z # 3\n"),
        ("a:\n  - x # 1\n  # 2\n  - z\n", {"a": ["v", "w", "z"]}, "a:\n  - v # 1\n  - w\n  # 2\n  - z\n"),
        ("a:\n- x # 1\n", {"a": ["w", "x"]}, "a:\n- w\n- x # 1\n"),
        ("a:\n  - x # 1\n", {"a": [{"k": "v"}]}, "a:\n  - k: v # 1\n"),
        ("a: ['x', 'y', 'z'] # 1\n", {"a": ["y"]}, "a: ['y'] # 1\n"),
        ("# 0\na: 1\nb: 2 # 2\n", {"b": 2}, "# 0\nb: 2 # 2\n"),
        ("# 0\nb: 2 # 2\n", {"a": 1, "b": 2}, "# 0\na: 1\nb: 2 # 2\n"),
        ("a:\n  - b: 1\n    c: '2' # 2\n", {"a": [{"c": "2"}]}, "a:\n  - c: '2' # 2\n"),
        ("{a: 1, b: '2', c: 3}\n", {"b": "2"}, "{b: '2'}\n"),
    ],
)
def test_neighbours_of_what_comes_or_goes_stay_as_they_are_written(text, data, edited):
    assert rewrite(text, data, "a.yaml") == edited


COMMENTED = "gates:\n  - # well-known city - or not\n    calledTool: a\n  - # so-so\n    includes: b\n"
FIRST = {"calledTool": "a"}
SECOND = {"includes": "b"}


@pytest.mark.parametrize(
    ("gates", "edited"),
    [
        ([FIRST, SECOND, "noLoops"], COMMENTED + "  - noLoops\n"),
        (["noLoops", FIRST, SECOND], COMMENTED.replace("gates:\n", "gates:\n  - noLoops\n")),
        ([FIRST, "noLoops", SECOND], COMMENTED.replace("  - # so", "  - noLoops\n  - # so")),
        ([SECOND], "gates:\n  - # so-so\n    includes: b\n"),
        ([FIRST], "gates:\n  - # well-known city - or not\n    calledTool: a\n"),
        ([{"didNotCall": "a"}, SECOND], COMMENTED.replace("calledTool", "didNotCall")),
    ],
)
def test_a_hyphen_in_a_comment_is_not_taken_for_the_dash_of_an_item(gates, edited):
    assert rewrite(COMMENTED, {"gates": gates}, "a.yaml") == edited


@pytest.mark.parametrize(
    "items",
    [
        "  -\n    # é - on a line of its own\n    x\n",
        "  - # a-b\n    - # c-d\n      x\n",
        "  -\n",
        "  - # a-b\n",
        "  - -1\n",
    ],
)
def test_an_item_is_added_however_the_first_is_laid_out(items):
    text = f"a:\n{items}b: 1\n"
    data = data_of(text)
    assert rewrite(text, data | {"a": [*data["a"], "y"]}, "a.yaml") == f"a:\n{items}  - y\nb: 1\n"
