"""Keeping a message that was tried, as a turn of its fixture."""

from pathlib import Path

from studio.domain.events import turns_of
from studio.domain.settings import Settings
from studio.features.stored_replies.replay import replayed
from studio.features.what_if.keeping import keep_turn
from studio.session.current import load_case


async def test_a_turn_is_kept_in_a_fixture_whose_input_has_files(project):
    project.suite(agent={"memory": True})
    (project.root / "a.pdf").write_bytes(b"%PDF-1.4")
    project.fixture({"input": "Hi", "files": ["a.pdf"], "gates": [{"includes": "Yes"}], "script": [{"text": "Yes"}]})
    async with replayed(Settings()) as session:
        (turn,) = turns_of(session.results["s/a"].trials[0].events)
        edit = keep_turn(await load_case(session, "s/a"), [turn, turn], drop_later=False)
    Path(edit.path).write_text(edit.after)
    async with replayed(Settings()) as session:
        result = session.results["s/a"]
        assert result.verdict == "passed"
        assert len(turns_of(result.trials[0].events)) == 2
