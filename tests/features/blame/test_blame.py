from studio.domain.settings import Settings
from studio.features.blame.blame import Blame
from studio.features.compare.sides import Sides
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.model_server import say


async def test_a_switch_of_model_is_a_change_and_no_line_takes_its_blame(lab, server):
    server.behaviour = lambda seen: say("wrong" if seen.body["model"] == "other" else "right")
    lab.fixture({"input": "Hello", "gates": [{"includes": "right"}]})
    session = Session(Settings(model="lab:other"), Listener())
    session.discover()
    async with Sides(session, "blame") as sides:
        base = sides.with_files({str(lab.root / "agent.md"): b"Older words.\n"})
        report, reverts = await Blame(sides, base, "s/a", lambda text: None).run()
    await session.close()
    assert [(hunk.removed, hunk.added) for hunk in report.hunks] == [(["lab:small"], ["lab:other"])]
    assert (report.changes, reverts) == (2, [])
