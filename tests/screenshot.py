"""Has the app export the README's picture."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from tests.support.driver import studio
from tests.support.project import REPOSITORY


async def export():
    async with studio((132, 32)) as ui:
        await ui.press("n", "n", "n")
        await ui.pilot.pause(0.3)
        # Without its web fonts, the picture loads nothing from elsewhere.
        picture = re.sub(r"(?s)@font-face \{.*?\}\s*", "", ui.app.export_screenshot())
        return picture.replace("<svg ", '<svg xml:space="preserve" ', 1)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    os.environ["STUDIO_CONFIG"] = folder
    shutil.copytree(REPOSITORY / "suites", Path(folder, "suites"), ignore=shutil.ignore_patterns("town-library"))
    (REPOSITORY / "docs/screenshot.svg").write_text(asyncio.run(export()), "utf-8")
