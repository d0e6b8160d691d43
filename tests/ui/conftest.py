import shutil

import pytest

from tests.support.project import REPOSITORY


@pytest.fixture
def bundled(project):
    shutil.rmtree(project.root / "suites")
    shutil.copytree(REPOSITORY / "suites", project.root / "suites", ignore=shutil.ignore_patterns("refunds"))
    return project
