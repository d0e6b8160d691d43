import pytest

from studio.domain.problems import StudioError
from studio.editing.yaml_edits import rewrite


def test_an_edit_that_would_reach_through_an_anchor_is_refused():
    text = "first: &shared {sky: sun}\nsecond: *shared\n"
    with pytest.raises(StudioError, match="through an anchor"):
        rewrite(text, {"first": {"sky": "snow"}, "second": {"sky": "sun"}}, "a.yaml")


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
