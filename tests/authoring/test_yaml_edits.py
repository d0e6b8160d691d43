import pytest

from studio.authoring.yaml_edits import rewrite
from studio.domain.problems import StudioError


def test_an_edit_that_would_reach_through_an_anchor_is_refused():
    text = "first: &shared {sky: sun}\nsecond: *shared\n"
    with pytest.raises(StudioError, match="through an anchor"):
        rewrite(text, {"first": {"sky": "snow"}, "second": {"sky": "sun"}}, "a.yaml")
