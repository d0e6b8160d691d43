import compileall
import gc
import os

import pytest

from tests.support.model_server import ModelServer
from tests.support.project import REPOSITORY, Project


def pytest_configure(config):
    gc.set_threshold(20_000)  # Collecting among the modules of all tests is slow.
    if not hasattr(config, "workerinput"):
        # Where Python writes no bytecode, each of the many processes would compile the studio anew.
        compileall.compile_dir(REPOSITORY / "studio", quiet=1)


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        is_a_setting = name.startswith("OPENAI_") or name in ("NO_COLOR", "VISUAL", "EDITOR", "STUDIO_STORE")
        is_a_setting = is_a_setting or name in ("VIRTUAL_ENV", "CONDA_PREFIX", "STUDIO_PYTHON")
        if is_a_setting or name.endswith("_API_KEY") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STUDIO_CONFIG", str(tmp_path_factory.mktemp("config")))


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project with a scripted suite, as the working directory."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def lab(project, server):
    """The same project, on the model server."""
    project.use_server(server)
    return project
