"""Labelling a judge's score, and the judges in the Audit pane."""

import pytest

from tests.features.judges.test_audit import label_three
from tests.support.driver import studio
from tests.support.judge_worlds import POLITE, STRICTER


@pytest.fixture(autouse=True)
def labelled(project, server):
    label_three(project, server, free=False)


async def test_a_doubtful_score_is_labelled_with_one_key_and_undone(project, server):
    file = project.root / "suites/s/labels/d.yaml"
    async with studio() as ui:
        ui.board.selection.open_overview("s")
        await ui.press("3", sees="misses 1 of 2 failures")
        await ui.press("enter", sees="Well done, genius.")
        await ui.press("escape", "space", "J", sees="second opinion")
        await ui.type("lab:sharp\n")
        await ui.sees("Make 2 paid calls to lab:sharp")
        await ui.read_the_question()
        await ui.press("y", sees="lab:sharp fails it")
        await ui.press("j", "enter", "!", sees="Labelled fail, so the judge is wrong")
        await ui.until(lambda: ui.state.cases["s/d"].verdict == "scored")
        assert "labelled fail" in ui.pane("scores")
        await ui.press(";")
        await ui.type("Sarcasm\n")
        await ui.sees("(Sarcasm)")
        assert "note: Sarcasm" in file.read_text()
        await ui.press("escape", sees="misses 2 of 3 failures")
        assert ui.board.audit.chosen_keys == ["s/e"]
        await ui.press("u", "u", sees="misses 1 of 2 failures")
        await ui.until(lambda: ui.state.cases["s/d"].verdict == "passed")
        assert not file.exists()


async def test_a_saved_rubric_is_tested_on_the_labels_only_with_consent(project, server):
    for name in "abc":  # So that no fixture asks what the labels do.
        project.edit(f"suites/s/fixtures/{name}.yaml", "input:", "skip: Not now\ninput:")
    for name in "de":
        (project.root / f"suites/s/fixtures/{name}.yaml").unlink()
    async with studio() as ui:
        ui.board.selection.open_overview("s")
        await ui.press("3", sees="misses 1 of 2 failures")
        project.edit("suites/s/suite.yaml", POLITE, STRICTER)
        await ui.sees("Make 3 paid calls to lab:judge")
        await ui.read_the_question()
        await ui.press("n", sees="3 of 3 labels not judged")
        assert not server.requests
        project.configure(judge="lab:sharp")
        await ui.sees("Make 3 paid calls to lab:sharp")
        await ui.read_the_question()
        await ui.press("y", sees="misses 0 of 2 failures, was 1; 0 false alarms in 1 pass, was 0")
        await ui.until(lambda: "misses 0 of 2 failures, was 1 (95%" in ui.pane("audit"))
        assert len(server.requests) == 3
