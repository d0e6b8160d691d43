"""The gates that are drafted for survivors."""

import asyncio
from pathlib import Path

import pytest

from studio.domain.settings import Settings
from studio.features.audit.auditor import Auditor
from studio.features.audit.idle import IdleAudits
from studio.features.audit.recording import Recording
from studio.features.stored_replies.replay import replayed
from studio.session.current import load_case
from tests.features.audit.test_audit import LOOK_UP, LOOSE, TOOLS

TWO_TURNS = {
    "inputs": ["Oslo?", "Is it 4 or 14 now?"],
    "mockTools": {"get_weather": "4", "refund": "sent"},
    "gates": ["noLoops"],
    "script": [{"toolCalls": [LOOK_UP]}, {"text": "It is 4."}, {"toolCalls": [LOOK_UP]}, {"text": "4, not 14."}],
}


async def fix_the_worst():
    """Saves the draft for the worst survivor, and gives how many there were."""
    async with replayed(Settings()) as session:
        result = session.results["s/a"]
        assert result.verdict == "passed"
        recording = Recording.of(await load_case(session, "s/a"), result.trials[0], session.runner)
        audit = await Auditor(recording, None).audit()
        if audit.survivors:
            proposal = await IdleAudits(session, print).gate_against("s/a", audit.survivors[0])
            Path(proposal.path).write_text(proposal.after)
        return len(audit.survivors)


@pytest.mark.parametrize("fixture", [LOOSE, TWO_TURNS])
def test_each_draft_leaves_fewer_survivors_until_there_are_none(project, fixture):
    project.suite(agent={"tools": TOOLS})
    project.fixture(fixture)
    counts = [asyncio.run(fix_the_worst())]
    while counts[-1]:
        counts.append(asyncio.run(fix_the_worst()))
        assert counts[-1] < counts[-2]
    assert counts[0] >= 9
