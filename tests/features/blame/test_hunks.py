from hypothesis import given, settings
from hypothesis import strategies as st

from studio.features.blame.changes import join_moves, lines_of, split_lines, take_back


def described(old, new):
    return [(hunk.line, hunk.removed, hunk.added) for hunk in split_lines("a.md", old, new)]


def test_adjacent_lines_are_changes_of_their_own_and_a_reworded_line_is_one():
    old = "Intro\nAlways call the tool.\nBe brief.\nUse Celsius for it.\nEnd\n"
    new = "Intro\nGreet them.\nNever call the tool.\nUse Kelvin for it.\nEnd\n"
    assert described(old, new) == [
        (2, None, "Greet them."),
        (3, "Always call the tool.", "Never call the tool."),
        (4, "Be brief.", None),
        (4, "Use Celsius for it.", "Use Kelvin for it."),
    ]


def test_a_missing_final_newline_is_no_change_and_stays_missing():
    assert described("a\nb\n", "a\nb") == []
    assert take_back("a\nc", split_lines("a.md", "a\nb\n", "a\nc")) == "a\nb"


def test_a_moved_line_is_one_change():
    hunks = split_lines("a.md", "rule\na\nb\nc\n", "a\nb\nc\nrule\nnew\n")
    changes = [[(hunk.removed, hunk.added) for hunk in change] for change in join_moves(hunks)]
    assert changes == [[("rule", None), (None, "rule")], [(None, "new")]]


texts = st.lists(st.sampled_from(["", "a", "a b", "a c", "b c", "d"]), max_size=7).map(
    lambda lines: "".join(line + "\n" for line in lines)
)


@settings(max_examples=150, deadline=None)
@given(texts, texts, st.randoms())
def test_any_subset_can_be_taken_back(old, new, rng):
    hunks = split_lines("a.md", old, new)
    assert take_back(new, hunks) == old
    chosen = [hunk for hunk in hunks if rng.random() < 0.5]
    expected = lines_of(new) + [hunk.removed for hunk in chosen if hunk.removed is not None]
    for hunk in chosen:
        if hunk.added is not None:
            assert lines_of(new)[hunk.line - 1] == hunk.added
            expected.remove(hunk.added)
    assert sorted(lines_of(take_back(new, chosen))) == sorted(expected)
