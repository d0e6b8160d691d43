import subprocess
import sys

REPLAY = """
import asyncio, os, sys
from studio.domain.settings import Settings
from studio.worker.reporter import Reporter

async def replay():
    session = Reporter(Settings(), os.open(os.devnull, os.O_WRONLY)).session
    session.discover()
    session.run_all("opened")
    await session.wait()
    assert "openai" not in sys.modules
    while "openai" not in sys.modules:
        await asyncio.sleep(0.01)
    await session.close()

asyncio.run(replay())
"""


def test_after_a_replay_the_sdk_loads_before_an_edit_needs_it(lab, server):
    lab.fixture()
    lab.run()
    server.take()
    subprocess.run([sys.executable, "-c", REPLAY], check=True, timeout=30)
    assert not server.requests
