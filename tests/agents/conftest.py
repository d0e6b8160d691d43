import shutil
import venv

import pytest

from tests.support.parity import REAL_TOOL_RAN, SAMPLES
from tests.support.project import TWO_TURNS


@pytest.fixture
def own(lab):
    """A project with the sample agents. No real tool may have run by the end of the test."""
    shutil.copytree(SAMPLES, lab.root, dirs_exist_ok=True)
    lab.agent = {"provider": "lab"}
    lab.fixture(TWO_TURNS + "  - calledTool: {name: get_weather, times: 2}\n")
    yield lab
    assert not (lab.root / REAL_TOOL_RAN).exists()


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An interpreter with nothing installed."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin/python")
